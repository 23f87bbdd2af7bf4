import pytest

from tests.catalog import aws
from tfeks.catalog import price_list
from tfeks.catalog.instances import EKS, EXTENDED_SUPPORT, NAT_GATEWAY


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    aws.isolate(monkeypatch)


def test_prices_are_gathered_from_every_page_and_told_from_their_lookalikes():
    client = aws.pricing("eu-central-1", {"g4dn.xlarge": "0.6580000000", "t3.large": "0.0960000000"})
    prices = price_list.fetch(client, "eu-central-1")
    assert prices.region == "eu-central-1"
    assert prices.usd_per_hour == {
        "g4dn.xlarge": 0.658,
        "t3.large": 0.096,
        EKS: 0.1,
        EXTENDED_SUPPORT: 0.5,
        NAT_GATEWAY: 0.052,
    }


def test_usage_type_without_a_region_prefix_is_found():
    client = aws.pricing("us-east-1", {}, ([], [], [aws.product("0.045", usagetype="NatGateway-Hours")]))
    assert price_list.fetch(client, "us-east-1").usd_per_hour == {NAT_GATEWAY: 0.045}


def test_empty_reply_and_a_price_of_zero_give_no_price():
    client = aws.pricing("us-east-1", {"p5e.48xlarge": "0.0000000000"}, ([], [], []))
    assert price_list.fetch(client, "us-east-1").usd_per_hour == {}
