"""`tfeks doctor`."""

import os
from collections import Counter
from typing import TYPE_CHECKING

import typer

from .common import HERE, CwdOption, JsonOption, StackOption, load_config, print_json

if TYPE_CHECKING:
    from ..doctor.findings import Finding

_COLORS = {"ok": "green", "warning": "yellow", "failed": "red", "could not check": "magenta"}
_WIDTH = max(map(len, _COLORS))


def command(stack: StackOption = None, cwd: CwdOption = HERE, as_json: JsonOption = False) -> None:
    """Check tools, credentials, quotas and the zone before anything is created."""
    from ..doctor.checklist import examine  # `tfeks --help` should not wait for boto3

    findings = []
    for finding in examine(load_config(cwd, stack), cwd, stack):
        findings.append(finding)
        if not as_json:
            _show(finding)
    counts = Counter[str](finding.status for finding in findings)
    passed = not counts["failed"] and not counts["could not check"]
    if as_json:
        print_json({"passed": passed, "checks": [finding._asdict() for finding in findings]})
    else:
        print(f"\n{', '.join(f'{status}: {counts[status]}' for status in _COLORS if counts[status])}")
    raise typer.Exit(0 if passed else 1)


def _show(finding: "Finding") -> None:
    status = finding.status.ljust(_WIDTH)
    if not os.environ.get("NO_COLOR"):
        status = typer.style(status, fg=_COLORS[finding.status])
    typer.echo(f"{status}  {finding.check}: {finding.message}")
    for line in (finding.fix or "").splitlines():
        typer.echo(f"{'':{_WIDTH}}    {line}")
