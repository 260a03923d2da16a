"""Spends a run's budget on executing, deduplicating and reducing. It alone owns the clock."""
