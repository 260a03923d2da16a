"""One module for each execution path: its contract, how it is entered, and its proof that it ran."""
