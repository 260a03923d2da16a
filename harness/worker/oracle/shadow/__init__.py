"""The shadow run: eager again, op by op, to learn how far a right answer may lie from it."""
