# The backward pass of eager's `batch_norm` reads past the end of an expanded weight.
import mmap
import ctypes
import torch

def fn(a, b, c, d, e):
    v0 = torch.nn.functional.batch_norm(e, a, b, c, d)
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
    a = torch.tensor([1.0, 2.0])
    b = torch.tensor([11.0, 12.0])
    c = torch.tensor([21.0]).expand(2)
    d = torch.tensor([31.0, 32.0]).requires_grad_()
    e = torch.tensor([[[[41.0]], [[42.0]]], [[[43.0]], [[44.0]]]]).requires_grad_()
    c.requires_grad_()
    result = f(a, b, c, d, e)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(on_guarded_inputs(fn, side='end'))  # fails
