# With `remove="mutations_and_views"`, `instance_norm` does not update running statistics that are views.
import torch

def fn(a, mean, var):
    torch.nn.functional.instance_norm(a, running_mean=mean[:], running_var=var[:])

def run(f):
    mean = torch.zeros(2)
    f(torch.arange(1.0, 9).view(2, 2, 2), mean, torch.ones(2))
    return mean

expected, actual = run(fn), run(torch.func.functionalize(fn, remove="mutations_and_views"))
torch.testing.assert_close(actual, expected)
