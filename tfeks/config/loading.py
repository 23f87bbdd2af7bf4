"""Puts a checked `Config` or `RunSpec` together. Pulumi and the `tfeks` command both come through `parse`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from . import namespaces, source, stackfile, tree, validation
from .assembly import assemble
from .checks import code as code_checks
from .checks import data as data_checks
from .checks import fit
from .checks import image as image_checks
from .checks import packages as package_checks
from .checks import platform as platform_checks
from .checks import run as run_checks
from .checks import serving as serving_checks
from .checks import values as value_checks
from .fields import Region
from .inference import Occasion
from .models import Config, RunSpec
from .overrides import Overrides
from .platform import PlatformInfo
from .problems import ConfigError, Problem, refuse
from .warnings import platform_warnings, run_warnings

REGION = "aws:region"
# Stands for this machine, whose size and price tfeks does not know, and on which runs take turns.
_NO_PLATFORM = {"cluster": {"existing": {"context": "local"}}, "queue": {"enabled": True}}
_RUN_CHECKS = (run_checks, code_checks, package_checks, image_checks, value_checks, data_checks, fit)


def load(
    directory: Path, stack: str | None = None, *, need_region: bool = True, overrides: Overrides | None = None
) -> Config:
    """Reads a stack's files as Pulumi would, without Pulumi. A typed command needs no project."""
    if overrides and overrides.command and not _has_stack(directory, stack):
        root = (stackfile.project_file(directory) or _folder(directory) / "Pulumi.yaml").parent
        training, occasion = overrides.apply(None, root, _folder(directory))
        config = _parse({**_NO_PLATFORM, "training": training}, root, None, False, "tfeks/local", occasion)
        return replace(config, warnings=(*overrides.warnings, *config.warnings))
    found = stackfile.read(directory, stack)
    notes = [*found.warnings, *(overrides.warnings if overrides else ())]
    try:
        raw = namespaces.sections(found.values, found.project, notes)
        occasion = Occasion()
        if overrides:
            raw["training"], occasion = overrides.apply(raw.get("training"), found.root, _folder(directory))
        needed, name = need_region and not found.partial, f"{found.project}/{found.stack}"
        config = _parse(raw, found.root, found.values.get(REGION), needed, name, occasion)
    except ConfigError as error:
        unseen = {problem.path for problem in found.problems}
        raise ConfigError(*found.problems, *(p for p in error.problems if p.path not in unseen)) from None
    if found.problems:
        raise ConfigError(*found.problems)
    fix = "Set it with `pulumi config set --secret --path`."
    exposed = [
        Problem(f"training.secretEnv.{name}", f"{'is in plain text' if value else 'has no value'}. {fix}")
        for name, value in config.training.secret_env.items()
        if name not in found.encrypted
    ]
    warnings = (*notes, *config.warnings, *exposed)
    return replace(config, warnings=warnings, encrypted=frozenset(found.encrypted), partial=found.partial)


def _has_stack(directory: Path, stack: str | None) -> bool:
    """The folder may lie in a Pulumi project that has nothing to do with tfeks."""
    return bool(stackfile.project_file(directory) and (stack or stackfile.locate(directory, stack).file.exists()))


def _folder(directory: Path) -> Path:
    if not directory.is_dir():
        raise refuse(str(directory), "is not a folder.")
    return Path(os.path.abspath(directory))


def load_settings(directory: Path, stack: str | None = None) -> Config:
    """Enough to find what is deployed. The code is not read, and only a bad cluster or volume is refused."""
    found = stackfile.read(directory, stack)
    raw = namespaces.sections(found.values, found.project, [])
    tree.check_plain(raw)
    settings, problems = validation.settings(raw)
    if blocking := [p for p in (*found.problems, *problems) if p.path.startswith(("cluster", "storage"))]:
        raise ConfigError(*blocking)
    return Config(
        found.root,
        settings.platform(None),
        RunSpec(settings.training, settings.platform_info(f"{found.project}/{found.stack}")),
    )


def load_platform(directory: Path, stack: str | None) -> Config:
    """As `load_settings`, but a folder with no stack stands for this machine."""
    if _has_stack(directory, stack):
        return load_settings(directory, stack)
    settings, _ = validation.settings(dict(_NO_PLATFORM))
    run = RunSpec(settings.training, settings.platform_info("tfeks/local"))
    return Config(_folder(directory), settings.platform(None), run)


def load_run(
    directory: Path, stack: str | None, overrides: Overrides, platform: PlatformInfo
) -> tuple[RunSpec, list[Problem]]:
    """A run for a deployed platform, and its warnings. Outside a project, `overrides` is all that there is."""
    notes, root, training = list(overrides.warnings), _folder(directory), None
    if stackfile.project_file(directory):
        found = stackfile.read(directory, stack)
        if found.problems:
            raise ConfigError(*found.problems)
        notes += found.warnings
        root, training = found.root, namespaces.sections(found.values, found.project, notes).get("training")
    training, occasion = overrides.apply(training, root, _folder(directory))
    raw = {"training": training}
    assembly = assemble(raw, root, occasion)
    run = _checked(assembly.run(platform), assembly.problems, assembly.broken)
    return run, [*notes, *run_warnings(run, raw)]


def stored_run(keys: dict[str, Any], settings: dict[str, Any], archive: bytes, platform: PlatformInfo) -> RunSpec:
    """A run as run.json describes it, checked for the platform as that is now."""
    code = source.Code(settings["code"], settings["code"], frozenset(), archive) if settings["code"] else None
    needed = tuple(settings["requirements"]), tuple(settings.get("constraints", ()))
    raw = {"training": keys | {"source": "source.tar.gz" if code else False}}  # unset would mean the bundled example
    tree.check_plain(raw)
    checked, problems = validation.settings(raw)
    run = RunSpec(checked.training, platform, code, *needed, stored=True)
    return _checked(run, problems, [problem.path for problem in problems])


def run_refusals(keys: dict[str, Any]) -> list[Problem]:
    """Of a run whose code is in its image, on any platform."""
    settings, problems = validation.settings({"training": keys})
    run = RunSpec(settings.training, settings.platform_info("tfeks/dev"))
    return [*problems, *run_checks.checks.problems(run, [problem.path for problem in problems])]


def _run_problems(run: RunSpec, broken: list[str]) -> list[Problem]:
    return [problem for each in _RUN_CHECKS for problem in each.checks.problems(run, broken)]


def _checked(run: RunSpec, problems: list[Problem], broken: list[str]) -> RunSpec:
    if problems := [*problems, *_run_problems(run, broken)]:
        raise ConfigError(*problems)
    return run


def from_pulumi(
    values: Mapping[str, Any], root: Path, *, need_region: bool = True, project: str = "tfeks", stack: str = "dev"
) -> Config:
    """`values` has Pulumi's full keys, such as `tfeks:training`. Maps may come as JSON text."""
    warnings: list[Problem] = []
    config = parse(
        namespaces.sections(values, project, warnings),
        root,
        values.get(REGION),
        need_region=need_region,
        stack=f"{project}/{stack}",
    )
    return replace(config, warnings=(*warnings, *config.warnings))


def parse(
    raw: dict[str, Any], root: Path, region: object = None, *, need_region: bool = True, stack: str = "tfeks/dev"
) -> Config:
    """`raw` has the keys `cluster`, `training` and so on. Paths are relative to `root`. `stack` is PROJECT/STACK."""
    return _parse(raw, root, region, need_region, stack, Occasion())


def _parse(
    raw: dict[str, Any], root: Path, region: object, need_region: bool, stack: str, occasion: Occasion
) -> Config:
    assembly = assemble(raw, root, occasion)
    settings, problems, broken = assembly.settings, assembly.problems, assembly.broken

    checked_region = None
    if region:
        try:
            checked_region = TypeAdapter(Region).validate_python(region)
        except ValidationError as error:
            problems.append(Problem(REGION, validation.reason(error.errors()[0])))
    elif need_region and not settings.cluster.existing and not any("existing" in path for path in broken):
        problems.append(Problem(REGION, "is not set. Run `pulumi config set aws:region us-west-2`."))

    run = assembly.run(settings.platform_info(stack))
    config = Config(root, settings.platform(checked_region), run)
    problems += [*platform_checks.checks.problems(config, broken), *serving_checks.checks.problems(config, broken)]
    problems += _run_problems(run, broken)
    if problems:
        raise ConfigError(*problems)
    return replace(config, warnings=(*platform_warnings(config), *run_warnings(run, raw)))
