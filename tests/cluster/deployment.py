"""One stack on the test cluster, submitted by the real engine or by `tfeks render | kubectl apply`."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

from tests.cluster.harness import access
from tests.engine.project import Project
from tests.support import TFEKS, RunDirectory, merged, wait_for, write_script
from tests.tools import ToolError


class Deployment:
    def __init__(self, directory, namespace):
        self.namespace = namespace
        self.project = Project(directory)
        self.source = directory / "src"
        self.volume = None
        self.config = {
            "tfeks:cluster": {"existing": {"context": access.CONTEXT}, "namespace": namespace},
            "tfeks:storage": {"storageClass": namespace},
            "tfeks:training": {"image": access.PYTHON_IMAGE, "worker": {"gpus": 0}},
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # pytest shows this only for a test that failed.
        with suppress(ToolError):
            print(self.kubectl("get", "jobs,pods", "--output=wide"), self.kubectl("get", "events"))
        for path in self.volume.glob("runs/*") if self.volume else ():
            for file in (path / "run.json", *path.glob("logs/*")):
                print(f"--- {file}\n{RunDirectory(path).text(file)[-3000:]}")
        access.kubectl("delete", "namespace", self.namespace, "--wait=false", "--ignore-not-found")

    def configure(self, script=None, sections=None, **training):
        """Adds to the configuration so far."""
        if script is not None:
            write_script(self.source, script)
        if self.source.exists():
            training = {"source": "src"} | training
        changes = {f"tfeks:{name}": section for name, section in {**(sections or {}), "training": training}.items()}
        self.config = merged(self.config, changes)
        self.project.configure(self.config)
        mode = self.config["tfeks:storage"].get("accessMode", "ReadWriteMany")
        self.volume = self.volume or access.make_volume(self.namespace, mode)

    def tfeks(self, *arguments):
        where = {"cwd": self.project.directory, "env": self.project.env}
        return subprocess.run([*TFEKS, *arguments], **where, capture_output=True, encoding="utf-8")

    def up(self):
        self.project.up()
        return self._run()

    def apply(self):
        rendered = self.tfeks("render")
        assert rendered.returncode == 0, rendered.stderr
        access.kubectl("apply", "--filename=-", stdin=rendered.stdout)
        return self._run()

    def _run(self):
        self.id = json.loads(self.tfeks("validate", "--json").stdout)["runs"][0]
        return RunDirectory(self.volume / "runs" / self.id)

    def kubectl(self, *arguments, stdin=""):
        return access.kubectl("--namespace", self.namespace, *arguments, stdin=stdin)

    def get(self, *arguments):
        return access.get("--namespace", self.namespace, *arguments)

    def job(self):
        return self.get("job", self.id)

    def pods(self):
        return self.get("pods", f"--selector=tfeks.io/run={self.id}")["items"]

    def live_pods(self):
        return [pod for pod in self.pods() if pod["status"]["phase"] in ("Pending", "Running")]

    def pod(self, index):
        (name,) = (pod["metadata"]["name"] for pod in self.live_pods() if pod["spec"]["hostname"].endswith(f"-{index}"))
        return name

    def outcome(self):
        """Waits for the Job's end, and returns its last condition's type and reason."""
        ending = "{.status.conditions[-1].status}"  # a queued Job's first is Suspended
        self.kubectl("wait", f"job/{self.id}", f"--for=jsonpath={ending}=True", "--timeout=8m")

        def ended():
            conditions = self.job()["status"]["conditions"]
            return next(((c["type"], c["reason"]) for c in conditions if c["type"] in ("Complete", "Failed")), None)

        return wait_for(ended, "the Job to end")

    def completes(self):
        return self.outcome()[0] == "Complete" and not self.live_pods()

    def termination_messages(self):
        statuses = [status for pod in self.pods() for status in pod["status"].get("containerStatuses", [])]
        ends = [status[key].get("terminated", {}) for status in statuses for key in ("state", "lastState")]
        return "\n".join(filter(None, (end.get("message") for end in ends)))

    @contextmanager
    def watching_messages(self):
        """Yields a list that afterwards holds the termination messages of each version of each pod."""
        messages = []
        template = "{.status.containerStatuses[*]['state','lastState'].terminated.message}<end>"
        command = ["kubectl", f"--kubeconfig={access.kubeconfig()}", "get", "pods", "--namespace", self.namespace]
        watch = subprocess.Popen([*command, "--watch", f"--output=jsonpath={template}"], stdout=subprocess.PIPE)
        try:
            yield messages
        finally:
            watch.terminate()
            messages += watch.communicate()[0].decode().split("<end>")

    def evict(self, index):
        name = self.pod(index)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{self.namespace}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))

    def processes(self, index, container):
        """Waits, because a pod's status names a container only some time after it has started."""
        return wait_for(lambda: access.container_pids(self.namespace, self.pod(index), container))

    def signal(self, index, container, number):
        """Signals the newest script in a container."""
        os.kill([pid for pid, command in self.processes(index, container) if "train.py" in command][-1], number)
