"""The checks that need no account."""

import os
import shlex
from collections.abc import Iterator
from datetime import date, timedelta

from ..catalog import programs, versions
from .findings import Verdict

_NOTICE = timedelta(days=60)
_EXTENDED_SUPPORT = timedelta(days=365)


def pulumi_command() -> Iterator[Verdict]:
    try:
        yield Verdict("ok", f"Version {programs.pulumi_version()}")
    except programs.Unusable as error:
        yield Verdict("failed", error.cause, error.fix)


def aws_command() -> Iterator[Verdict]:
    try:
        yield Verdict("ok", f"Version {programs.aws_version()}")
    except programs.Unusable as error:
        yield Verdict("failed", error.cause, error.fix)


def kubernetes_version(version: str, today: date) -> Iterator[Verdict]:
    release = versions.KUBERNETES[version]
    ends = date.fromisoformat(release.standard_support_ends)
    fix = "Raise cluster.version, one minor version at a time. The newest versions need a newer tfeks."
    if today >= ends + _EXTENDED_SUPPORT:
        yield Verdict("failed", f"EKS no longer supports {version}.", fix)
    elif today >= ends and not release.extended_support:
        yield Verdict("failed", f"{version} left standard support on {ends}, and the stack asks for no other.", fix)
    elif today >= ends:
        yield Verdict("warning", f"{version} left standard support on {ends}, and costs extra.", fix)
    elif today >= ends - _NOTICE:
        yield Verdict("warning", f"{version} leaves standard support on {ends}.", fix)
    else:
        yield Verdict("ok", f"{version} has standard support until {ends}.")


def profile(of_stack: str | None) -> Iterator[Verdict]:
    """EKS admits the identity that made the cluster, and by default no other."""
    of_shell, has_keys = os.environ.get("AWS_PROFILE"), bool(os.environ.get("AWS_ACCESS_KEY_ID"))
    unset = "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"
    if of_stack and (has_keys or of_stack != (of_shell or "default")):
        other = "the keys in the environment" if has_keys else f"the profile {of_shell or 'default'}"
        yield Verdict(
            "warning",
            f"aws:profile is {of_stack}, but your own `aws` commands and an S3 state backend use {other}. "
            "The cluster may refuse a kubeconfig that is made with them.",
            f"{unset}; " * has_keys + f"export AWS_PROFILE={shlex.quote(of_stack)}",
        )
    elif of_shell and has_keys:
        yield Verdict("warning", f"AWS_PROFILE is {of_shell}, but the keys in the environment override it.", unset)
    else:
        yield Verdict("ok", "Pulumi and this shell start from the same credentials.")
