"""The output of `pulumi preview --json`, reduced to what a reviewer asks about."""

import json
from dataclasses import dataclass
from typing import Any

# The other operations leave a resource alone, or repeat a `replace` step that is listed too.
CHANGES = ("create", "import", "update", "replace", "delete")


@dataclass(frozen=True)
class PreviewStep:
    op: str
    type: str
    old: dict[str, Any]
    new: dict[str, Any]
    differing: tuple[str, ...]  # top-level inputs

    @property
    def creates(self) -> bool:
        return self.op in ("create", "replace")

    @property
    def deletes(self) -> bool:
        return self.op in ("delete", "replace")


@dataclass(frozen=True)
class Preview:
    steps: tuple[PreviewStep, ...]
    errors: tuple[str, ...]  # if there are any, the steps are incomplete

    def of(self, resource_type: str) -> list[PreviewStep]:
        return [step for step in self.steps if step.type == resource_type]

    @property
    def deployed(self) -> dict[str, Any] | None:
        """The stack's present outputs; None before its first update. A preview does not give the new ones."""
        return next((step.old.get("outputs", {}) for step in self.of("pulumi:pulumi:Stack") if step.old), None)


def at(value: Any, path: str) -> Any:
    """None where the path ends early, as it does at a secret or a value that is not known yet."""
    for key in path.split("/"):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def parse(content: bytes) -> Preview:
    """Pulumi prints nothing if it fails early, so unusable content is a failed preview."""
    try:
        document = json.loads(content)
        steps = tuple(map(_step, document.get("steps") or ()))
        errors = tuple(str(d["message"]) for d in document.get("diagnostics") or () if d["severity"] == "error")
    except (ValueError, LookupError, TypeError, AttributeError):
        return Preview((), ("The file is not the output of `pulumi preview --json`.",))
    return Preview(steps, errors or (() if steps else ("The preview has no steps.",)))


def _step(raw: dict[str, Any]) -> PreviewStep:
    resource_type = raw["urn"].split("::")[2].split("$")[-1]
    old, new = (dict(raw.get(key) or {}) for key in ("oldState", "newState"))
    return PreviewStep(raw["op"], resource_type, old, new, tuple(raw.get("diffReasons") or ()))
