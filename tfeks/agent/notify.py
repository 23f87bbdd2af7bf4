"""Posts a run's end to a webhook. Nothing that goes wrong here affects the run, and the URL is never shown."""

from __future__ import annotations

import json
import threading
from typing import Any

from .output import say

_SECONDS = 8  # within the grace period of a pod that is being stopped


def post(name: str, url: str, state: dict[str, Any]) -> None:
    """`name` is that of the secret with the URL."""
    verb = "was stopped" if state.get("interrupted") else state["status"].replace("pruned", "was pruned")
    owner = f" ({state['owner']})" if state.get("owner") else ""
    lines = [
        f"tfeks: {state['id']}{owner} {verb}: {state['reason']}",
        *(f"warning: {w}" for w in state.get("warnings", ())),
    ]
    text = "\n".join(lines).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")  # Slack's markup
    problem = ["it did not answer in time"]

    def send() -> None:
        from urllib.request import Request, urlopen  # most launchers never need it

        try:
            body, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
            urlopen(Request(url.strip(), body, headers), timeout=_SECONDS).close()
            problem.clear()
        except Exception as error:  # its text may quote the URL
            problem[:] = [f"HTTP status {error.code}" if hasattr(error, "code") else type(error).__name__]

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(_SECONDS)
    for cause in problem[:1]:
        say(f"cannot post to the webhook in {name}: {cause}")
