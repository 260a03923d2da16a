"""Runs in the light of other runs: baselines, comparisons and shards."""
