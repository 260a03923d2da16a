"""Turns a seed and an index into a case, without torch and without a global RNG."""
