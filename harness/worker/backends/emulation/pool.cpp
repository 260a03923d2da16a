// A CPU allocator that behaves like a CUDA graph's private pool, and the storage operations that
// only CUDA builds of torch bind. Python calls the C functions at the bottom, holding the GIL.
#include <c10/core/CPUAllocator.h>
#include <c10/core/TensorImpl.h>
#include <sys/mman.h>

#include <cstdint>
#include <map>
#include <vector>

namespace {

constexpr size_t kArenaBytes = size_t{1} << 33;  // address space only; pages come on first use
constexpr size_t kBlockBytes = 512;              // the CUDA caching allocator's granularity

using Blocks = std::map<uintptr_t, size_t>;  // address to size

struct Allocation {
  uintptr_t address;
  size_t bytes;
};
using Tape = std::vector<Allocation>;  // what a capture allocated, in order

struct State {
  c10::Allocator* fallback = nullptr;
  uintptr_t arena = 0;
  Blocks live;
  std::vector<Blocks> checkpoints;
  std::vector<Tape> tapes;
};
// Never destroyed: tensors are still freed while the interpreter shuts down.
State& state = *new State;

thread_local int64_t pool_depth = 0;
thread_local bool recording = false;
thread_local const Tape* replaying = nullptr;
thread_local size_t replay_position = 0;
thread_local bool replay_strayed = false;

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

void release(void* pointer) {
  if (address_of(pointer) - state.arena >= kArenaBytes) {
    state.fallback->raw_deleter()(pointer);
  } else if (!replaying) {
    state.live.erase(address_of(pointer));
  }
}

c10::DataPtr hand_out(uintptr_t address, c10::DeleterFnPtr deleter) {
  void* pointer = reinterpret_cast<void*>(address);
  return {pointer, pointer, deleter, c10::Device(c10::kCPU)};
}

// The smallest gap that fits, as on CUDA: freed blocks are reused, which is what exposes stale reads.
uintptr_t find_room(size_t bytes) {
  uintptr_t end = state.arena, best = 0;
  size_t best_gap = SIZE_MAX;
  for (const auto& [address, size] : state.live) {
    const size_t gap = address - end;
    if (gap >= bytes && gap < best_gap) {
      best = end;
      best_gap = gap;
    }
    end = address + size;
  }
  TORCH_CHECK(best || end + bytes <= state.arena + kArenaBytes, "the emulated graph pool is full");
  return best ? best : end;
}

struct PoolAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes && replaying) {
      // A real replay allocates nothing: its kernels hold the addresses of the capture.
      if (replay_position < replaying->size() && (*replaying)[replay_position].bytes == bytes) {
        return hand_out((*replaying)[replay_position++].address, c10::detail::deleteNothing);
      }
      replay_strayed = true;
    }
    if (!bytes || replaying || pool_depth <= 0) return state.fallback->allocate(bytes);
    const size_t rounded = (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    const uintptr_t address = find_room(rounded);
    state.live[address] = rounded;
    if (recording) state.tapes.back().push_back({address, bytes});
    return hand_out(address, release);
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

extern "C" {

int64_t install() {
  void* arena = mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (arena == MAP_FAILED) return false;
  state.arena = address_of(arena);
  state.fallback = c10::GetCPUAllocator();
  c10::SetCPUAllocator(new PoolAllocator, /*priority=*/100);
  return true;
}

void nest_pool(int64_t levels) { pool_depth += levels; }

int64_t begin_recording() {
  state.tapes.emplace_back();
  recording = true;
  return state.tapes.size() - 1;
}
void end_recording() { recording = false; }

void begin_replay(int64_t tape) {
  replaying = &state.tapes[tape];
  replay_position = 0;
  replay_strayed = false;
}
// Whether the replay asked for exactly the allocations on its tape.
int64_t end_replay() {
  const bool faithful = !replay_strayed && replay_position == replaying->size();
  replaying = nullptr;
  return faithful;
}

int64_t save_checkpoint() {
  state.checkpoints.push_back(state.live);
  return state.checkpoints.size() - 1;
}
void restore_checkpoint(int64_t checkpoint) { state.live = state.checkpoints[checkpoint]; }

int64_t count_blocks() { return state.live.size(); }
void list_blocks(uint64_t* addresses_and_sizes) {
  for (const auto& [address, size] : state.live) {
    *addresses_and_sizes++ = address;
    *addresses_and_sizes++ = size;
  }
}
void free_block(uintptr_t address) { state.live.erase(address); }

int64_t owns_block(c10::StorageImpl* storage) {
  return storage->data_ptr().get_deleter() == release;
}
void adopt_block(c10::StorageImpl* storage) {
  const uintptr_t address = address_of(storage->data_ptr().get());
  if (state.live.count(address) && !owns_block(storage)) {
    storage->set_data_ptr_noswap(hand_out(address, release));
  }
}
// Frees the block while the storage goes on pointing at it. False if the storage did not own it.
int64_t disown_block(c10::StorageImpl* storage) {
  if (!storage->mutable_data_ptr().compare_exchange_deleter(release, c10::detail::deleteNothing)) {
    return false;
  }
  free_block(address_of(storage->data_ptr().get()));
  return true;
}

void poison_tensor(c10::TensorImpl* tensor, const char* message) {
  tensor->release_storage_and_set_meta_custom_data_ptr_error_msg_(std::string(message));
}
void poison_storage(c10::StorageImpl* storage, const char* message) {
  storage->release_data_and_set_meta_custom_data_ptr_error_msg_(std::string(message));
}

}  // extern "C"
