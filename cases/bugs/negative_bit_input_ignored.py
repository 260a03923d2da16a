"""The lazy negation bit of an input is ignored, so signs are flipped. Reported as pytorch/pytorch#145093."""

import torch


def fn(imag):
    return imag.clone()


def make_inputs():
    return (torch.complex(torch.zeros(4), torch.arange(1.0, 5.0)).conj().imag,)
