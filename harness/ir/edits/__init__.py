"""What can be changed about a case. Each edit gives another valid case."""
