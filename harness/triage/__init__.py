"""From divergent rows to findings: reduce, deduplicate, locate, and match with the known ones."""
