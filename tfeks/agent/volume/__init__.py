"""Reads and writes the volume, in the transfer pod and on the user's machine."""
