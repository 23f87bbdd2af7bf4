"""Keeps boto3 off the network, and plays the Pricing API."""

import json
import os
from functools import cache

import boto3
import pytest
from botocore.loaders import create_loader
from botocore.stub import ANY, Stubber

# Each new session would otherwise parse EC2's API model again.
_shared_loader = cache(create_loader)


def isolate(monkeypatch: pytest.MonkeyPatch) -> None:
    """No real credentials, and a failure for any request that neither moto nor a Stubber answers."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "PULUMI_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr("botocore.session.create_loader", _shared_loader)
    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", lambda _, sent: pytest.fail(f"sent {sent.url}"))


def product(price: str, **attributes: str) -> str:
    rate = {"unit": "Hrs", "pricePerUnit": {"USD": price}}
    terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}}
    return json.dumps({"product": {"attributes": attributes}, "terms": terms})


SERVICES = (
    [product("0.1000000000", usagetype="EUC1-AmazonEKS-Hours:perCluster")],
    [product("0.5000000000", usagetype="EUC1-AmazonEKS-Hours:extendedSupport")],
    [
        product("0.0520000000", usagetype="EUC1-NatGateway-Hours"),
        product("0.0700000000", usagetype="EUC1-RegionalNatGateway-Hours"),
        product("0.0600000000", usagetype="EUC1-NatGateway-Bytes"),
    ],
)


class InRegion:
    def __init__(self, region: str) -> None:
        self.filter = {"Type": "TERM_MATCH", "Field": "regionCode", "Value": region}

    def __eq__(self, filters: list) -> bool:
        return self.filter in filters


def pricing(region: str, instance_prices: dict[str, str], services: tuple[list[str], ...] = SERVICES):
    """A client that gives each instance price on a page of its own, after an empty page."""
    client = boto3.Session().client("pricing", "us-east-1")
    stubber, asked = Stubber(client), {"ServiceCode": ANY, "Filters": InRegion(region)}
    pages = [[], *([product(price, instanceType=name)] for name, price in instance_prices.items())]
    for number, page in enumerate(pages):
        following = {"NextToken": f"page{number + 1}"} if number + 1 < len(pages) else {}
        token = {"NextToken": f"page{number}"} if number else {}
        stubber.add_response("get_products", {"PriceList": page, **following}, asked | token)
    for page in services:
        stubber.add_response("get_products", {"PriceList": page}, asked)
    stubber.activate()
    return client
