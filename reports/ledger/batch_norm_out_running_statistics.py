# Tracing `_native_batch_norm_legit` with `out=` and running statistics raises in `expand`.
import torch

def fn(a, b, c, d, e, f, g, h):
    torch._native_batch_norm_legit(a, b, c, d, e, True, -1.0, 0.5, out=(f, g, h))

def make_inputs():
    a = torch.tensor([[3.1285, -3.0337], [5.1067, 1.1351]])
    b = torch.tensor([-8.4784, -1.7658])
    c = torch.tensor([-4.3228, -2.4005])
    d = torch.tensor([0.52471, 6.3058])
    e = torch.tensor([0.46618, 4.2133])
    f = torch.tensor([[51.0, 52.0], [53.0, 54.0]])
    g = torch.tensor([61.0, 62.0])
    h = torch.tensor([71.0, 72.0])
    return (a, b, c, d, e, f, g, h)

fn(*make_inputs())  # works
torch.compile(fn, backend='aot_eager')(*make_inputs())  # fails
