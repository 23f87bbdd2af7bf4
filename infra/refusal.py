"""How the program says no."""

import pulumi


class Refusal(pulumi.RunError):
    """Ends the update, with no traceback. `key` is the setting at fault, and `message` says how to fix it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")
