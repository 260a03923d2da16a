"""`harness.check`: captures the caller's function and tensors, and runs them as a case."""
