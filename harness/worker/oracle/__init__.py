"""Builds a case's inputs, observes a call, and judges one observation against another."""
