"""The process that has torch: jobs in, verdicts out."""
