"""What can stand around a block of steps, and how each prints."""
