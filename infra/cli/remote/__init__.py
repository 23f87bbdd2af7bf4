"""Reaching a deployed stack: its cluster, its runs and, through a short-lived pod, its volume.

`wire`, `trees`, `records` and `server` also run in that pod, so they keep to Python 3.9's standard library.
"""
