"""The errors that tfeks raises on purpose. Each message is written for the user."""


class Failure(Exception):
    """The run or the check failed."""

    status = 1  # the command's exit status


class UsageError(Failure):
    status = 2


class Unreachable(Failure):
    """The cluster gave no answer, and may give one later."""


class NotDeployed(Failure):
    """The stack has no cluster to connect to."""


class AlreadyExists(Failure):
    """Another command was quicker: it has made, changed or locked that object."""
