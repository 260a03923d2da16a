"""Private. Starts workers, schedules jobs and keeps the run folder."""
