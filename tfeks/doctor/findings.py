"""What a check reports."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

Status = Literal["ok", "warning", "failed", "could not check"]


class CheckResult(NamedTuple):
    status: Status
    message: str
    fix: str | None = None


class Finding(NamedTuple):
    check: str
    status: Status
    message: str
    fix: str | None


def run_check(name: str, check: Callable[[], Iterable[CheckResult]]) -> Iterator[Finding]:
    """Runs a check. If AWS denies a call or cannot be reached, the result is "could not check"."""
    try:
        for result in check():
            yield Finding(name, *result)
    except (BotoCoreError, ClientError) as error:
        yield Finding(name, "could not check", explain(error), None)


def explain(error: BotoCoreError | ClientError) -> str:
    if isinstance(error, ClientError):
        detail = error.response.get("Error", {})
        said = ": ".join(filter(None, (detail.get("Code"), detail.get("Message"))))
        return " ".join(f"{error.operation_name}: {said}".split())
    return str(error)


def code(error: ClientError) -> str | None:
    return error.response.get("Error", {}).get("Code")
