"""The checks that need no account."""

import os
import shlex
from collections.abc import Iterator
from datetime import date, timedelta

from ..catalog import programs, versions
from .findings import CheckResult

_WARNING_PERIOD = timedelta(days=60)
_EXTENDED_SUPPORT = timedelta(days=365)


def pulumi_command() -> Iterator[CheckResult]:
    try:
        yield CheckResult("ok", f"Version {programs.pulumi_version()}")
    except programs.Unusable as error:
        yield CheckResult("failed", error.cause, error.fix)


def aws_command() -> Iterator[CheckResult]:
    try:
        yield CheckResult("ok", f"Version {programs.aws_version()}")
    except programs.Unusable as error:
        yield CheckResult("failed", error.cause, error.fix)


def kubernetes_version(version: str, today: date) -> Iterator[CheckResult]:
    release = versions.KUBERNETES[version]
    ends = date.fromisoformat(release.standard_support_ends)
    fix = "Raise cluster.version, one minor version at a time. The newest versions need a newer tfeks."
    if today >= ends + _EXTENDED_SUPPORT:
        yield CheckResult("failed", f"EKS no longer supports {version}.", fix)
    elif today >= ends and not release.extended_support:
        yield CheckResult(
            "failed", f"{version} left standard support on {ends}, and the stack has extended support turned off.", fix
        )
    elif today >= ends:
        yield CheckResult("warning", f"{version} left standard support on {ends}, and costs extra.", fix)
    elif today >= ends - _WARNING_PERIOD:
        yield CheckResult("warning", f"{version} leaves standard support on {ends}.", fix)
    else:
        yield CheckResult("ok", f"{version} has standard support until {ends}.")


def profile(of_stack: str | None) -> Iterator[CheckResult]:
    """EKS admits the identity that made the cluster, and by default no other."""
    of_shell, has_keys = os.environ.get("AWS_PROFILE"), bool(os.environ.get("AWS_ACCESS_KEY_ID"))
    unset = "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"
    if of_stack and (has_keys or of_stack != (of_shell or "default")):
        other = "the keys in the environment" if has_keys else f"the profile {of_shell or 'default'}"
        yield CheckResult(
            "warning",
            f"aws:profile is {of_stack}, but your own `aws` commands and an S3 state backend use {other}. "
            "The cluster may refuse a kubeconfig that is made with them.",
            f"{unset}; " * has_keys + f"export AWS_PROFILE={shlex.quote(of_stack)}",
        )
    elif of_shell and has_keys:
        yield CheckResult("warning", f"AWS_PROFILE is {of_shell}, but the keys in the environment override it.", unset)
    else:
        yield CheckResult("ok", "Pulumi and this shell start from the same credentials.")
