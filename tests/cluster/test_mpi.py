"""`strategy: mpi` across real pods, where mpirun's daemons start through the launchers."""

import json

import pytest

from tests.cluster.harness import access
from tests.support import wait_for

SCRIPT = """
    import socket
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    places = world.allgather([socket.gethostname(), INDEX, os.getuid()])
    print("start", START, "sum", world.allreduce(world.rank + 1))
    (RUN / "seen").write_text(json.dumps([MPI.get_vendor()[0], MPI.get_vendor()[1][0], places]))
    while world.allreduce(START) == 3:
        (RUN / f"looping.{TASK}").touch()
        time.sleep(0.1)
"""
SMALL = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": 1, "memory": "2Gi"}}


@pytest.mark.parametrize(
    ("requirements", "vendor", "evicted"),
    [
        pytest.param([], ["Open MPI", 4], 1, id="the image's Open MPI 4"),
        pytest.param(["openmpi", "mpi4py>=4.1"], ["Open MPI", 5], 0, id="Open MPI 5"),
        pytest.param(["mpich", "mpi4py>=4.1"], ["MPICH", 5], 2, id="MPICH"),
    ],
)
def test_all_reduce_over_three_pods_gives_the_sum_and_survives_an_eviction(deployment, requirements, vendor, evicted):
    deployment.configure(
        SCRIPT,
        strategy="mpi",
        image=access.TENSORFLOW_IMAGE if requirements else access.PYTHON_IMAGE,
        requirements=requirements,
        worker={"replicas": 3, "resources": SMALL},
        backoffLimit=0,
    )
    run = deployment.apply()
    wait_for(lambda: len(list(run.path.glob("looping.*"))) == 3 or run.record.get("status") == "failed", "the ranks")
    assert run.record["status"] == "running"
    deployment.evict(evicted)

    assert deployment.completes()
    assert (run.record["attempts"], run.record["failures"], run.record["warnings"]) == (2, 0, [])
    assert all(f"start {start} sum 6" in run.log(f"worker-{rank}") for start in (1, 2) for rank in range(3))
    name, major, places = json.loads(run.text("seen"))
    assert (name, major >= vendor[1], major == 4) == (vendor[0], True, not requirements)
    assert places == [[f"{deployment.id}-{rank}", rank, 1000] for rank in range(3)]
