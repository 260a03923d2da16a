"""Clean: only the written rows of an uninitialised buffer are defined."""

import torch


def fn(rows):
    scratch = rows.new_empty(12, 30)
    scratch[:4] = rows
    return scratch


def make_inputs():
    return (torch.arange(120.0).view(30, 4).t(),)
