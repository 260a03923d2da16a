"""The answers that PyTorch leaves open, and for each kind the set of valid ones."""
