"""Runs as Jobs on a cluster. Their volume is reached through a short-lived transfer pod."""
