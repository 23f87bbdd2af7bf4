"""What earlier updates have left: the stack's state, which is read once, and the live cluster."""

from .state import Previous, read_previous

__all__ = ["Previous", "read_previous"]
