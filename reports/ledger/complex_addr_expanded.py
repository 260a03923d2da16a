# The decomposition of a complex `add` raises for an operand with stride 0, as in `addr`.
import torch

def fn(a, b, c):
    return torch.addr(a, b, c)

a = torch.tensor([complex(1.0, 0.0)]).expand(2)
b = torch.tensor([complex(11.0, 0.0), complex(12.0, 0.0)])
c = torch.tensor([complex(21.0, 0.0), complex(22.0, 0.0)])
fn(a, b, c)  # works
torch.compile(fn)(a, b, c)  # fails
