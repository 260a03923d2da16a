"""What the coordinator and its workers say to each other: backend names, requests and verdicts."""
