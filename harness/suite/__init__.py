"""Private. The workings of the pytest plugin."""
