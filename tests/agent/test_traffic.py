"""What a run reads from EFS and writes to it is counted, and spends its budget. The kernel's table is a stand-in."""

import json

import pytest

from tests.agent.helpers import patched_launcher
from tfeks.agent.volume import traffic

MOUNTSTATS = """\
device overlay mounted on / with fstype overlay
device 127.0.0.1:/ mounted on {mount} with fstype nfs4 statvers=1.1
\topts:\trw,vers=4.1,rsize=1048576
\tbytes:\t1 2 0 0 3 4 5 6
\tper-op statistics
\t        NULL: 1 1 0 44 24 0 0 0 0
\t        READ: {reads} {reads} 0 900 {read} 1 2 3 0
\t       WRITE: {writes} {writes} 0 {written} 700 1 2 3 0
\t     GETATTR: {others} {others} 0 9 9 1 2 3 0
\t      RENAME: {others} {others} 0 9 9 1 2 3 0
\t    SEQUENCE: 99 99 0 9 9 1 2 3 0

device 127.0.0.1:/ mounted on /tfeks/source{mount} with fstype nfs4 statvers=1.1
\t        READ: 7 7 0 7 7 7 7 7 0
"""
# Each worker's pod has read 100 GB and written 10, which is $3.60.
SCRIPT = f"""
    counts = dict(reads=0, read=10**11, writes=0, written=10**10, others=0)
    text = {MOUNTSTATS!r}.format(mount=os.environ["TFEKS_DATA_DIR"], **counts)
    Path(os.environ["TFEKS_SCRATCH_DIR"], "next").write_text(text)
    os.rename(Path(os.environ["TFEKS_SCRATCH_DIR"], "next"), Path(os.environ["TFEKS_SCRATCH_DIR"], "mountstats"))
    time.sleep(float(os.environ["SECONDS"]))
"""
PATCH = """
from tfeks.agent.launcher import accounting
from tfeks.agent.volume import traffic
traffic.MOUNTSTATS, accounting.TICK_SECONDS = Path(os.environ["TFEKS_SCRATCH_DIR"], "mountstats"), 1
"""


def test_each_operation_counts_as_efs_meters_it_at_most():
    text = MOUNTSTATS.format(mount="/data", reads=10, read=5000, writes=2, written=300, others=3)
    assert traffic.metered(text, "/data") == (5000 + 10 * 32768 + 3 * 4096, 300 + 2 * 32768 + 3 * 4096)
    assert traffic.metered(text, "/") == traffic.metered(text, "/dat") == (0, 0)


def run(local, tmp_path, seconds, **training):
    local.configure(SCRIPT, env={"SECONDS": seconds}, **{"strategy": "all-reduce"} | training)
    done = local.run(python=patched_launcher(tmp_path, PATCH))
    return done, json.loads(local.in_process("status", "--local", "--json").stdout)["runs"]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["all-reduce", "independent", "parameter-server"])
def test_the_receipt_has_every_pods_traffic_once(local, tmp_path, strategy):
    done, (status,) = run(local, tmp_path, 1, strategy=strategy)
    assert done.returncode == 0, done.stderr
    assert [status["receipt"][name] for name in ("read_gb", "written_gb", "traffic_usd")] == [200, 20, 7.2]
    assert 7.2 < status["cost_usd"] == status["receipt"]["usd"] < 7.3
    assert "$7.20 of it for 200.0 GB read" in local.in_process("status", "--local", "digits").stdout


@pytest.mark.slow
def test_reads_spend_the_budget_of_a_run_and_of_its_retry(local, tmp_path):
    done, _ = run(local, tmp_path, 200, budgetUsd=7.3)  # the nodes' release takes $0.26
    for each in (done, local.tfeks("retry", "--local", "digits")):
        assert "has used its budgetUsd of 7.3: $7.20 went on reading and writing" in each.stdout


@pytest.mark.slow
def test_reads_spend_the_budget_of_a_sweep(local, tmp_path):
    done, trials = run(
        local, tmp_path, 0, budgetUsd=7, sweep={"a": [1, 2, 3]}, hyperparameterFlags=False, worker={"replicas": 1}
    )
    assert "the sweep has used its budgetUsd of 7" in done.stdout
    assert sorted(each["attempts"] for each in trials) == [0, 1, 1]
