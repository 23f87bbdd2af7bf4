"""A run on EFA must not go on over TCP. The script prints what NCCL would."""

import pytest

from tests.agent.helpers import patched_launcher
from tfeks.agent.launcher import efa
from tfeks.agent.outcomes import Fatal

POOL = {"cluster": {"gpuNodes": {"instanceType": "g5.8xlarge", "efa": True}}}
AS_IN_A_POD = """
import dataclasses
from tfeks.agent.launch import Launch
from tfeks.agent.launcher import efa
load, efa._LEAST_LOCKED_BYTES = Launch.load, 0
Launch.load = lambda container: dataclasses.replace(load(container), efa=True)
"""


@pytest.mark.parametrize(
    ("line", "fails"),
    [
        ("a:7:7 [0] NCCL INFO Using network Socket", True),
        ("a:7:7 [0] net.cc:579 NCCL WARN Error: network AWS Libfabric not found.", True),
        ("a:7:7 [0] plugin/net.cc:340 NCCL WARN Failed to initialize any NET plugin", True),
        ("a:7:7 [0] NCCL INFO Using network AWS Libfabric", False),
        ("a:7:7 [0] NCCL INFO NET/Socket : Using [0]eth0", False),  # it sets up all, and then picks one
    ],
)
def test_what_nccl_says_of_its_network(line, fails):
    assert bool(efa.failure(line.encode())) == fails


def test_a_node_with_the_default_limit_on_locked_memory_is_refused(monkeypatch):
    for limit in (-1, 2**48):
        monkeypatch.setattr("resource.getrlimit", lambda _, limit=limit: (limit, limit))
        efa.require_locked_memory()
    monkeypatch.setattr("resource.getrlimit", lambda _: (8 * 2**20, -1))
    with pytest.raises(Fatal, match="only 8 MiB"):
        efa.require_locked_memory()


@pytest.mark.slow
def test_a_fall_back_fails_the_run_at_once_but_not_on_this_machine(local, tmp_path):
    script = """
        print("with", os.environ.get("NCCL_NET"), os.environ.get("FI_PROVIDER"))
        print("NCCL INFO Using network Socket")
        time.sleep(200 * ("NCCL_NET" in os.environ))
    """
    local.configure(script, POOL, strategy="all-reduce")
    done = local.run(python=patched_launcher(tmp_path, AS_IN_A_POD))
    assert ("NCCL cannot use EFA" in done.stdout, "with AWS Libfabric efa" in done.stderr) == (True, True)
    assert local.run_directory().record["attempts"] == 1
    assert local.run().returncode == 0
