"""Private. Turns divergent rows into distinct findings."""
