"""What a case can have besides its ops. Each property is declared here once, for all that read it."""
