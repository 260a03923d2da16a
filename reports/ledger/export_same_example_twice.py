# A program that was exported with one tensor in two positions uses only one of them in later calls.
import torch

class Model(torch.nn.Module):
    def forward(self, a, b, c):
        a.add_(c)
        return c

def run(f):
    a = torch.tensor([21.0, 22.0])
    f(a, torch.tensor([31.0, 32.0]), torch.tensor([41.0]))
    return a

both = torch.tensor([1.0, 2.0])
program = torch.export.export(Model(), (both, both, torch.tensor([11.0])))
expected, actual = run(Model()), run(program.module())
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
