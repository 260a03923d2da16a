"""Private. Builds inputs, observes a call, and compares two observations."""
