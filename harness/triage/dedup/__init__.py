"""Decides whether two failures are one bug. No other package does."""
