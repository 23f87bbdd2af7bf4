"""Decides for the whole run, inside the lead's launcher. policy.py decides, and the rest carries it out."""
