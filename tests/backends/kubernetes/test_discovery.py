"""Finding the cluster, and what is said when that fails. The API server here is a table on loopback."""

import json
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.backends.kubernetes.support import kubeconfig
from tests.support import REPOSITORY
from tfeks import client
from tfeks.config import parse
from tfeks.errors import Failure
from tfeks.manifests import team
from tfeks.manifests.common import RUN_LABEL

COMMANDS = [["status"], ["logs", "-f"], ["wait"], ["upload", "Pulumi.yaml"], ["fetch"], ["tensorboard"]]
CLAIM = "/api/v1/namespaces/team/persistentvolumeclaims/results"
JOBS = "/apis/batch/v1/namespaces/team/jobs"
MAPS = "/api/v1/namespaces/team/configmaps"


def described(stack="tfeks/dev"):
    raw = {"cluster": {"existing": {"context": "test"}, "namespace": "team"}, "storage": {"claimName": "results"}}
    return {"items": [team.platform_info(parse(raw, REPOSITORY, stack=stack).run.platform)]}


DEPLOYED = {CLAIM: [{}], MAPS: [described()]}


@pytest.fixture
def cluster():
    """`answers` has the replies for each path, in turn; the last one stays. A number is an HTTP status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.tokens.append(self.headers["Authorization"])
            path, _, query = self.path.partition("?")
            replies = server.answers.get(path, [404]) if path != MAPS or "platform" in query else [404]
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.tokens = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def jobs(**conditions):
    return {
        "items": [
            {
                "metadata": {"uid": run, "labels": {RUN_LABEL: run}, "creationTimestamp": "2026-01-01T00:00:00Z"},
                "spec": {"parallelism": 1},
                "status": {"conditions": [{"type": kind, "status": "True"}] if kind else []},
            }
            for run, kind in conditions.items()
        ]
    }


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_an_unreachable_cluster_gets_one_line(laptop, command):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    laptop.existing(kubeconfig(port))
    assert f"cannot reach the cluster at http://127.0.0.1:{port}" in laptop.refusal(*command)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_stack_never_deployed_to_an_existing_cluster_gets_one_line(laptop, cluster, command):
    laptop.existing(kubeconfig(cluster.server_port))
    assert "the stack dev is not deployed" in laptop.refusal(*command)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "pulumi is not on PATH"),
        ("echo {}", "the stack dev is not deployed"),
        ("echo \"error: no stack named 'dev' found\" >&2; exit 255", "the stack dev is not deployed"),
        ("echo 'warning: old\nerror: you must\nlog in' >&2; exit 255", "stack dev: you must log in"),
    ],
)
def test_a_stack_without_outputs_gets_one_line(laptop, script, words):
    if script:
        laptop.pulumi(script)
    assert words in laptop.refusal("status")


def test_the_outputs_decide_the_cluster_namespace_and_claim(laptop, cluster):
    connection = {"kubeconfig": json.dumps(kubeconfig(cluster.server_port))}
    laptop.deploy({"connection": connection, "namespace": "team", "persistent_volume_claim": "results"})
    cluster.answers = {**DEPLOYED, JOBS: [jobs(a="Complete")]}
    assert laptop.tfeks("wait") == (0, "a succeeded.\n", "")


def test_a_program_that_exports_too_little_is_told_what_to_add(laptop):
    components = "tfeks:index:Platform", "tfeks:index:Training"
    laptop.deploy({"pinned": {"region": "us-west-2"}}, *components)
    said = laptop.refusal("status")
    assert "does not export `connection` or `namespace`" in said
    assert 'pulumi.export("connection", platform.connection)' in said
    laptop.deploy({"kubeconfig": {"ciphertext": "v1:x"}, "namespace": "team"}, *components)
    assert "does not export `connection`. " in laptop.refusal("status")


def test_a_program_on_its_own_cluster_is_told_to_name_that_in_the_stack_file(laptop):
    laptop.deploy({}, "tfeks:index:Training")
    assert "Set cluster.existing" in laptop.refusal("status")


def test_a_first_update_that_failed_is_to_be_repeated(laptop):
    laptop.deploy({}, "tfeks:index:Platform", "tfeks:index:Training")
    assert "is not deployed: it has no outputs. Run `pulumi up`." in laptop.refusal("status")


def test_another_stack_that_shares_the_claim_is_not_taken_for_this_one(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port))
    cluster.answers = {**DEPLOYED, MAPS: [described("other/dev")], JOBS: [jobs(a="Complete")]}
    assert "only of other/dev" in laptop.refusal("wait")


def test_code_and_settings_edited_since_up_do_not_get_in_the_way(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port), **{"tfeks:training": {"source": "gone", "wroker": {}}})
    cluster.answers = {**DEPLOYED, JOBS: [jobs(a="Complete")]}
    assert laptop.tfeks("wait")[0] == 0


def test_a_mistake_in_the_cluster_settings_is_refused_rather_than_guessed_around(laptop):
    laptop.configure({"tfeks:cluster": {"exsting": {"context": "test"}}})
    assert "Did you mean existing?" in laptop.refusal("status", status=2)


def test_a_bad_kubeconfig_is_named_but_not_quoted(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port), context="absent")
    assert "context absent" in laptop.refusal("status", status=2)
    laptop.existing("users: [{token: hunter2")
    assert "hunter2" not in laptop.refusal("status", status=2)


def test_a_failing_credential_command_is_the_message(laptop, cluster):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh"}
    plugin["args"] = ["-c", "echo Token has expired >&2; exit 1"]
    laptop.existing(kubeconfig(cluster.server_port, {"exec": plugin}))
    assert "Token has expired" in laptop.refusal("status")


@pytest.mark.parametrize(("expiry", "renewed"), [("2000-01-01T00:00:00Z", True), ("2999-01-01T00:00:00Z", False)])
def test_a_token_is_renewed_when_it_has_expired(laptop, cluster, expiry, renewed):
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s", "expirationTimestamp": expiry}}
    plugin = {"apiVersion": version, "command": "/bin/sh", "args": ["-c", f"printf '{json.dumps(answer)}' $$"]}
    laptop.existing(kubeconfig(cluster.server_port, {"exec": plugin}))
    cluster.answers = {**DEPLOYED, JOBS: [jobs(a="Complete")]}
    assert laptop.tfeks("wait")[0] == 0
    assert cluster.tokens[0].startswith("Bearer ")
    assert (cluster.tokens[0] != cluster.tokens[-1]) == renewed


@pytest.mark.parametrize(
    ("command", "words"), [("aws", "`aws` is not on PATH. Install it."), ("/bin/false", "its command failed. Log in")]
)
def test_on_a_terminal_a_missing_or_failing_credential_command_gets_one_line(laptop, monkeypatch, command, words):
    laptop.existing(kubeconfig(1, {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command}}))
    with open(os.devnull, "r+") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "isatty", lambda: True)
        patch.setattr(sys, "stdin", terminal)
        patch.setattr(sys, "stderr", terminal)
        with pytest.raises(Failure, match=words):
            client.Client()


def test_refused_credentials_get_one_line(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port))
    cluster.answers = {CLAIM: [401]}
    assert "does not accept your credentials" in laptop.refusal("status")


def test_wait_sits_out_an_outage_and_ends_with_the_last_trial(laptop, cluster, monkeypatch):
    monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
    laptop.existing(kubeconfig(cluster.server_port))
    course = [jobs(a=None, b=None), 503, 503, jobs(a="Complete", b=None), jobs(a="Complete", b="Complete")]
    cluster.answers = {**DEPLOYED, JOBS: course}
    code, out, err = laptop.tfeks("wait")
    assert (code, out, err.count("Still trying")) == (0, "a succeeded.\nb succeeded.\n", 1)


def test_wait_shows_the_warnings_of_a_success_without_starting_a_pod(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port))
    end = {"terminated": {"exitCode": 0, "message": "succeeded\nno checkpoint was written\n"}}
    labels = {RUN_LABEL: "a", "batch.kubernetes.io/controller-uid": "a"}
    metadata = {"name": "a-0", "creationTimestamp": "", "labels": labels}
    pod = {
        "metadata": metadata,
        "status": {"phase": "Succeeded", "containerStatuses": [{"name": "worker", "state": end}] * 2},
    }
    cluster.answers = {**DEPLOYED, JOBS: [jobs(a="Complete")], "/api/v1/namespaces/team/pods": [{"items": [pod]}]}
    assert laptop.tfeks("wait") == (0, "a succeeded.\na: warning: no checkpoint was written.\n", "")


def test_wait_gives_up_at_its_timeout(laptop, cluster):
    laptop.existing(kubeconfig(cluster.server_port))
    cluster.answers = {**DEPLOYED, JOBS: [jobs(a="Complete", b=None)]}
    code, out, err = laptop.tfeks("wait", "--timeout", "0")
    assert (code, out) == (1, "a succeeded.\n")
    assert "b did not end" in err
