/* Stands in for libcuda and libnvidia-ml. It shows one GPU and can run nothing. As with the real
   driver, cuInit fails in a fork of a process that has called it. */
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NOT_SUPPORTED = 801 };
static pid_t opened_by;

int cuInit(unsigned flags) {
    if (!opened_by) opened_by = getpid();
    return opened_by == getpid() ? SUCCESS : NOT_INITIALIZED;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return opened_by == getpid() ? SUCCESS : NOT_INITIALIZED;
}

int cuDriverGetVersion(int *version) {
    *version = 99000;
    return SUCCESS;
}

static int unsupported(void) { return NOT_SUPPORTED; }

/* CUDA's runtime finds the rest of the driver through this. */
int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
    *function = !strcmp(name, "cuInit")               ? (void *)cuInit
                : !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion
                : !strcmp(name, "cuGetProcAddress")   ? (void *)cuGetProcAddress_v2
                                                      : (void *)unsupported;
    if (status) *status = SUCCESS;
    return SUCCESS;
}

int nvmlInit(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(int *count) {
    *count = 1;
    return SUCCESS;
}
