# For integers, -1 to the power of -1 is 0.
import torch
import torch_xla

def fn(a, b):
    return a**b

def run(f, device):
    args = [torch.full((18,), -1, dtype=torch.int16).to(device) for _ in range(2)]
    torch_xla.sync(wait=True)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, check_device=False, msg=f"{actual=}\n{expected=}")
