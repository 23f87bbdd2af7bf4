"""The life of one stack. Each step returns a remark for the report, or raises."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.aws import leftovers
from tests.aws.shell import Shell, StepFailed
from tests.support import REPOSITORY, write_files
from tfeks.doctor.account import Account

NUMBER = 7
CONFIG = {
    "tfeks:cluster": {"gpuNodes": {"maxSize": 2}},
    "tfeks:storage": {"onDestroy": "delete"},
    "tfeks:training": {
        "enabled": False,
        "name": "probe",
        "source": "src",
        "strategy": "all-reduce",
        "data": ["probe"],
        "worker": {"replicas": 2, "gpus": 1},
        "timeouts": {"total": "1h"},
    },
}


class Stack:
    def __init__(self, shell: Shell, name: str, region: str, settings: Sequence[str]) -> None:
        """Makes nothing in AWS. `settings` are as `pulumi config set --path` takes them."""
        self._shell, self._run, folder = shell, "", shell.folder
        for each in ("Pulumi.yaml", "__main__.py"):
            shutil.copy(REPOSITORY / each, folder)
        shutil.copytree(Path(__file__).with_name("src"), folder / "src", dirs_exist_ok=True)
        config = json.dumps({"config": {"aws:region": region, **CONFIG}})
        write_files(folder, {"probe/number.txt": str(NUMBER), f"Pulumi.{name}.yaml": config, "state/.keep": ""})
        shell.pulumi("stack", "init", name)
        for setting in settings:
            shell.pulumi("config", "set", "--path", *setting.split("=", 1))
        self.cost = json.loads(shell.tfeks("cost", "--json", "--set=enabled=true"))
        self.account = Account.of_stack(folder, name, region)

    @property
    def steps(self) -> dict[str, tuple[Callable[[], str], int]]:
        """Each with its limit in minutes."""
        return {
            "check the account": (self._doctor, 5),
            "deploy": (self._up, 45),
            "upload": (self._upload, 10),
            "train on two workers": (self._train, 30),
            "lose a node": (self._lose_a_node, 30),
            "park": (self._park, 45),
            "unpark": (self._unpark, 45),
            "fetch": (self._fetch, 10),
        }

    def _doctor(self) -> str:
        checks = json.loads(self._shell.tfeks("doctor", "--json", check=False))["checks"]
        if failed := [
            f"{each['check']}: {each['message']} {each['fix']}" for each in checks if each["status"] == "failed"
        ]:
            raise StepFailed("\n".join(failed))
        return f"{sum(each['status'] == 'ok' for each in checks)} of {len(checks)} checks are ok"

    def _up(self) -> str:
        self._shell.pulumi("up", "--yes")
        return f"{self.resources()} resources"

    def _upload(self) -> str:
        return self._shell.tfeks("upload", "probe").strip()

    def _status(self) -> dict:
        return json.loads(self._shell.tfeks("status", self._run, "--json"))["runs"][0]

    def _train(self) -> str:
        self._run = self._shell.tfeks("submit").strip()
        while (status := self._status())["metrics"].get("step", 0) < 3:
            if status["state"] not in ("waiting", "running"):
                raise StepFailed(f"{status['state']}: {status['reason']}\n{status['last_output']}")
            self._shell.pause(f"the third step: {status['waiting']}")
        return f"at step {status['metrics']['step']}"

    def _lose_a_node(self) -> str:
        if len(nodes := leftovers.gpu_nodes(self.account)) != 2:
            raise StepFailed(f"the stack has {len(nodes)} GPU nodes, not 2")
        self.account.ec2.terminate_instances(InstanceIds=nodes[:1])
        self._shell.tfeks("wait", self._run)
        return "the run succeeded"

    def _park(self) -> str:
        self._shell.pulumi("config", "set", "--path", "tfeks:cluster.parked", "true")
        remark = self._up()
        while billing := list(leftovers.billing_by_the_hour(self.account)):
            self._shell.pause(f"these to go: {', '.join(billing)}")
        return remark

    def _unpark(self) -> str:
        self._shell.pulumi("config", "set", "--path", "tfeks:cluster.parked", "false")
        return self._up()

    def _fetch(self) -> str:
        self._shell.tfeks("fetch", self._run)
        folder = self._shell.folder / "results" / self._run
        record = json.loads((folder / "run.json").read_text())
        workers = [json.loads((folder / f"worker-{index}.json").read_text()) for index in range(2)]
        devices = [device.split(":")[-2] for each in workers for device in each["devices"]]
        lead, is_efs = workers[0], workers[0]["volume"].startswith("nfs")
        promises = {
            "both workers' numbers were added in every step": lead["total"] == 3 * NUMBER * lead["steps"],
            "the run resumed from its checkpoint": lead["resumed_at"] >= 3,
            "each worker used its GPU": devices == ["GPU"] * 2 or not record["keys"]["worker"]["gpus"],
            "the data was read from the node's disk": not lead["copy"].startswith("nfs"),
            "the traffic on EFS was counted": record["read_gb"] > 0 or not is_efs,
        }
        if broken := [promise for promise, holds in promises.items() if not holds]:
            raise StepFailed(f"not true: {'; '.join(broken)}.\n{workers}")
        trained = f"{lead['steps']} steps on {' and '.join(devices)}, resumed at {lead['resumed_at']}"
        return f"{trained}, with {record['failures']} retries spent; /data is {lead['volume']}"

    def destroy(self) -> str:
        """A network interface that is slow to go can fail the first try."""
        self._shell.pulumi("cancel", "--yes", check=False)  # frees the lock of an update that was killed
        try:
            self._shell.pulumi("destroy", "--yes")
        except StepFailed:
            self._shell.pulumi("destroy", "--yes")
            return "at the second try"
        return ""

    def resources(self) -> int:
        return len(json.loads(self._shell.pulumi("stack", "export"))["deployment"].get("resources") or ())
