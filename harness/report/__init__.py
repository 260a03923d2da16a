"""A run's tables and pages, all derived from its records."""
