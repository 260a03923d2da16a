"""Private. The pipeline that the command line and pytest both drive."""
