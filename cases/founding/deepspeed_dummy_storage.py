"""DeepSpeed builds the dummy for a padded input in too small a storage. Fixed in deepspeedai/DeepSpeed#7564 (0.17.6)."""

import unittest

import torch

try:
    from deepspeed.compile.backend import set_example_values_to_symints
except ImportError:
    raise unittest.SkipTest("it needs deepspeed") from None

BACKENDS = ["eager"]


def fn(x):
    fake = torch._subclasses.FakeTensorMode().from_tensor(x)
    (dummy,) = set_example_values_to_symints([fake])
    return reference(dummy)


def reference(x):
    return tuple(x.shape), x.stride()


def make_inputs():
    return (torch.arange(8.0).view(2, 4)[:, :3],)
