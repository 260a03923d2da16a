"""Generated cases, beside the curated files in this folder."""

from harness.pytest_plugin import generated

test_generated = generated()
