"""Everything that runs beside the torch under test: requests in, replies out."""
