"""A program as a typed tree of nodes: checked, parsed, printed and stored."""
