"""Every construct by name. The printer, the reducer and dedup learn of one from here."""

from harness.ir.constructs import autograd, higher_order, python

CONSTRUCTS = {**python.CONSTRUCTS, **higher_order.CONSTRUCTS, **autograd.CONSTRUCTS}
