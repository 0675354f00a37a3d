"""Running a graph fast."""
