# The gradient of `selu` is wrong for negative inputs.
import torch
import torch_xla

def fn(a):
    return torch.nn.functional.selu(a)

def run(f, device):
    s0 = torch.tensor([-2.25]).to(device)
    args = (s0[:].requires_grad_(),)
    result = f(*args)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, args[0], incoming, materialize_grads=True)[0]

torch.zeros(1).to("xla")
expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
