"""A user's ops: their samples, and their contracts."""
