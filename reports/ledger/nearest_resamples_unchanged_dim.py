# Nearest `interpolate` resamples a dim whose size the scale factor leaves unchanged, where eager copies it.
import torch

def fn(a):
    return torch.nn.functional.interpolate(a, scale_factor=(1.1, 1.1))

a = torch.arange(1.0, 17).view(2, 2, 2, 2)
expected, actual = fn(a), torch.compile(fn, backend='aot_eager')(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
