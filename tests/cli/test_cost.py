import json
import subprocess
import sys

import boto3
import pytest
import yaml
from botocore.stub import Stubber
from typer.testing import CliRunner

from tests.catalog import aws
from tfeks.catalog.instances import prices
from tfeks.cli.main import application
from tfeks.doctor.account import Account
from tfeks.errors import Failure


@pytest.fixture
def cost(tmp_path, monkeypatch):
    aws.isolate(monkeypatch)
    (tmp_path / "Pulumi.yaml").write_text("name: tfeks\nruntime: python\n")

    def run(*options, **cluster):
        stack = {"aws:region": "eu-central-1", "tfeks:cluster": cluster, "tfeks:training": {"source": False}}
        (tmp_path / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": stack}))
        arguments = ["cost", "-C", str(tmp_path), *options]
        return CliRunner().invoke(application(("cost",)), arguments, catch_exceptions=False).stdout

    return run


def line(report: str, start: str) -> str:
    return next(each for each in report.splitlines() if each.startswith(start))


def test_report_gives_the_json_figures_with_their_date_region_and_limits(cost):
    report, data = cost(), json.loads(cost("--json"))
    assert f"${data['idle_usd_per_hour']:.3f}" in line(report, "Idle")
    assert f"${data['training_usd_per_hour']:.3f}" in line(report, "Training")
    assert f"${data['worst_case_usd']:.2f}" in line(report, "Worst case")
    assert f"{prices().date} in {prices().region}" in report
    assert "EFS" in line(report, "Left out")


def test_unknown_price_is_printed_as_unknown(cost):
    nodes = {"instanceType": "g99.xlarge"}
    assert "unknown" in line(cost(gpuNodes=nodes), "Worst case")
    assert json.loads(cost("--json", gpuNodes=nodes))["worst_case_usd"] is None


def test_live_prices_are_those_of_the_stacks_region(cost, monkeypatch):
    monkeypatch.setattr(Account, "pricing", aws.pricing("eu-central-1", {"g4dn.xlarge": "0.658", "t3.large": "0.096"}))
    data = json.loads(cost("--live", "--json"))
    # 0.10 + 0.052 + 0.096, and 2 x 0.658
    assert (data["idle_usd_per_hour"], data["training_usd_per_hour"]) == (0.248, 1.316)
    assert data["price_region"] == "eu-central-1"


def test_price_that_aws_lacks_is_not_filled_in_from_the_catalog(cost, monkeypatch):
    monkeypatch.setattr(Account, "pricing", aws.pricing("eu-central-1", {"t3.large": "0.096"}))
    assert json.loads(cost("--live", "--json"))["training_usd_per_hour"] is None


def test_denied_pricing_api_fails_with_advice(cost, monkeypatch):
    client = boto3.Session().client("pricing", "us-east-1")
    monkeypatch.setattr(Account, "pricing", client)
    with Stubber(client) as stubber, pytest.raises(Failure, match=r"AccessDenied.*Without --live"):
        stubber.add_client_error("get_products", "AccessDeniedException")
        cost("--live")


def test_existing_cluster_is_unknown_and_asks_aws_nothing(cost):
    assert "unknown" in cost("--live", existing={"context": "lab"})


def test_offline_commands_load_neither_boto3_nor_pulumi():
    program = "import sys, tfeks.cli.cost, tfeks.cli.comment; print(*{'botocore', 'pulumi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
