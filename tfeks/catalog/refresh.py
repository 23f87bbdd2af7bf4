"""Rewrites the catalog's instance types and prices from AWS: `python -m tfeks.catalog.refresh [TYPE ...]`."""

import argparse
import csv
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from . import price_list
from .instances import INSTANCES_FILE, PRICES_FILE

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_ec2.type_defs import InstanceTypeInfoTypeDef
    from mypy_boto3_pricing import PricingClient


class Incomplete(Exception):
    """AWS answered, but with too little to replace the catalog."""


def refresh(ec2: "EC2Client", pricing: "PricingClient", folder: Path, add: Sequence[str] = ()) -> list[str]:
    """Updates the catalog in `folder` for the region of `ec2`, and returns the types left without a price."""
    instances_file, region = folder / INSTANCES_FILE.name, ec2.meta.region_name
    with instances_file.open(newline="", encoding="utf-8") as file:
        rows = {row["instance_type"]: row for row in csv.DictReader(file)}
    pages = ec2.get_paginator("describe_instance_types").paginate()
    shapes = {str(shape["InstanceType"]): shape for page in pages for shape in page["InstanceTypes"]}
    prices = price_list.fetch(pricing, region)

    missing = [name for name in add if name not in shapes]
    missing += [f"the price of {name}" for name in price_list.SERVICES if name not in prices.usd_per_hour]
    if not rows.keys() & prices.usd_per_hour.keys():
        missing.append("instance prices")
    if missing:
        raise Incomplete(f"AWS's answer for {region} lacks {', '.join(missing)}")

    for name in (*rows, *add):
        # A type that this region does not offer keeps its hardware figures, but loses its outdated price.
        shape = _row(shapes[name]) if name in shapes else rows[name]
        rows[name] = shape | {"usd_per_hour": str(prices.usd_per_hour.get(name, ""))}
    table = io.StringIO()
    writer = csv.DictWriter(table, list(next(iter(rows.values()))), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows.values())
    services = {name: prices.usd_per_hour[name] for name in price_list.SERVICES}
    source = json.dumps({"date": prices.date, "region": region, "services": services}, indent=2) + "\n"
    _write({instances_file: table.getvalue(), folder / PRICES_FILE.name: source})
    return [name for name, row in rows.items() if not row["usd_per_hour"]]


def _row(shape: "InstanceTypeInfoTypeDef") -> dict[str, str]:
    network, gpus = shape["NetworkInfo"], shape.get("GpuInfo", {}).get("Gpus", [])
    interfaces = network["NetworkCards"][0]["MaximumNetworkInterfaces"]
    devices = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    return {
        "instance_type": shape["InstanceType"],
        "vcpus": str(shape["VCpuInfo"]["DefaultVCpus"]),
        "memory_mib": str(shape["MemoryInfo"]["SizeInMiB"]),
        "gpus": str(sum(gpu["Count"] for gpu in gpus)),
        "gpu_model": gpus[0]["Name"] if gpus else "",
        "eni_max_pods": str(interfaces * (network["Ipv4AddressesPerInterface"] - 1) + 2),
        "nvme_gb": str(shape.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)),
        "efa": str(devices if devices == len(network["NetworkCards"]) else 0),  # the launch template has one a card
    }


def _write(files: dict[Path, str]) -> None:
    """Writes all the new files before it replaces any old one."""
    drafts = {path: path.with_name(f"{path.name}.new") for path in files}
    try:
        for path, text in files.items():
            drafts[path].write_text(text, encoding="utf-8", newline="")
        for path, draft in drafts.items():
            os.replace(draft, path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tfeks.catalog.refresh", description="Refresh the catalog.")
    parser.add_argument("types", nargs="*", metavar="TYPE", help="instance types to add")
    parser.add_argument("--region", default="us-east-1", help="whose prices to take (default: %(default)s)")
    options = parser.parse_args()
    try:
        ec2, pricing = boto3.client("ec2", options.region), boto3.client("pricing", price_list.ENDPOINT_REGION)
        unpriced = refresh(ec2, pricing, INSTANCES_FILE.parent, options.types)
    except (BotoCoreError, ClientError, Incomplete) as error:
        sys.exit(f"error: {error}. The catalog is unchanged.")
    print(f"The catalog is refreshed. Without a price: {', '.join(unpriced) or 'none'}.")


if __name__ == "__main__":
    main()
