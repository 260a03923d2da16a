# The tail of a vectorised loop reads past the end of an input, as in pooling and padding.
import mmap
import ctypes
import torch

def fn(a):
    v0, v1 = torch.nn.functional.adaptive_max_pool2d(a, 2, return_indices=True)
    return v0

def on_guarded_inputs(fn, side):
    def call(*args):
        for x in args:
            against_guard_page(x.untyped_storage(), side)
        return fn(*args)
    return call

def against_guard_page(storage, side):
    size, gap = (storage.nbytes(), 256 * mmap.PAGESIZE)
    room = size + -size % mmap.PAGESIZE
    pages = mmap.mmap(-1, gap + room + gap, flags=mmap.MAP_PRIVATE)
    first = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    for guard in (first, first + gap + room):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(gap), 0)
    address = first + gap + (room - size if side == 'end' else 0)
    ctypes.memmove(address, storage.data_ptr(), size)
    fields = (ctypes.c_size_t * 8).from_address(storage._cdata)
    fields[list(fields).index(storage.data_ptr())] = address
    vars(storage).setdefault('pages', []).append(pages)

def run(f):
    a = torch.arange(1.0, 793).view(33, 4, 3, 2)
    return f(a)

run(fn)  # works
run(on_guarded_inputs(torch.compile(fn), side='end'))  # fails
