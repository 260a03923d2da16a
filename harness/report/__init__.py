"""Private. The tables of a run, and their renderings."""
