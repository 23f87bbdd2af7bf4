"""Keeps NCCL from falling back to TCP, which it does without a word, at a tenth of the speed."""

from __future__ import annotations

import re
import resource

from ..outcomes import Fatal

VARIABLES = {
    "NCCL_NET": "AWS Libfabric",  # NCCL then fails without that plugin, all of whose releases answer to this name
    "FI_PROVIDER": "efa",  # libfabric has a TCP provider of its own
    "FI_EFA_USE_HUGE_PAGE": "0",  # the pods ask for none
    "NCCL_DEBUG": "WARN",
}
_FAILED = re.compile(
    rb"NCCL (?:INFO Using network Socket|WARN .*(?:network AWS Libfabric not found|initialize any NET))"
)
_LEAST_LOCKED_BYTES = 2**30


def require_locked_memory() -> None:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if 0 <= limit < _LEAST_LOCKED_BYTES:
        cause = f"the node lets a pod lock only {limit >> 20} MiB of memory, which is too little for EFA"
        raise Fatal(f"{cause}. Run `pulumi up`, so that the pool's nodes get their launch template")


def failure(output: bytes) -> str:
    """Why the run has failed, if NCCL says so here."""
    if not _FAILED.search(output):
        return ""
    fix = (
        "Use an image with libfabric and aws-ofi-nccl, such as AWS's Deep Learning Containers, or a pool without `efa`"
    )
    return f"NCCL cannot use EFA, and would be left with TCP. {fix}"
