"""stridediff: differential testing of PyTorch's execution paths on oddly laid-out tensors.

The public surface is the command line, `harness.pytest_plugin` and the names in `__all__`. Every
subpackage is private and may change in any release.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
