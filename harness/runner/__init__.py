"""Starts fork servers, here or on Dask, hands them jobs, and turns a death into a verdict."""
