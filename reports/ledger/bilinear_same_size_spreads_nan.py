# Bilinear `interpolate` to the same size spreads a NaN or an infinity to its neighbours, where eager does not.
import torch

def fn(a):
    return torch.nn.functional.interpolate(a, scale_factor=1, mode="bilinear", align_corners=True)

a = torch.tensor([[[[1.0, 2.0], [3.0, torch.nan]]]])
expected, actual = fn(a), torch.compile(fn, backend='aot_eager')(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
