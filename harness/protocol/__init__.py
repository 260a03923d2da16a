"""What the coordinator and its workers say to each other: backend names, jobs and verdicts."""
