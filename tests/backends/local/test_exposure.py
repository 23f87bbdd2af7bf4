"""No other host can reach what `tfeks run` starts. The other host is a network namespace, so this needs root."""

import subprocess
import sys
import uuid

import psutil
import pytest

from tests import environments
from tests.support import TFEKS, wait_for, write_paced_example
from tests.tools import call

pytestmark = [pytest.mark.slow, pytest.mark.root]
ADDRESS = "10.201.0.1"
REACHED = f"""
import socket, sys
for port in sys.argv[1:]:
    with socket.socket() as client:
        client.settimeout(0.5)
        client.connect_ex(({ADDRESS!r}, int(port))) or print(port)
"""
# As where Linux allows no seccomp listener, and as on macOS.
WITHOUT_SECCOMP = "from tfeks.backends.local import loopback; loopback._SYSCALLS.clear(); import tfeks.cli.__main__"


@pytest.fixture
def hosts():
    """The commands that enter a laptop, and a neighbour on its network."""
    laptop, neighbour = names = [f"tfeks-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    try:
        for name in names:
            call("ip", "netns", "add", name)
        call("ip", "-n", laptop, "link", "add", "wifi", "type", "veth", "peer", "wifi", "netns", neighbour)
        for name, address in zip(names, (ADDRESS, "10.201.0.2"), strict=True):
            call("ip", "-n", name, "address", "add", f"{address}/24", "dev", "wifi")
            for device in ("wifi", "lo"):
                call("ip", "-n", name, "link", "set", device, "up")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def reached(host, ports):
    return set(map(int, call(*host, sys.executable, "-c", REACHED, *ports).split()))


def listening(host):
    return {int(row.split()[3].rpartition(":")[2]) for row in call(*host, "ss", "-Hltn").splitlines()}


@pytest.mark.parametrize("tfeks", [TFEKS, [sys.executable, "-c", WITHOUT_SECCOMP]], ids=["seccomp", "fallback"])
def test_tensorflows_servers_answer_only_this_machine(local, hosts, tfeks):
    write_paced_example(local.source)
    local.configure()
    (laptop, neighbour), run = hosts, local.run_directory()
    command = [*laptop, *tfeks, "run", "--python", environments.python("default")]
    control = [*laptop, sys.executable, "-m", "http.server", "8123", "--directory", local.source]
    with subprocess.Popen(command, cwd=local.directory, env=local.env) as process, subprocess.Popen(control) as other:
        try:
            wait_for(lambda: run.step or process.poll() is not None, "training")
            ports = listening(laptop)
            assert (len(ports) >= 5, reached(neighbour, ports)) == (True, {8123})
        finally:
            other.terminate()
            run.finish_soon()
    assert process.returncode == 0


def test_a_server_of_any_program_is_closed_to_others_from_its_first_moment(local, hosts):
    script = f"""
        import socket
        servers = [socket.create_server((host, port)) for host, port in (("", 8001), ({ADDRESS!r}, 8002))]
        os.kill(os.getpid(), signal.SIGSTOP)
    """
    laptop = hosts[0]
    local.configure(script, strategy="independent", worker={"replicas": 1}, command="python -I -S train.py")
    with subprocess.Popen([*laptop, *TFEKS, "run", "--python", sys.executable], cwd=local.directory, env=local.env):
        run = local.run_directory()
        run.wait_for_start("worker-0")
        script = psutil.Process(run.starts("worker-0")[0])
        wait_for(lambda: script.status() == psutil.STATUS_STOPPED)
        try:
            assert [reached(host, [8001, 8002]) for host in hosts] == [{8001, 8002}, set()]
        finally:
            script.resume()
