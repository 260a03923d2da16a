"""Private. The process that holds torch: jobs in, verdicts out."""
