"""What a backend has to provide, and what it may."""
