"""Private. Turns divergent rows into a short list of small, distinct bugs."""
