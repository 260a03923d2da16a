"""Prints a divergence as a script that needs only torch. It runs in a worker."""
