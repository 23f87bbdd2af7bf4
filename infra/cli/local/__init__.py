"""What stands in for the cluster under `tfeks run`."""
