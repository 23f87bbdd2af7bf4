"""Turns a Pulumi preview into a comment for a pull request."""
