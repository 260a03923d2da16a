# The result of a compiled `while_loop` cannot be passed to the next call.
import sys
import types
import importlib
import torch
import torch_xla
import torch.utils._pytree
import importlib.machinery

_list0 = []

def state():
    return _list0

def fn(a):
    _list0.clear()
    def _while_loop1(_i, a):
        v0 = a + 5
        return _i + 1, v0.clone(memory_format=torch.contiguous_format)
    v0 = torch.while_loop(lambda _i, _: _i < 3, _while_loop1, (a.new_zeros((), dtype=torch.int64), a.clone(memory_format=torch.contiguous_format)))[1]
    _list0.append(v0)
    v0 = _list0[0]
    return v0

def load_source(name, path):
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    importlib.machinery.SourceFileLoader(name, path).exec_module(module)
    return module

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    s0 = torch.tensor([11.0, 12.0]).to(device)
    args = (s0[:],)
    args = (*args[:0], result, *args[1:])
    result = f(*args)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

if __name__ == "__main__":
    twin = load_source("__twin__", __file__)  # all of the above, with state of its own
    twin.run(twin.fn, "cpu")  # works
    run(torch.compile(fn, backend='openxla'), "xla")  # fails
