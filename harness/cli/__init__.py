"""The `stridediff` command: parses arguments, calls a campaign, and prints."""
