"""Runs as processes on this machine. A folder stands for the volume."""
