# The backward pass of `avg_pool2d` fails an assertion if the stride is a tuple of one number.
import torch

def fn(a):
    return torch.nn.functional.avg_pool2d(a, (3, 3), (1,), (1,))

def run(f):
    a = torch.arange(1.0, 9).view(2, 2, 2)
    a.requires_grad_()
    result = f(a)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(torch.compile(fn))  # fails
