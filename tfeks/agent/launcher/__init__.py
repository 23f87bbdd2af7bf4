"""PID 1 of every container of a run: it prepares the container, and runs its tasks as the coordinator says."""
