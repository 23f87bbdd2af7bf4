import csv
import json
import shutil
from datetime import date
from pathlib import Path

import boto3
import pytest
from botocore.stub import Stubber
from moto import mock_aws

from tests.catalog import aws
from tfeks.catalog.instances import INSTANCES_FILE, PRICES_FILE, prices
from tfeks.catalog.refresh import Incomplete, refresh

REGION = "eu-central-1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    aws.isolate(monkeypatch)
    for file in (INSTANCES_FILE, PRICES_FILE):
        shutil.copy(file, tmp_path)
    return tmp_path


def rows(folder: Path) -> dict[str, dict]:
    with (folder / INSTANCES_FILE.name).open(newline="") as file:
        return {row["instance_type"]: row for row in csv.DictReader(file)}


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def ec2_with_one_new_type():
    shape = {
        "InstanceType": "g9.xlarge",
        "VCpuInfo": {"DefaultVCpus": 4},
        "MemoryInfo": {"SizeInMiB": 16384},
        "GpuInfo": {"Gpus": [{"Name": "X1", "Count": 2, "MemoryInfo": {"SizeInMiB": 1024}}]},
        "NetworkInfo": {"NetworkCards": [{"MaximumNetworkInterfaces": 3}], "Ipv4AddressesPerInterface": 10},
    }
    return ec2_with([shape])


def ec2_with(shapes):
    client = boto3.Session().client("ec2", REGION)
    stubber = Stubber(client)
    stubber.add_response("describe_instance_types", {"InstanceTypes": [], "NextToken": "more"})
    stubber.add_response("describe_instance_types", {"InstanceTypes": shapes}, {"NextToken": "more"})
    stubber.activate()
    return client


def test_shapes_as_aws_describes_them_give_the_shipped_rows_back(folder):
    names, shipped = ["t3.large", "g4dn.12xlarge", "p5.48xlarge"], rows(folder)
    header = ",".join(shipped["t3.large"])
    (folder / INSTANCES_FILE.name).write_text("\n".join([header, *names]))
    with mock_aws():
        shapes = boto3.Session().client("ec2", "us-east-1").describe_instance_types(InstanceTypes=names)
    same = {name: shipped[name]["usd_per_hour"] for name in names}
    refresh(ec2_with(shapes["InstanceTypes"]), aws.pricing(REGION, same), folder)
    assert rows(folder) == {name: shipped[name] for name in names}


def test_added_type_gets_a_row_and_no_price_outlives_its_date(folder):
    before = rows(folder)
    pricing = aws.pricing(REGION, {"g9.xlarge": "1.5", "t3.large": "0.096"})
    unpriced = refresh(ec2_with_one_new_type(), pricing, folder, ["g9.xlarge"])

    after, source = rows(folder), json.loads((folder / PRICES_FILE.name).read_text())
    assert ",".join(after["g9.xlarge"].values()) == "g9.xlarge,4,16384,2,X1,29,0,0,1.5"
    assert after["t3.large"] == before["t3.large"] | {"usd_per_hour": "0.096"}
    assert after["g5.xlarge"] == before["g5.xlarge"] | {"usd_per_hour": ""}
    assert set(unpriced) == before.keys() - {"t3.large"}
    assert (source["region"], source["services"]["nat-gateway"]) == (REGION, 0.052)
    assert source["services"].keys() == json.loads(PRICES_FILE.read_text())["services"].keys()
    assert abs((date.fromisoformat(source["date"]) - date.today()).days) <= 1


@pytest.mark.parametrize(
    ("instance_prices", "services", "add", "lacking"),
    [
        ({}, aws.SERVICES, [], "instance prices"),
        ({"t3.large": "0.096"}, ([], [], []), [], "the price of eks"),
        ({"t3.large": "0.096"}, aws.SERVICES, ["g9.typo"], "g9.typo"),
    ],
)
def test_incomplete_answer_leaves_the_catalog_alone(folder, instance_prices, services, add, lacking):
    before = contents(folder)
    with pytest.raises(Incomplete, match=lacking):
        refresh(ec2_with_one_new_type(), aws.pricing(REGION, instance_prices, services), folder, add)
    assert contents(folder) == before


def test_disk_that_fills_up_leaves_the_catalog_alone(folder, monkeypatch):
    before, write = contents(folder), Path.write_text

    def fill_up(path, text, **options):
        write(path, text[:10], **options)
        if path.name.startswith(PRICES_FILE.name):
            raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(OSError, match="No space"):
        refresh(ec2_with_one_new_type(), aws.pricing(REGION, {"t3.large": "0.096"}), folder)
    assert contents(folder) == before


def test_type_without_a_price_is_absent_from_the_prices_rather_than_free():
    blank = {name for name, row in rows(INSTANCES_FILE.parent).items() if not row["usd_per_hour"]}
    assert not blank & prices().usd_per_hour.keys()
    assert all(price > 0 for price in prices().usd_per_hour.values())
