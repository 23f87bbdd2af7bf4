"""Takes `mpirun` or `horovodrun` off a launcher's command, as tfeks starts mpirun itself."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ..agent.variables import shell_text_index
from ..strategies.mpi import STARTER

_RANKS = ("np", "n", "c", "num-proc")
# How many values each option takes.
_OPTIONS = {
    **dict.fromkeys(("allow-run-as-root", "oversubscribe", "use-hwthread-cpus", "tag-output", "timestamp-output"), 0),
    **dict.fromkeys(("display-map", "report-bindings", "verbose", "v", "q", "l", "prepend-rank", "genvall"), 0),
    **dict.fromkeys(("mpi", "gloo", "disable-cache", "merge-stderr-to-stdout"), 0),
    **dict.fromkeys((*_RANKS, "x", "N", "npernode", "ppn", "bind-to", "map-by", "rank-by", "prefix"), 1),
    **dict.fromkeys(("H", "host", "hosts", "hostfile", "machinefile", "f", "p", "ssh-port", "start-timeout"), 1),
    **dict.fromkeys(("min-np", "max-np", "host-discovery-script", "network-interface", "output-filename"), 1),
    **dict.fromkeys(("mca", "gmca", "genv", "env"), 2),
}


class MpirunLine(NamedTuple):
    command: list[str]  # of one rank
    ranks: int | None
    env: dict[str, str]
    left_out: list[str]  # the names of options


def parse(words: Sequence[str]) -> MpirunLine:
    """Raises ValueError if the command of one rank cannot be told for certain."""
    at = shell_text_index(words)
    if at is not None and not STARTER.fullmatch(posixpath.basename(words[0])):
        text = words[at].replace("\\\n", "").strip()
        if re.search(r"[$`;&|<>*?~#\n]", text) or words[at + 1 :]:
            raise ValueError("is a shell script, so tfeks cannot tell what one rank runs.")
        words = shlex.split(text.removeprefix("exec "))
    if not words or not STARTER.fullmatch(posixpath.basename(words[0])):
        raise ValueError("does not begin with mpirun or horovodrun, so tfeks cannot tell what one rank runs.")
    rest, ranks, left_out = list(words[1:]), None, []
    env: dict[str, str] = {}
    while rest and rest[0].startswith("-"):
        option, equals, value = rest.pop(0).partition("=")
        name, rest = option.lstrip("-"), [value, *rest] if equals else rest
        if name not in _OPTIONS or len(rest) < _OPTIONS[name]:
            raise ValueError(f"has the option {option!a}, so tfeks cannot tell what one rank runs.")
        given, rest = rest[: _OPTIONS[name]], rest[_OPTIONS[name] :]
        if name in _RANKS and given[0].isdecimal():
            ranks = int(given[0])
        elif name == "x":  # without a value it passes a variable on, and every rank gets them all
            env |= dict([given[0].split("=", 1)] if "=" in given[0] else [])
        elif name in ("genv", "env"):
            env[given[0]] = given[1]
        elif name in ("mca", "gmca") and not given[0].startswith(("plm", "orte", "routed")):
            env[f"OMPI_MCA_{given[0]}"] = given[1]
        else:
            left_out.append(option)
    if not rest or ":" in rest:
        raise ValueError("names no program, or several, so tfeks cannot tell what one rank runs.")
    return MpirunLine(rest, ranks, env, left_out)
