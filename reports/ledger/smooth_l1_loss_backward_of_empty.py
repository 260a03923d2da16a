# Tracing the backward pass of `smooth_l1_loss` divides by zero for an empty input.
import torch

def fn(a, b):
    return torch.nn.functional.smooth_l1_loss(a, b)

def run(f):
    a = torch.empty((0,)).requires_grad_()
    b = torch.empty((0,)).requires_grad_()
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
