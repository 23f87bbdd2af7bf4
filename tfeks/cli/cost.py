"""`tfeks cost`."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..backends import sizes
from ..catalog import price_list
from ..catalog.instances import Prices
from ..cost import Estimate, Item, dollars, estimate
from ..errors import Failure, UsageError
from .common import (
    HERE,
    CwdOption,
    FileArgument,
    JsonOption,
    SetOption,
    StackOption,
    load_config,
    print_json,
    run_keys,
    say,
)

LiveOption = Annotated[bool, typer.Option("--live", help="Ask the AWS Pricing API for the stack's region.")]
_HOURS_A_MONTH = 730


def command(
    file: FileArgument = None,
    settings: SetOption = None,
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    as_json: JsonOption = False,
    live: LiveOption = False,
) -> None:
    """Estimate what the stack costs: idle, while training, and at worst."""
    config = load_config(cwd, stack, run_keys(cwd, file, settings))
    prices = None
    if live and not config.cluster.existing:
        if not config.region:
            raise UsageError("--live needs aws:region in the stack file.")
        prices = _live_prices(cwd, stack, config.region)
    result = estimate(config, prices, sizes.recall(cwd, stack))
    if as_json:
        print_json(result.as_dict())
    else:
        print("\n".join(_report(result)))


def _live_prices(cwd: Path, stack: str | None, region: str) -> Prices:
    # The offline estimate should not wait for boto3.
    from botocore.exceptions import BotoCoreError, ClientError

    from ..doctor.account import Account

    say(f"Asking AWS for the prices in {region}...")
    try:
        return price_list.fetch(Account.of_stack(cwd, stack, region).pricing, region)
    except (BotoCoreError, ClientError) as error:
        raise Failure(f"AWS gave no prices: {error}. Without --live, the catalog's are used.") from None


def _report(result: Estimate) -> Iterator[str]:
    if not result.items:
        yield "The cost is unknown: tfeks does not know the nodes or the prices of an existing cluster."
        return
    idle, hours = result.idle_usd_per_hour, result.worst_case_node_hours
    monthly = f"about ${idle * _HOURS_A_MONTH:,.0f} a month, " if idle else ""
    limit = f"budgetUsd is {dollars(result.budget_usd)}" if result.budget_usd else "no budgetUsd is set"
    rows = [
        ("Idle, an hour", dollars(idle, 3), "parked" if idle == 0 else f"{monthly}until `pulumi destroy`"),
        *(_row(item) for item in result.items if item.when == "idle"),
        ("Training, an hour", dollars(result.training_usd_per_hour, 3), "while the runs last"),
        *(_row(item) for item in result.items if item.when == "training"),
        *([("Reading data from EFS", dollars(result.data_usd), "")] if result.data_usd else []),
        (
            "Worst case for training",
            dollars(result.worst_case_usd),
            f"{hours:,.1f} node hours; {limit}" if hours else "",
        ),
    ]
    left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield from (f"{name:<{left}}  {amount:>{right}}  {remark}".rstrip() for name, amount, remark in rows)
    yield ""
    source = f"On-demand prices of {result.price_date} in {result.price_region}."
    for paragraph in (source, *result.notes, f"Left out: {'; '.join(result.left_out)}."):
        yield textwrap.fill(paragraph, 100)


def _row(item: Item) -> tuple[str, str, str]:
    each = "no known price" if item.usd_each is None else dollars(item.usd_each, 4)
    return f"  {item.name}", dollars(item.usd_per_hour, 3), f"{'?' if item.count is None else item.count} x {each}"
