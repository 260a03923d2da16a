"""One registry of what is known about each op: spellings, effects, arguments and samples."""
