"""Which checks a stack needs, in the order that they are reported."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

from ..config import Config
from . import local, placement, quotas, storage
from .account import Account
from .findings import Finding, Verdict, attempt, explain


def examine(config: Config, cwd: Path, stack: str | None) -> Iterator[Finding]:
    yield from attempt("pulumi", local.pulumi_command)
    if config.cluster.existing:
        return
    yield from attempt("aws", local.aws_command)
    yield from attempt("Kubernetes", partial(local.kubernetes_version, config.cluster.version, date.today()))
    if config.region is None:
        yield Finding("credentials", "could not check", "aws:region is not in the stack file.", None)
        return

    account, file_system = Account.of_stack(cwd, stack, config.region), config.storage.file_system_id
    if not account.unfollowed:
        yield from attempt("profile", partial(local.profile, account.profile))
    signed_in = _credentials(account)
    yield Finding("credentials", *signed_in)
    checks: dict[str, Callable[[], Iterable[Verdict]]] = {
        "zone": partial(placement.offerings, account, config.cluster),
        "vCPU quota": partial(quotas.vcpus, account, config),
        "VPC quota": partial(quotas.vpcs, account),
        "Elastic IP quota": partial(quotas.elastic_ips, account),
        **({"fileSystemId": partial(storage.reusable, account, file_system)} if file_system else {}),
        "retained file systems": partial(storage.left_behind, account, file_system),
    }
    for name, check in checks.items():
        if signed_in.status == "ok":
            yield from attempt(name, check)
        else:
            yield Finding(name, "could not check", "This needs credentials.", None)


def _credentials(account: Account) -> Verdict:
    if account.unfollowed:
        message = f"Pulumi signs in with {' and '.join(account.unfollowed)}, which tfeks cannot follow."
        return Verdict("could not check", message, "Use a profile, named in plain text by aws:profile.")
    try:
        return Verdict("ok", f"{account.sts.get_caller_identity()['Arn']} in {account.region}.")
    except (ConnectionError, HTTPClientError) as error:
        return Verdict("could not check", explain(error))
    except (BotoCoreError, ClientError) as error:
        option = f" --profile {account.profile}" if account.profile else ""
        return Verdict("failed", explain(error), f"Sign in with `aws sso login{option}` or `aws configure{option}`.")
