"""The commands on what earlier releases have left in a cluster.

tests/fixtures/cluster-COMMIT has the objects and the run directories of a real cluster on which that commit ran,
without the pods and the launcher's source. Each run has failed once. Under 822ed6d, Pulumi's run `declared` was then
retried with --from-scratch, and `submitted` came from `tfeks submit`.
"""

import json
import shutil
import tarfile
from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.backends.kubernetes.support import kubeconfig
from tests.backends.support import server
from tests.support import REPOSITORY, merged
from tfeks.backends.kubernetes import transfer
from tfeks.backends.kubernetes.api import Api
from tfeks.client import Client
from tfeks.errors import Failure

FIXTURES = REPOSITORY / "tests/fixtures"
FIRST, DECLARED, SUBMITTED = "first-5252c8bc", "declared-4396b70f", "submitted-40c7b40e"
UPDATED, NOT_UPDATED = "cluster-5d94d3f/objects-after-up.json", "cluster-822ed6d/objects.json"
EACH_RUN = pytest.mark.parametrize(
    ("objects", "run"), [(UPDATED, FIRST), (NOT_UPDATED, DECLARED), (NOT_UPDATED, SUBMITTED)]
)


class Objects(dict):
    """Stands in for the API server, by paths such as `jobs/NAME`. Of the controllers it has a Job's deadline alone."""

    def request(self, method, path, body=None, labelSelector="", **_):
        if path.endswith("selfsubjectreviews"):
            return {"status": {"userInfo": {"username": "admin"}}}
        if method == "POST":
            made = {"uid": str(uuid4()), "resourceVersion": "1", "creationTimestamp": "2100-01-01T00:00:00Z"}
            path = f"{path}/{body['metadata']['name']}"
            self[path] = merged(body, {"metadata": made, "status": {}})
        elif method == "PATCH":
            self[path] = _without_nulls(merged(self[path], body))
            if body.get("spec", {}).get("activeDeadlineSeconds") == 1:
                self[path]["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
        elif method == "DELETE":
            uid = self.pop(path)["metadata"]["uid"]
            for owned in [key for key, each in self.items() if uid in str(each["metadata"].get("ownerReferences"))]:
                del self[owned]
        elif "/" not in path:
            found = [each for key, each in self.items() if key.startswith(f"{path}/")]
            return {"items": [each for each in found if _matches(each["metadata"].get("labels", {}), labelSelector)]}
        return json.loads(json.dumps(self.get(path)))

    def launch(self, run):
        (text,) = (each["data"]["launch.json"] for key, each in self.items() if f"/{run}-launch-" in key)
        return json.loads(text)


def _without_nulls(value):
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(each) for key, each in value.items() if each is not None}


def _matches(labels, selector):
    terms = [term.partition("=") for term in selector.split(",") if term]
    return all(
        labels.get(key[:-1]) != value if key.endswith("!") else key in labels and value in ("", labels[key])
        for key, _, value in terms
    )


@pytest.fixture
def load(laptop, data, monkeypatch):
    """Makes a fixture the laptop's cluster, and returns its objects."""

    def load(name):
        items = json.loads((FIXTURES / name).read_text())
        objects = Objects({f"{each['kind'].lower()}s/{each['metadata']['name']}": each for each in items})
        shutil.copytree((FIXTURES / name).with_name("runs"), data / "runs")
        monkeypatch.setattr(Api, "_request", objects.request)
        monkeypatch.setattr(transfer, "connect", connect)
        monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
        laptop.existing(kubeconfig(1), **{"tfeks:storage": {}})
        return objects

    @contextmanager
    def connect(*_):
        with server(data) as (_, wire):
            yield wire

    return load


def test_a_stack_that_the_first_release_last_updated_is_told_to_run_pulumi_up(laptop, load):
    load("cluster-5d94d3f/objects.json")
    on_existing = laptop.refusal("status")
    assert (
        "an earlier tfeks deployed it: the namespace team has no ConfigMap tfeks-platform. Run `pulumi" in on_existing
    )
    laptop.configure({})
    laptop.deploy(json.loads((FIXTURES / "cluster-5d94d3f/eks-outputs.json").read_text()))
    assert "an earlier tfeks deployed it: it has no output `connection`. Run `pulumi up`." in laptop.refusal("status")


@EACH_RUN
def test_an_old_run_is_shown_fetched_and_removed(load, data, objects, run):
    cluster = load(objects)
    with Client() as client:
        (status,) = client.status(run).runs
        assert (status.state, status.attempts, client.wait(run)) == ("failed", 1, [status])
        assert "exited with status 1" in status.reason
        assert "".join(client.logs(run)) == "tfeks: attempt 1\nstart 1\n"
        (folder,) = client.fetch(run)
        assert (folder / "logs/worker-0.log").read_text() == "tfeks: attempt 1\nstart 1\n"
        client.rm(run)
        assert run not in [each.id for each in client.status().runs]
    assert not (data / "runs" / run).exists() and f"jobs/{run}" not in cluster


def test_a_job_of_the_first_release_is_retried_with_its_own_pods_and_can_be_stopped(load, data):
    cluster = load(UPDATED)
    old = cluster[f"jobs/{FIRST}"]["spec"]["template"]["spec"]
    with Client() as client:
        client.retry(FIRST)
        assert cluster[f"jobs/{FIRST}"]["spec"]["template"]["spec"] == old
        assert client.status(FIRST).runs[0].state == "waiting"
        assert client.stop(FIRST).outcome() == f"{FIRST} was stopped: admin ran `tfeks stop`."
    with tarfile.open(data / "runs" / FIRST / "source.tar.gz") as code:  # that release left its code in ConfigMaps only
        assert code.getnames() == ["train.py"]


def test_without_its_job_a_run_of_the_first_release_is_to_be_submitted_again(load):
    del load(UPDATED)[f"jobs/{FIRST}"]
    with Client() as client, pytest.raises(Failure, match=r"lacks its code or its settings\. Start it as you did"):
        client.retry(FIRST)


def test_a_job_that_once_started_from_scratch_resumes_when_it_is_retried(load):
    cluster = load(NOT_UPDATED)
    assert "TFEKS_FROM_SCRATCH" in str(cluster[f"jobs/{DECLARED}"]["spec"])
    with Client() as client:
        client.retry(DECLARED)
    assert "TFEKS_FROM_SCRATCH" not in str(cluster[f"jobs/{DECLARED}"]["spec"])


def test_a_retry_does_not_take_the_old_default_success_policy_for_the_users_choice(load):
    cluster = load(NOT_UPDATED)
    before = cluster.launch(SUBMITTED)
    with Client() as client:
        client.retry(SUBMITTED)
    after = cluster.launch(SUBMITTED)
    assert (before["success_policy"], after["success_policy"]) == ("Lead", None)
    assert after["settings"] == before["settings"]
