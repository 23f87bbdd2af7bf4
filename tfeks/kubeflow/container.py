"""A role's main container: its variables, its command and its resources."""

import posixpath
import re
from collections.abc import Callable, Collection
from typing import Any

from ..config import limits, values
from ..config.run import ServerResources, WorkerResources
from ..strategies.mpi import STARTER
from . import references
from .manifest import Fields
from .secrets import Secrets

ASK = "Run again with --command"
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PROGRAM = re.compile(rf"python[\d.]*|torchrun|accelerate|(ba)?sh|{STARTER.pattern}")
_AMOUNTS: dict[str, tuple[Callable[[Any], int], Callable[[int], str]]] = {
    "cpu": (values.millicores, values.format_millicores),
    "memory": (values.size, values.format_size),
}


class ImportedContainer:
    """Takes out of `fields` what has a key of its own in a run file. The rest is for the pod template."""

    def __init__(self, fields: Fields, secrets: Secrets, set_by_tfeks: Collection[str]) -> None:
        self.fields, self._secrets, self._set_by_tfeks = fields, secrets, set_by_tfeks
        self.image = fields.text("image")
        self.env: dict[str, str] = {}  # a value may be a reference to a secret
        self._in_pod, self._expanded = set(set_by_tfeks), 0
        for variable in fields.each("env"):
            self._read_variable(variable)

    def _read_variable(self, variable: Fields) -> None:
        name = variable.text("name")
        self.env.pop(name, None)  # the last one counts
        if not _NAME.fullmatch(name):
            variable.drop_all("its name is not letters, digits and _. Rename the variable, and add it to env.")
        elif name in self._set_by_tfeks or name == "NVIDIA_VISIBLE_DEVICES" or name.startswith("TFEKS_"):
            variable.drop_all(f"tfeks sets {name} itself. Nothing to do.")
        elif variable.rest.get("valueFrom"):
            variable.rest["name"] = name
            self._in_pod.add(name)
        elif references.names(value := self._expand(variable.text("value"))):
            # Only the kubelet can fill it in.
            variable.rest |= {"name": name, "value": references.for_kubelet(self._secrets.hide(value))}
            self._in_pod.add(name)
        else:
            self.set_variable(name, value)

    def set_variable(self, name: str, value: str) -> None:
        self.env[name] = self._secrets.keep(name, value) if self._secrets.is_one(name, value) else value

    def _expand(self, text: str) -> str:
        def value_of(name: str) -> str | None:
            may_be_there = self.fields.rest.get("envFrom") and _NAME.fullmatch(name) and name.isupper()
            return self.env.get(name, references.to(name) if name in self._in_pod or may_be_there else None)

        try:
            expanded = references.expand(text, value_of)
        except ValueError as error:
            raise self.fields.error(f"has a variable or a word that {error}") from None
        self._expanded += len(expanded)
        if self._expanded > limits.TEXT_BYTES:
            limit = f"{limits.TEXT_BYTES >> 20} MiB"
            raise self.fields.error(f"has over {limit} of text once its $(NAME)s are filled in, which is the limit.")
        return expanded

    @property
    def needs_entrypoint(self) -> bool:
        return not self.fields.rest.get("command")

    def command(self, entrypoint: list[str] | None) -> list[str]:
        """With references in it, and with secrets still in it."""
        own, args = self.fields.take("command", values.texts), self.fields.take("args", values.texts) or []
        if own or entrypoint:
            return [*(map(self._expand, own) if own else entrypoint or ()), *map(self._expand, args)]
        if not args or not _PROGRAM.fullmatch(posixpath.basename(args[0])):
            raise self.fields.error(
                f'has no command, and tfeks does not run an image\'s ENTRYPOINT. {ASK} "python /app/train.py", naming '
                "what `docker inspect IMAGE` shows as Entrypoint, or else as Cmd."
            )
        self.fields.note(
            f"taken as the whole command. If the image has an ENTRYPOINT, that does not run. {ASK} to keep it.", "args"
        )
        return [*map(self._expand, args)]

    def gpus(self) -> int:
        resources = self.fields.within("resources")
        asked = [resources.within(key).take("nvidia.com/gpu", values.integer(0, 64)) for key in ("requests", "limits")]
        return max(each or 0 for each in asked)

    def resources(self, defaults: WorkerResources | ServerResources) -> dict[str, dict[str, str]]:
        """As in Kubernetes, a limit stands for a missing request."""
        given = self.fields.within("resources")
        result: dict[str, dict[str, str]] = {}
        for name, (parse, spell) in _AMOUNTS.items():
            request, limit = (given.within(key).take(name, parse) for key in ("requests", "limits"))
            if not (asked := request or limit):
                continue
            result.setdefault("requests", {})[name] = spell(asked)
            least, is_worker = max(asked, getattr(defaults.limits, name)), isinstance(defaults, WorkerResources)
            if limit or not is_worker:  # a worker's follows its node, if it is left unset
                result.setdefault("limits", {})[name] = spell(limit or least)
            if not limit:
                amount = spell(least) + ", or its GPUs' share of a node if that is more" * is_worker
                given.note(f"has no {name} limit, which tfeks needs, so it is {amount}. Raise it if need be.")
        return result
