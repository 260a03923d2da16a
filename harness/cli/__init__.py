"""Private. The `stridediff` command."""
