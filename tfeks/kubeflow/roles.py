"""The replica specs of a job, as the roles, commands and variables of a run."""

from dataclasses import dataclass, field
from typing import Any

from ..config import limits, pod_template, values
from ..config.run import ServerResources, WorkerResources
from ..strategies import STRATEGIES, TaskContext
from . import mpirun, references, template
from .container import ASK, ImportedContainer
from .manifest import Fields
from .secrets import Secrets

# For each kind: the key of its replica specs, its main container's name, its strategy, and its roles by their names.
_KINDS = {
    "TFJob": ("tfReplicaSpecs", "tensorflow", "all-reduce", ("worker", "chief", "master", "ps", "evaluator")),
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch", "pytorch", ("worker", "master")),
    "MPIJob": ("mpiReplicaSpecs", "", "mpi", ("worker", "launcher")),
}
_RESTART_POLICY = {"TFJob": "Never", "PyTorchJob": "OnFailure", "MPIJob": "OnFailure"}  # of a role that names none


@dataclass
class _Role:
    fields: Fields
    replicas: int
    container: ImportedContainer
    gpus: int
    command: list[str] = field(default_factory=list)


class Roles:
    def __init__(self, kind: str, spec: Fields, entrypoint: list[str] | None) -> None:
        key, main, self._strategy, names = _KINDS[kind]
        self._spec, self._specs, self._entrypoint, self._secrets = spec, spec.within(key), entrypoint, Secrets()
        lead = TaskContext("worker-0", {"worker-0": ("", 0)}, 0, {})
        self._set_by_tfeks = STRATEGIES[self._strategy].variables(lead).keys() - {"PET_NPROC_PER_NODE"}
        main, given = spec.text("mainContainer") or main, {name.lower(): name for name in self._specs.rest}
        for unknown in given.keys() - names:
            raise self._specs.error(f"is no role of a {kind}. Use one of: {', '.join(names)}.", given[unknown])
        found = {name: self._read(self._specs.within(given[name]), main) for name in names if name in given}
        self._roles = {name: role for name, role in found.items() if role}  # the workers first
        if "master" in self._roles and kind == "TFJob":
            self._roles["master"].fields.note("runs as the task `chief`. A script that looks for `master` must change.")
        if {"master", "chief"} <= self._roles.keys():
            raise self._specs.error("has both a Chief and a Master. Remove one.")
        self._lead = self._roles.get("chief") or self._roles.get("master")
        for name, role in self._roles.items():
            if name not in ("worker", "ps") and role.replicas > 1:
                raise role.fields.error("is more than 1, which Kubeflow refuses too. Use 1.", "replicas")
        if not self._roles.keys() - {"ps", "evaluator"}:
            raise self._specs.error("has no role that trains. Add a Worker.")
        self._first = next(iter(self._roles.values()))
        self.has_lead = bool(self._lead)
        policies = [(role, role.fields.text("restartPolicy")) for role in self._roles.values()]
        self.never_restarts = all((policy or _RESTART_POLICY[kind]) == "Never" for _, policy in policies)
        for role, policy in policies:
            if policy and not self.never_restarts:
                role.fields.note("left out: failures are retried backoffLimit times. Nothing to do.", "restartPolicy")

    def _read(self, role: Fields, main: str) -> _Role | None:
        replicas = role.take("replicas", values.integer(0, limits.WORKERS))
        if replicas == 0:
            role.drop_all("it has no replicas. Nothing to do.")
            return None
        containers = role.within("template").within("spec").each("containers")
        if not containers:
            raise role.error("is required. Add it.", "template", "spec", "containers")
        fields = next((each for each in containers if each.rest.get("name") == main), containers[0])
        container = ImportedContainer(fields, self._secrets, self._set_by_tfeks)
        if not container.image:
            raise fields.error("is required. Add it.", "image")
        return _Role(role, replicas or 1, container, container.gpus())

    def keys(self) -> dict[str, Any]:
        """None undoes what the stack's own run may set."""
        keys = self._mpi() if self._strategy == "mpi" else self._tasks()
        shared = self._shared_variables()
        commands = self._commands(shared)
        keys["command"] = commands.pop("")
        for name, key in (("worker", "worker"), ("ps", "parameterServer"), ("evaluator", "evaluator")):
            if keys.get(key):
                keys[key]["command"] = None if commands.get(name) == keys["command"] else commands.get(name)
        keys["worker"] |= {"gpus": self._first.gpus, **self._resources()}
        if "ps" in self._roles:
            keys["parameterServer"] |= _optional("resources", self._roles["ps"].container.resources(ServerResources()))
        for role in self._roles.values():
            if role.container.image != self._first.container.image:
                role.container.fields.note("left out: a run has one image. Check that it serves this role.", "image")
        keys |= _optional("env", {name: value for name, value in shared.items() if not references.names(value)})
        keys |= _optional("podTemplate", self._template())
        keys |= _optional("secretEnv", dict.fromkeys(self._secrets.values, ""))
        return {"strategy": keys.pop("strategy"), "image": self._first.container.image, "source": False} | keys

    def _tasks(self) -> dict[str, Any]:
        if self._entrypoint and not any(role.container.needs_entrypoint for role in self._roles.values()):
            raise self._specs.error("names every role's command, so --command would have no effect. Remove it.")
        for role in self._roles.values():
            role.command = role.container.command(self._entrypoint)
        workers = self._roles["worker"].replicas if "worker" in self._roles else 0
        keys: dict[str, Any] = {"strategy": self._strategy, "command": None, "worker": {}}
        if servers := self._roles.get("ps"):
            if not workers:
                raise servers.fields.error("needs a Worker, as each parameter server runs beside one. Add one.")
            if servers.replicas > workers:
                servers.fields.note(f"lowered to {workers}, as each runs beside a worker. Nothing to do.", "replicas")
            keys |= {"strategy": "parameter-server", "parameterServer": {"replicas": min(servers.replicas, workers)}}
        else:
            workers += bool(self._lead)
        keys["worker"]["replicas"] = workers
        if self._strategy == "pytorch":
            self._torchrun()
        elif workers == len(self._roles) == 1:
            keys["strategy"] = "independent"  # Kubeflow gives a lone task no TF_CONFIG either
        else:
            keys["chief"] = {"replicas": int(bool(self._lead))}
        return keys | ({"evaluator": {"replicas": 1}} if "evaluator" in self._roles else {})

    def _torchrun(self) -> None:
        elastic = self._spec.within("elasticPolicy")
        processes = self._spec.text("nprocPerNode") or elastic.text("nProcPerNode")
        for role in self._roles.values():
            if processes not in ("", "auto"):  # `auto` would count the node's CPUs
                role.container.env.setdefault("PET_NPROC_PER_NODE", processes)
            words = " ".join(role.command).replace("_", "-")
            if "--rdzv-backend" in words and "--rdzv-endpoint" not in words:  # Kubeflow's elasticPolicy sets one
                role.container.fields.note("has --rdzv-backend without an endpoint. Remove that option.", "command")
        self._spec.drop("elasticPolicy", "a run keeps its size, and restarts as a whole. Set worker.replicas.")

    def _mpi(self) -> dict[str, Any]:
        if not (launcher := self._roles.get("launcher")):
            raise self._specs.error("is required. Add it.", "Launcher")
        ranks = self._rank_command(launcher)
        if self._first is not launcher:
            for key in ("command", "args"):
                self._first.container.fields.drop(key, "workers need no sshd. Anything else it does goes in `setup`.")
            for name, value in launcher.container.env.items():
                if self._first.container.env.setdefault(name, value) != value:
                    launcher.container.fields.note(f"{name} is left out, as the workers have their own. Check env.")
            launcher.container.env, self._first.command = self._first.container.env, launcher.command
        also_works = self._spec.take("runLauncherAsWorker", values.boolean) and self._first is not launcher
        workers = self._first.replicas + bool(also_works)
        slots = self._spec.take("slotsPerWorker", values.integer(1, 4096)) or 1
        ranks, gpus = ranks or workers * slots, self._first.gpus
        if not gpus and ranks != workers:
            self._first.fields.note(f"became {ranks}: without GPUs a worker has one rank. Fit its size.", "replicas")
            workers = ranks
        elif gpus and ranks != workers * gpus:
            self._first.fields.note(
                f"runs {workers * gpus} ranks, one for each GPU, where the job had {ranks}. "
                "Set worker.replicas and worker.gpus to what the script expects."
            )
        return {"strategy": "mpi", "command": None, "worker": {"replicas": workers}}

    def _rank_command(self, launcher: _Role) -> int | None:
        """Sets the launcher's command to that of one rank, and returns the number of ranks that it asked for."""
        fields = launcher.container.fields
        if self._entrypoint:
            launcher.command = self._entrypoint
            for key in ("command", "args"):
                fields.drop(key, "--command replaces it. Put the variables that it set in env.")
            return None
        try:
            launcher.command, ranks, env, left_out = mpirun.parse(launcher.container.command(None))
        except ValueError as error:
            raise fields.error(f'{error} {ASK} "python train.py", naming that.', "command") from None
        for name, value in env.items():
            for role in self._roles.values():
                role.container.set_variable(name, value)
        if left_out:
            fields.note(f"left out {', '.join(left_out)}: tfeks gives mpirun its own. Nothing to do.", "command")
        return ranks

    def _shared_variables(self) -> dict[str, str]:
        """Those that all roles get in the same way. A secret is in every task's environment, under its own name."""
        every = [role.container.env for role in self._roles.values()]
        return {
            name: value
            for env in every
            for name, value in env.items()
            if value == references.to(name)
            or (all(o.get(name) == value for o in every) and not references.names(value))
        }

    def _commands(self, shared: dict[str, str]) -> dict[str, list[str]]:
        """By role. The empty name has the run's `command`."""

        def words(role: _Role) -> list[str]:
            own = [f"{name}={value}" for name, value in role.container.env.items() if shared.get(name) != value]
            return [*(["env", *own] if own else []), *self._secrets.hide_command(role.command)]

        result = {name: references.for_launcher(words(role), self._set_by_tfeks) for name, role in self._roles.items()}
        result[""] = references.for_launcher(words(self._lead or self._first), self._set_by_tfeks)
        if self._lead and "ps" not in self._roles:  # the lead is worker 0, and all workers have one command
            lead, others = (references.for_shell(words(role)) for role in (self._lead, self._first))
            if lead != others:
                result[""] = ["sh", "-c", f'if [ "$TFEKS_INDEX" = 0 ]; then exec {lead}; else exec {others}; fi']
            result.pop("worker", None)
        return result

    def _resources(self) -> dict[str, Any]:
        resources = self._first.container.resources(WorkerResources())
        for name, role in self._roles.items():
            own = resources if role is self._first or name == "ps" else role.container.resources(WorkerResources())
            is_worker = role is self._first or (role is self._lead and "ps" not in self._roles)
            if is_worker and (own, role.gpus) != (resources, self._first.gpus):
                reason = "left out: this role is worker 0, and all workers have one size. Check worker.resources."
                role.container.fields.note(reason, "resources")
            elif not is_worker and (role.gpus or (own and name != "ps")):
                reason = "this role runs beside worker 0, without a GPU. Raise worker.resources if both need more."
                role.container.fields.note(f"left out: {reason}", "resources")
        return _optional("resources", resources)

    def _template(self) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for name, role in self._roles.items():
            container = pod_template.SERVER if name == "ps" else pod_template.WORKER
            pod, first = role.fields.within("template"), role is self._first
            template.add(merged, pod, role.container.fields, container, self._secrets, places=first)
        return template.tidied(merged)


def _optional(key: str, value: Any) -> dict[str, Any]:
    return {key: value} if value else {}
