"""Turns one failure into a finding: reduces it, locates it, and tries its script."""
