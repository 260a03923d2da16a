"""Importing it makes torch see a GPU, which as with CUDA no fork of its opener can use."""

import os
import types

import torch

opened_by = []


def open_device():
    opened_by.append(os.getpid())
    if opened_by[0] != os.getpid():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    return torch.zeros(1, dtype=torch.uint8)


def backend(graph, _):
    return graph.forward


torch.cuda.is_available = lambda: True
torch.cuda.is_initialized = lambda: bool(opened_by)
torch.cuda.get_rng_state = lambda *_: open_device()
torch.cuda.set_rng_state = lambda *_: None
torch.cuda.device_count = lambda: 1
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_properties = lambda *_: types.SimpleNamespace(major=9, minor=0)
torch._C._accelerator_getAccelerator = lambda: None  # or a CUDA build asks the driver
if os.environ.get("OPEN_AT_IMPORT"):
    open_device()
