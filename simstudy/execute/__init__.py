"""Running a design: planning tasks, and computing them on a laptop or a cluster."""
