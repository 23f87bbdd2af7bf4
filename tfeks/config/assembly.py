"""From raw keys to settings and a run: reads the files that `training` names, and infers what it leaves out."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from . import inference, requirements, source, tree, validation
from .inference import Inferred, Occasion
from .models import RunSpec, Settings
from .overrides import merged
from .platform import PlatformInfo
from .problems import ConfigError, Problem, refuse, show
from .run import TrainingSpec


class Assembly(NamedTuple):
    settings: Settings
    problems: list[Problem]
    broken: list[str]  # the keys for which `settings` holds mere defaults
    code: source.Code | None
    needed: requirements.Requirements
    inferred: Inferred

    def run(self, platform: PlatformInfo) -> RunSpec:
        lines, constraints = (*self.needed.lines, *self.inferred.added), self.needed.constraints
        return RunSpec(self.settings.training, platform, self.code, lines, constraints, inferred=self.inferred.summary)


def assemble(raw: dict[str, Any], root: Path, occasion: Occasion) -> Assembly:
    tree.check_plain(raw)
    tree.check_colons(raw)
    settings, problems = validation.settings(raw)
    broken = [problem.path for problem in problems]
    code, needed, inferred = None, requirements.Requirements(), Inferred()
    training, folder = settings.training, root / os.path.expanduser(settings.training.source or ".")
    if not training.enabled:
        return Assembly(settings, problems, broken, code, needed, inferred)
    try:
        code = _code(training, root, folder)
    except ConfigError as error:
        problems += error.problems
    if code and training.source and not any(path.startswith("training") for path in broken):
        try:
            inferred = inference.infer(training, code, root, folder, occasion)
        except ConfigError as error:
            return Assembly(settings, [*problems, *error.problems], [*broken, "training"], code, needed, inferred)
    if inferred.keys:
        settings, problems = validation.settings(merged(raw, {"training": inferred.keys}))
    try:
        for_example = training.rules.example_requirements if training.source is None else ()
        needed = requirements.resolve(settings.training.requirements or for_example, root, folder, code)
    except ConfigError as error:
        problems += error.problems
    return Assembly(settings, problems, broken, code, needed, inferred)


def _code(training: TrainingSpec, root: Path, folder: Path) -> source.Code | None:
    if training.source is False:
        return None
    if training.source is None:
        return source.pack_example(training.rules.example)
    if not os.path.isdir(folder):
        raise refuse(source.KEY, f"{show(training.source)} is not a folder in {root}. Name the code's folder.")
    return source.pack(folder, root)
