"""A teammate on the test cluster."""

import json
import subprocess

from tests.cluster.harness import access
from tests.support import TFEKS, RunDirectory


class Member:
    """Has a token and a copy of the project, but neither Pulumi nor its state."""

    def __init__(self, deployment, name):
        self.deployment, self.name = deployment, f"system:serviceaccount:default:{deployment.namespace}-{name}"
        account = self.name.rpartition(":")[2]
        access.kubectl("create", "serviceaccount", account)
        document = json.loads(access.kubeconfig().read_text())
        document["users"][0]["user"]["token"] = access.kubectl("create", "token", account).strip()
        document["contexts"][0]["context"]["namespace"] = deployment.namespace
        self.kubeconfig = deployment.project.directory / f"{name}.kubeconfig"
        self.kubeconfig.write_text(json.dumps(document))
        self.options = {"env": {"KUBECONFIG": str(self.kubeconfig), "PYTHONPATH": deployment.project.env["PYTHONPATH"]}}

    def tfeks(self, *arguments, status=0, cwd=None, stdin=""):
        where = cwd or self.deployment.project.directory
        done = subprocess.run(
            [*TFEKS, *arguments], cwd=where, input=stdin, capture_output=True, text=True, **self.options
        )
        assert done.returncode == status, done.stderr
        return done

    def submit(self, name, *settings):
        run_id = self.tfeks("submit", f"--set=name={name}", *(f"--set={each}" for each in settings)).stdout.strip()
        return RunDirectory(self.deployment.volume / "runs" / run_id)
