"""The README's commands for AWS, typed on a terminal one by one. AWS is a stand-in, and the test cluster is EKS."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.cluster import terminal
from tests.cluster.harness import access
from tests.cluster.harness.like_eks import like_eks
from tests.engine.project import REPOSITORY, Project, standing_in_for_eks

# The stack has the same cluster-wide objects as those tests.
pytestmark = pytest.mark.xdist_group("eks-objects")
PASSPHRASE = "correct horse"
FOR_PULUMI = {"Enter your passphrase": PASSPHRASE, "Re-enter your passphrase": PASSPHRASE, r"details\s": "yes"}


def readme_commands() -> list[str]:
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    block = next(each for each in blocks if "pulumi stack init" in each)
    commands = [each.strip() for line in block.splitlines() for each in line.partition(" #")[0].split("&&")]
    return [each for each in commands if each.startswith(("pulumi ", "tfeks "))]  # the others install tfeks


def new_shell(project: Project, home: Path) -> dict[str, str]:
    """Has no backend and no passphrase, and nothing that tells Pulumi that no person is there."""
    unknown = ("PULUMI_HOME", "PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE")
    wanted = ("PYTHON", "PULUMI_", "AWS_", "STANDIN_", "NO_GCE_CHECK")
    return {name: value for name, value in project.env.items() if name.startswith(wanted) and name not in unknown} | {
        **standing_in_for_eks(access.kubeconfig()),
        "PATH": f"{project.env['PATH']}:{Path(sys.executable).parent}",
        "HOME": str(home),
        "TERM": "xterm",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    }


def at_home(command: str, home: Path) -> str:
    """Pulumi finds the home folder in /etc/passwd, and must not touch the real one's login and stacks."""
    (home / "passwd").write_text(f"root:x:0:0::{home}:/bin/sh\n")
    script = f"mount --bind {shlex.quote(str(home))}/passwd /etc/passwd && {command}"
    return shlex.join(["unshare", "--mount", "sh", "-c", script])


def test_the_readme_leads_from_stack_init_to_a_model_and_to_destroy(tmp_path):
    project = Project(tmp_path / "checkout")
    shutil.copy(REPOSITORY / "Pulumi.dev.yaml", project.stack_file)
    # The one edit: there is no GPU here.
    project.stack_file.write_text(project.stack_file.read_text().replace("gpus: 1", "gpus: 0"))
    shell, shown = new_shell(project, tmp_path), {}
    with like_eks() as file_system:
        for command in readme_commands():
            program, verb, *_ = shlex.split(command)
            # tfeks gets an empty passphrase, which is wrong, if it asks for one.
            answers = FOR_PULUMI if program == "pulumi" else {r"(?i)passphrase[^\n]*: ?$": ""}
            status, shown[verb] = terminal.run(at_home(command, tmp_path), answers, project.directory, shell)
            print(f"$ {command}\n{shown[verb][-3000:]}")
            assert status == (verb == "doctor"), command

    assert (tmp_path / ".pulumi/stacks/tfeks/dev.json").exists()
    # `doctor` passes the checks of this machine, and then finds that nothing answers for AWS.
    verdicts = re.findall(r"^(ok|warning|failed|could not check) +([^:]+):", shown["doctor"], re.MULTILINE)
    assert {("ok", "pulumi"), ("ok", "aws"), ("could not check", "credentials")} <= set(verdicts)
    assert "failed" not in dict(verdicts)
    last_output = shown["up"].rpartition("Resources:")[0].strip().splitlines()[-1]
    assert re.search(r'what_next *: "tfeks logs -f --stack dev"', last_output)
    assert "succeeded" in shown["logs"]
    (fetched,) = project.directory.glob("**/model/saved_model.pb")
    (kept,) = file_system.glob("runs/digits-*/model/saved_model.pb")
    assert fetched.read_bytes() == kept.read_bytes()
    assert not access.kubectl("get", "namespace", "training", "--ignore-not-found")
