"""A throw-away Pulumi project that the real engine runs with the real Kubernetes provider and AWS stand-ins."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.engine import journal, kueue_chart
from tests.engine.control_plane import ControlPlane
from tests.tools import CACHE, pulumi_path

REPOSITORY = Path(__file__).parents[2]
STANDINS = Path(__file__).parent / "standins" / "bin"
STACK = "dev"
# Whatever could lead to the real accounts, backends and clusters of whoever runs the tests.
FOREIGN_VARIABLES = ("AWS_", "PULUMI_", "KUBECONFIG")


def standing_in_for_eks(kubeconfig: Path) -> dict[str, str]:
    """The variables that make the stand-ins, and the `aws` command among them, lead to this cluster."""
    document = json.loads(kubeconfig.read_text())
    cluster = document["clusters"][0]["cluster"]
    return {
        "STANDIN_ENDPOINT": cluster["server"],
        "STANDIN_CERTIFICATE": cluster["certificate-authority-data"],
        "STANDIN_TOKEN": document["users"][0]["user"]["token"],
    }


class Project:
    """This repository's program in `directory`, or else `program`, the text of another `__main__.py`.

    `cluster` answers for the EKS cluster that the stand-ins make.
    """

    def __init__(self, directory: Path, program: str | None = None, cluster: ControlPlane | None = None) -> None:
        self.cluster = cluster
        self._journal: list[dict] = []
        self.directory = Path(directory)
        self.stack_file = self.directory / f"Pulumi.{STACK}.yaml"
        self._private = self.directory / ".engine"
        (self._private / "backend").mkdir(parents=True)
        self.env = self._environment() | (standing_in_for_eks(cluster.kubeconfig) if cluster else {})
        if program is None:
            for name in ("Pulumi.yaml", "__main__.py"):
                shutil.copy(REPOSITORY / name, self.directory)
        else:
            runtime = {"name": "python", "options": {"virtualenv": ".venv"}}
            (self.directory / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "tfeks", "runtime": runtime}))
            (self.directory / "__main__.py").write_text(program)
        kueue_chart.stand_in(self.directory)
        self._make_virtualenv()
        self.pulumi("stack", "init", STACK)

    def _environment(self) -> dict[str, str]:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(FOREIGN_VARIABLES)}
        absent = str(self._private / "absent")
        return inherited | {
            "PATH": os.pathsep.join([str(STANDINS), pulumi_path(), os.environ["PATH"]]),
            "PYTHONPATH": str(REPOSITORY),
            # Without bytecode, every command compiles the provider SDKs again.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
            "KUBECONFIG": os.environ["KUBECONFIG"] if "TFEKS_TEST_CLUSTER" in os.environ else absent,
            "PULUMI_HOME": str(self._private / "home"),
            "PULUMI_BACKEND_URL": (self._private / "backend").as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DEBUG_COMMANDS": "true",  # for --event-log
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_CONFIG_FILE": absent,
            "AWS_SHARED_CREDENTIALS_FILE": absent,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "STANDIN_PYTHON": sys.executable,
            "STANDIN_PYTHONPATH": str(REPOSITORY),
            "STANDIN_JOURNAL": str(self._private / "journal.jsonl"),
        }

    def _make_virtualenv(self) -> None:
        """A `.venv` that leads to the running interpreter, but lists no package."""
        python = self.directory / ".venv/bin/python"
        python.parent.mkdir(parents=True)
        (self.directory / ".venv/pyvenv.cfg").touch()
        # Each command would spend seconds in `pip list`, to find plugins that are on PATH here.
        python.write_text(
            '#!/bin/sh\ncase "$*" in "-m pip list"*) echo "[]" ;; *) exec "$STANDIN_PYTHON" "$@" ;; esac\n'
        )
        python.chmod(0o755)

    def configure(self, config: dict) -> None:
        """Replace the stack's configuration. Keys are written in full, as in `tfeks:training`."""
        document = yaml.safe_load(self.stack_file.read_text()) | {"config": config}
        self.stack_file.write_text(yaml.safe_dump(document, sort_keys=False))

    def configure_eks(self, cluster: dict | None = None, **storage: str) -> None:
        self.configure({"aws:region": "us-west-2", "tfeks:cluster": cluster or {}, "tfeks:storage": storage})

    def pulumi(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = ["pulumi", "--non-interactive", "--color=never", *arguments]
        events = self._private / "events.jsonl"
        if arguments[0] in ("up", "destroy"):
            command.append(f"--event-log={events}")
        done = subprocess.run(
            command,
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if events.exists():
            self._journal += journal.read(events, after=self._journal[-1]["finished"] if self._journal else 0)
            events.unlink()
        if check and done.returncode:
            raise AssertionError(f"pulumi {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done

    def up(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.pulumi("up", "--yes", "--skip-preview", *arguments, check=check)

    def update(self) -> list[dict]:
        """Runs `up`, and returns its part of the journal."""
        done = len(self._journal)
        self.up()
        return self._journal[done:]

    def refresh(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.pulumi("refresh", "--yes", "--skip-preview", *arguments, check=check)

    def destroy(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.pulumi("destroy", "--yes", "--skip-preview", *arguments, check=check)

    def preview(self, *arguments: str) -> dict:
        return json.loads(self.pulumi("preview", "--json", *arguments).stdout)

    def changes(self) -> list[tuple[str, str, str]]:
        """What a preview would do, as (operation, type, name); empty if nothing."""
        steps = [(step["op"], *step["urn"].split("::", 3)[2:]) for step in self.preview()["steps"]]
        return [(op, types.split("$")[-1], name) for op, types, name in steps if op not in ("same", "read")]

    def outputs(self) -> dict:
        """The stack's outputs, with secrets in the clear."""
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout)

    def state(self) -> list[dict]:
        """The resources in the stack's state, with secrets still encrypted."""
        return json.loads(self.pulumi("stack", "export").stdout)["deployment"].get("resources", [])

    def journal(self) -> list[dict]:
        """Every create, update and delete that a provider carried out, in the order they finished."""
        return list(self._journal)
