"""Private. Writes a case as Python source: to execute, to edit, to file."""
