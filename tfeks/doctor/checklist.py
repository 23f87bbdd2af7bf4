"""Which checks a stack needs, in the order that they are reported."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

from ..backends.kubernetes import credentials
from ..config import Config, stackfile
from ..errors import Failure, NotDeployed
from ..text import sentence
from . import local, placement, quotas, storage
from .account import Account
from .findings import CheckResult, Finding, explain, run_check


def examine(config: Config, cwd: Path, stack: str | None) -> Iterator[Finding]:
    yield from run_check("pulumi", local.pulumi_command)
    readable, outputs = _outputs(config, cwd, stack)
    yield Finding("stack outputs", *readable)
    if config.cluster.existing:
        return
    yield from run_check("aws", local.aws_command)
    yield from run_check("Kubernetes", partial(local.kubernetes_version, config.cluster.version, date.today()))
    if config.region is None:
        yield Finding("credentials", "could not check", "aws:region is not in the stack file.", None)
        return

    account, file_system = Account.of_stack(cwd, stack, config.region), config.storage.file_system_id
    account.cluster_name = outputs.get("cluster_name") or outputs.get("pinned", {}).get("cluster_name")
    if not account.unsupported_keys:
        yield from run_check("profile", partial(local.profile, account.profile))
    signed_in = _credentials(account)
    yield Finding("credentials", *signed_in)
    checks: dict[str, Callable[[], Iterable[CheckResult]]] = {
        "account plan": partial(quotas.plan, account),
        "zone": partial(placement.offerings, account, config.cluster),
        **{
            f"reservation of {name}": partial(placement.reservation, account, name, nodes)
            for name, nodes in config.cluster.all_pools.items()
            if nodes.capacity_reservation
        },
        "vCPU quota": partial(quotas.vcpus, account, config),
        "VPC quota": partial(quotas.vpcs, account),
        "Elastic IP quota": partial(quotas.elastic_ips, account),
        **({"fileSystemId": partial(storage.reusable, account, file_system)} if file_system else {}),
        "retained file systems": partial(storage.retained, account, file_system),
        **{f"dataset {name}": partial(storage.dataset, account, url) for name, url in config.storage.datasets.items()},
    }
    for name, check in checks.items():
        if signed_in.status == "ok":
            yield from run_check(name, check)
        else:
            yield Finding(name, "could not check", "This needs credentials.", None)


def _outputs(config: Config, cwd: Path, stack: str | None) -> tuple[CheckResult, dict[str, Any]]:
    """Reads the stack's outputs the way `tfeks logs` will, while a failure still costs nothing."""
    name = stackfile.locate(cwd, stack).name
    try:
        state = credentials.read_state(cwd, name)
    except NotDeployed:
        state = credentials.StackState(name, {}, set())
    except Failure as error:
        return CheckResult("failed", str(error), "Check `pulumi whoami`, and sign in with `pulumi login`."), {}
    if config.cluster.existing:
        return CheckResult("ok", "The commands need none, as cluster.existing names the cluster."), state.outputs
    return _connection(state), state.outputs


def _connection(state: credentials.StackState) -> CheckResult:
    try:
        state.kubeconfig()
    except credentials.Parked:
        return CheckResult("ok", "The stack is parked. The other checks are for when it comes back.")
    except NotDeployed:
        return CheckResult("ok", "The stack is not deployed. Once it is, tfeks reads them without a passphrase.")
    except credentials.NoConnection as error:
        return CheckResult("warning", sentence(error.cause), error.fix)
    return CheckResult("ok", "tfeks can read the stack's kubeconfig.")


def _credentials(account: Account) -> CheckResult:
    if account.unsupported_keys:
        message = (
            f"Pulumi signs in with {' and '.join(account.unsupported_keys)}, which `tfeks doctor` does not support."
        )
        return CheckResult("could not check", message, "Use a profile, named in plain text by aws:profile.")
    try:
        return CheckResult("ok", f"{account.caller} in {account.region}.")
    except (ConnectionError, HTTPClientError) as error:
        return CheckResult("could not check", explain(error))
    except (BotoCoreError, ClientError) as error:
        option = f" --profile {account.profile}" if account.profile else ""
        return CheckResult(
            "failed", explain(error), f"Sign in with `aws sso login{option}` or `aws configure{option}`."
        )
