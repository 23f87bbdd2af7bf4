"""How the commands read a passphrase-protected stack, through the real `pulumi`."""

import json
import socket
import subprocess

import pytest

from tests.engine.project import Project
from tests.support import TFEKS

PROGRAM = """
import pulumi
kubeconfig = {kubeconfig!r}
pulumi.export("kubeconfig", pulumi.Output.secret(kubeconfig))
pulumi.export("connection", {{"kubeconfig": kubeconfig}})
"""


@pytest.fixture
def port():
    """Refuses connections. A command that names it has read the kubeconfig."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def deploy(folder, port):
    """Returns where to run a command that has no passphrase."""
    kubeconfig = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
    }
    project = Project(folder, PROGRAM.format(kubeconfig=json.dumps(kubeconfig)))
    project.up()
    environment = {name: value for name, value in project.env.items() if name != "PULUMI_CONFIG_PASSPHRASE"}
    return {"cwd": folder, "env": environment | {"NO_PROXY": "127.0.0.1"}}


def error_of_logs(where):
    done = subprocess.run([*TFEKS, "logs", "-f"], **where, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def test_the_connection_output_needs_no_passphrase(tmp_path, port):
    assert f"cluster at http://127.0.0.1:{port}" in error_of_logs(deploy(tmp_path, port))
