"""Today's on-demand prices, from the AWS Pricing API."""

import json
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from .instances import EKS, EXTENDED_SUPPORT, NAT_GATEWAY, Prices

if TYPE_CHECKING:
    from mypy_boto3_pricing import PricingClient

# Few regions have a Pricing API endpoint, and each returns the prices of every region.
ENDPOINT_REGION = "us-east-1"
_PLAIN_LINUX = {
    "productFamily": "Compute Instance",
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
# The service code, a filter, and the usage type without its region prefix.
_SERVICES = {
    EKS: ("AmazonEKS", {"operation": "CreateOperation"}, "AmazonEKS-Hours:perCluster"),
    EXTENDED_SUPPORT: ("AmazonEKS", {"operation": "ExtendedSupport"}, "AmazonEKS-Hours:extendedSupport"),
    NAT_GATEWAY: ("AmazonEC2", {"productFamily": "NAT Gateway"}, "NatGateway-Hours"),
}
SERVICES = tuple(_SERVICES)


def fetch(client: "PricingClient", region: str) -> Prices:
    found = {each["instanceType"]: price for each, price in _products(client, "AmazonEC2", region, _PLAIN_LINUX)}
    for name, (service, filters, usage) in _SERVICES.items():
        for each, price in _products(client, service, region, filters):
            if usage in (each["usagetype"], each["usagetype"].partition("-")[2]):
                found[name] = price
    return Prices(datetime.now(timezone.utc).date().isoformat(), region, found)


def _products(
    client: "PricingClient", service: str, region: str, filters: dict[str, str]
) -> Iterator[tuple[dict[str, str], float]]:
    """Each product's attributes and price. AWS lists a price of zero for what it does not sell on demand."""
    wanted = {"regionCode": region, "locationType": "AWS Region", **filters}
    pages = client.get_paginator("get_products").paginate(
        ServiceCode=service,
        Filters=[{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()],
    )
    for page in pages:
        for product in map(json.loads, page.get("PriceList", [])):
            terms = product.get("terms", {}).get("OnDemand", {}).values()
            rates = [rate["pricePerUnit"].get("USD", 0) for term in terms for rate in term["priceDimensions"].values()]
            if price := max(map(float, rates), default=0):
                yield product["product"]["attributes"], price
