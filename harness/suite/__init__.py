"""The pytest plugin's workings: cases as test items, and their rows as a run folder."""
