"""However `make test-aws` ends, it destroys its stack and says what is left. `pulumi` is a script here."""

import io
import signal
import subprocess
import time

import boto3
import pytest
from moto import mock_aws

from tests.aws import __main__ as command
from tests.aws.steps import Stack
from tests.catalog import aws

PULUMI = """#!/bin/sh
echo "$3" >>calls
case "$3" in
up) {up} ;;
destroy) {destroy} ;;
esac
"""
CTRL_C_TWICE = """
trap 'kill -INT $PPID; sleep 0.2; echo cancelled >>calls; exit 1' INT
kill -INT $PPID; for _ in $(seq 600); do sleep 0.1; done"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def with_pulumi(answer="yes\n", up=":", destroy=":"):
        (tmp_path / "pulumi").write_text(PULUMI.format(up=up, destroy=destroy))
        (tmp_path / "pulumi").chmod(0o755)
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        status = command.main(["--folder", str(tmp_path)])
        return (
            status,
            (tmp_path / "calls").read_text().split(),
            "".join(map(type(tmp_path).read_text, tmp_path.glob("report.md"))),
        )

    aws.isolate(monkeypatch)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    monkeypatch.setattr(Stack, "_doctor", lambda _: "")
    monkeypatch.setattr("secrets.token_hex", lambda _: "abcdef")
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    with mock_aws():
        yield with_pulumi
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("answer", ["", "y\n"])
def test_it_states_its_worst_cost_and_makes_nothing_without_a_yes(run, capsys, answer):
    assert run(answer) == (2, ["stack"], "")
    assert "costs at most about $8 " in capsys.readouterr().out  # $1.28 an hour for 5.2 hours, and $1


@pytest.mark.parametrize("seconds_to_start", [0, 0.5])
def test_ctrl_c_lets_pulumi_cancel_and_then_destroys(run, monkeypatch, seconds_to_start):
    class Process(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            time.sleep(seconds_to_start * ("up" in command))

    monkeypatch.setattr(subprocess, "Popen", Process)
    status, calls, report = run(up=CTRL_C_TWICE, destroy="kill -INT $PPID; sleep 0.2; echo destroyed >>calls")
    assert (status, calls) == (1, ["stack", "up", "cancelled", "cancel", "destroy", "destroyed"])
    assert all(
        text in report for text in ("deploy | interrupted", "fetch | skipped", "destroy | passed", "behind: nothing")
    )


def test_a_failure_is_reported_with_what_is_left_and_without_the_accounts_id(run, capsys):
    tags = [{"Key": "tfeks:project", "Value": "tfeks"}, {"Key": "tfeks:stack", "Value": "test-abcdef"}]
    ec2, efs = (boto3.client(service, "us-west-2") for service in ("ec2", "efs"))
    ec2.create_vpc(CidrBlock="10.1.0.0/16")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", TagSpecifications=[{"ResourceType": "vpc", "Tags": tags}])["Vpc"][
        "VpcId"
    ]
    file_system = efs.create_file_system(Tags=tags)["FileSystemId"]
    status, calls, report = run(up="echo arn:aws:iam::123456789012:user/ada is denied; exit 1", destroy="exit 1")
    assert (status, calls) == (1, ["stack", "up", "cancel", "destroy", "destroy"])
    assert f"Left behind: VPC {vpc}, file system {file_system}." in report
    assert "iam::ACCOUNT:user/NAME is denied" in report and "PULUMI_STACK=test-abcdef pulumi" in capsys.readouterr().out
