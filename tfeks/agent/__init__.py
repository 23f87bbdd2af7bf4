"""The launcher, PID 1 of every container. It runs on the image's Python: 3.9+, standard library only."""
