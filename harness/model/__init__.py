"""Private. Frozen data and its JSON form; imports only the standard library."""
