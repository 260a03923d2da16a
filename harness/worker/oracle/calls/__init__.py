"""Loads a case, makes its calls, and records what they did."""
