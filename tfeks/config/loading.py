"""From raw values to a `Config`. Pulumi and the `tfeks` command both come through `parse`."""

import copy
import difflib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from . import requirements, source, tree
from .checks import fit
from .checks import platform as platform_checks
from .checks import run as run_checks
from .checks import serving as serving_checks
from .fields import Region, Section
from .models import Config, RunSpec, Settings
from .platform import PlatformInfo
from .problems import ConfigError, Problem, refuse, show, unknown_key
from .run import TrainingSpec
from .warnings import platform_warnings, run_warnings

if TYPE_CHECKING:
    from .overrides import Overrides

NAMESPACE = "tfeks:"
REGION = "aws:region"
_EXPECTED = {
    "model_type": "is not a map of keys to values.",
    "dict_type": "is not a map of keys to values.",
    "tuple_type": "is not a list. Write it like [a, b].",
    "too_short": "is empty. Give at least one value, or remove the key.",
}


def load(
    directory: Path, stack: str | None = None, *, need_region: bool = True, overrides: "Overrides | None" = None
) -> Config:
    """Reads a stack's files as Pulumi would, without Pulumi."""
    from . import stackfile  # the Pulumi program has no use for a YAML parser

    found = stackfile.read(directory, stack)
    notes = [*found.warnings, *(overrides.warnings if overrides else ())]
    try:
        raw = _sections(found.values, found.project, notes)
        raw |= {"training": overrides.over(raw.get("training"))} if overrides else {}
        needed, name = need_region and not found.partial, f"{found.project}/{found.stack}"
        config = parse(raw, found.root, found.values.get(REGION), need_region=needed, stack=name)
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


def load_settings(directory: Path, stack: str | None = None) -> Config:
    """Enough to find what is deployed. The code is not read, and only a bad cluster or volume is refused."""
    from . import stackfile

    found = stackfile.read(directory, stack)
    raw = _sections(found.values, found.project, [])
    tree.check_plain(raw)
    settings, problems = _settings(raw)
    if blocking := [p for p in (*found.problems, *problems) if p.path.startswith(("cluster", "storage"))]:
        raise ConfigError(*blocking)
    return Config(
        found.root,
        settings.platform(None),
        RunSpec(settings.training, settings.platform_info(f"{found.project}/{found.stack}")),
    )


def load_run(
    directory: Path, stack: str | None, overrides: "Overrides", platform: PlatformInfo
) -> tuple[RunSpec, list[Problem]]:
    """A run for a deployed platform, and its warnings. Outside a project, `overrides` is all that there is."""
    from . import stackfile

    notes, root, training = list(overrides.warnings), directory, None
    if stackfile.project_file(directory):
        found = stackfile.read(directory, stack)
        if found.problems:
            raise ConfigError(*found.problems)
        notes += found.warnings
        root, training = found.root, _sections(found.values, found.project, notes).get("training")
    raw = {"training": overrides.over(training)}
    run = _checked_run(raw, lambda training, problems: _run(training, platform, root, problems))
    return run, [*notes, *run_warnings(run, raw)]


def stored_run(keys: dict[str, Any], settings: dict[str, Any], archive: bytes, platform: PlatformInfo) -> RunSpec:
    """A run as run.json describes it, checked for the platform as that is now."""
    code = source.Code(settings["code"], settings["code"], frozenset(), archive) if settings["code"] else None
    needed = tuple(settings["requirements"]), tuple(settings.get("constraints", ()))
    raw = {"training": keys | {"source": "source.tar.gz" if code else False}}  # unset would mean the bundled example
    return _checked_run(raw, lambda training, _: RunSpec(training, platform, code, *needed))


def run_refusals(keys: dict[str, Any]) -> list[Problem]:
    """Of a run whose code is in its image, on any platform."""
    settings, problems = _settings({"training": keys})
    run = RunSpec(settings.training, settings.platform_info("tfeks/dev"))
    return [*problems, *run_checks.checks.problems(run, [problem.path for problem in problems])]


def _checked_run(raw: dict[str, Any], make: Callable[[TrainingSpec, list[Problem]], RunSpec]) -> RunSpec:
    tree.check_plain(raw)
    settings, problems = _settings(raw)
    broken = [problem.path for problem in problems]
    run = make(settings.training, problems)
    if problems := [*problems, *run_checks.checks.problems(run, broken), *fit.checks.problems(run, broken)]:
        raise ConfigError(*problems)
    return run


def from_pulumi(
    values: Mapping[str, Any], root: Path, *, need_region: bool = True, project: str = "tfeks", stack: str = "dev"
) -> Config:
    """`values` has Pulumi's full keys, such as `tfeks:training`. Maps may come as JSON text."""
    warnings: list[Problem] = []
    config = parse(
        _sections(values, project, warnings),
        root,
        values.get(REGION),
        need_region=need_region,
        stack=f"{project}/{stack}",
    )
    return replace(config, warnings=(*warnings, *config.warnings))


def _sections(values: Mapping[str, Any], project: str, warnings: list[Problem]) -> dict[str, Any]:
    """`pulumi config set` files a key under the project's name, so those keys count too, and over `tfeks:`."""
    raw: dict[str, Any] = {}
    for key in sorted(values, key=lambda key: not key.startswith(NAMESPACE)):
        namespace, _, name = key.partition(":")
        if key.startswith(NAMESPACE):
            raw[name] = _decoded(name, values[key])
        elif namespace == project and name.partition(".")[0] in Settings.model_fields:
            value = _decoded(name, values[key])
            if is_ours(name, value):
                raw[name] = _overlaid(raw.get(name), value, [name], warnings)
            else:
                warnings.append(Problem(key, f"has no key of {NAMESPACE}{name}, so tfeks leaves it to your program."))
        elif name in Settings.model_fields and _misspelt(namespace):
            raise refuse(key, f"unknown key. Did you mean {NAMESPACE}{name}?")
    return raw


def is_ours(name: str, value: Any) -> bool:
    """Whether a key under the project's name is tfeks's. The user's own program may have a `storage` too."""
    section, _, dotted = name.partition(".")
    if section not in Settings.model_fields:
        return False
    given = [dotted.partition(".")[0]] if dotted else value if isinstance(value, dict) else ()
    return any(field.alias in given for field in _section_at([section]).model_fields.values())


def _decoded(name: str, value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip()[:1] == "{" else value
    except (ValueError, RecursionError):
        raise refuse(name, "is text that is not usable JSON. Write it as a YAML map.") from None


def _overlaid(base: Any, top: Any, keys: list[str], warnings: list[Problem]) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _overlaid(base.get(key), top[key], [*keys, key], warnings) for key in top}
    if base not in (None, "", top):
        warnings.append(Problem(tree.join(keys), f"is set under both {NAMESPACE} and the project's name, which wins."))
    return top


def _misspelt(namespace: str) -> bool:
    return difflib.SequenceMatcher(None, namespace.lower(), "tfeks").ratio() >= 0.8


def parse(
    raw: dict[str, Any], root: Path, region: object = None, *, need_region: bool = True, stack: str = "tfeks/dev"
) -> Config:
    """`raw` has the keys `cluster`, `training` and so on. Paths are relative to `root`. `stack` is PROJECT/STACK."""
    tree.check_plain(raw)
    settings, problems = _settings(raw)
    broken = [problem.path for problem in problems]

    checked_region = None
    if region:
        try:
            checked_region = TypeAdapter(Region).validate_python(region)
        except ValidationError as error:
            problems.append(Problem(REGION, _word(error.errors()[0])))
    elif need_region and not settings.cluster.existing and not any("existing" in path for path in broken):
        problems.append(Problem(REGION, "is not set. Run `pulumi config set aws:region us-west-2`."))

    run = _run(settings.training, settings.platform_info(stack), root, problems)
    config = Config(root, settings.platform(checked_region), run)
    problems += [*platform_checks.checks.problems(config, broken), *serving_checks.checks.problems(config, broken)]
    problems += [*run_checks.checks.problems(run, broken), *fit.checks.problems(run, broken)]
    if problems:
        raise ConfigError(*problems)
    return replace(config, warnings=(*platform_warnings(config), *run_warnings(run, raw)))


def _run(training: TrainingSpec, platform: PlatformInfo, root: Path, problems: list[Problem]) -> RunSpec:
    """Reads the files that `training` names, and adds to `problems`."""
    code, needed = None, requirements.Requirements()
    if training.enabled:
        try:
            code = _code(training, root)
        except ConfigError as error:
            problems += error.problems
        try:
            folder = root / os.path.expanduser(training.source or ".")
            for_example = training.rules.example_requirements if training.source is None else ()
            needed = requirements.resolve(training.requirements or for_example, root, folder, code)
        except ConfigError as error:
            problems += error.problems
    return RunSpec(training, platform, code, *needed)


def _code(training: TrainingSpec, root: Path) -> source.Code | None:
    if training.source is False:
        return None
    if training.source is None:
        return source.pack_example(training.rules.example)
    folder = root / os.path.expanduser(training.source)
    if not os.path.isdir(folder):
        raise refuse(source.KEY, f"{show(training.source)} is not a folder in {root}. Name the code's folder.")
    return source.pack(folder, root)


def _settings(raw: dict[str, Any]) -> tuple[Settings, list[Problem]]:
    """Bad keys are reported and dropped, so that the checks across keys can run on the rest."""
    try:
        return Settings.model_validate(raw), []
    except ValidationError as error:
        errors = error.errors()
    rest = copy.deepcopy(raw)
    for detail in errors:
        _drop(rest, detail["loc"][: -1 if detail["type"] == "missing" else None])
    # A list whose only item is bad is also reported as empty.
    problems = [_problem(d) for d in errors if d["type"] != "too_short" or not d["input"]]
    try:
        return Settings.model_validate(rest), problems
    except ValidationError:  # a required key was among them
        raise ConfigError(*problems) from None


def _drop(raw: dict[str, Any], keys: tuple[int | str, ...]) -> None:
    first, *rest = keys
    if rest and rest != ["[key]"] and isinstance(raw.get(str(first)), dict):
        _drop(raw[str(first)], tuple(rest))
    else:
        raw.pop(str(first), None)


def _problem(detail: ErrorDetails) -> Problem:
    keys = [key for key in detail["loc"] if key != "[key]"]
    if "[key]" in detail["loc"] and "secretEnv" in keys:  # a bad name may be NAME=VALUE
        keys = keys[:-1]
    path = tree.join(keys)
    if detail["type"] == "extra_forbidden":
        if len(keys) == 1 and "." in path:
            return Problem(NAMESPACE + path, "is one key with dots in it. Set it with `pulumi config set --path`.")
        known = [field.alias or "" for field in _section_at(keys[:-1]).model_fields.values()]
        return Problem(path if len(keys) > 1 else NAMESPACE + path, unknown_key(str(keys[-1]), known))
    if detail["type"] == "missing":
        return Problem(path, "is required. Add it.")
    return Problem(path, _word(detail, secret=len(keys) == 1 or "secretEnv" in keys or "notify" in keys))


def _word(detail: ErrorDetails, *, secret: bool = False) -> str:
    reason = _EXPECTED.get(detail["type"]) or str(detail.get("ctx", {}).get("error") or f"is wrong: {detail['msg']}.")
    return reason if secret else f"{show(detail['input'])} {reason}"


def sections_in(annotation: Any) -> Iterator[type[Section]]:
    """The models in a field's type, such as `Existing` in `Existing | None`."""
    if get_args(annotation):
        for argument in get_args(annotation):
            yield from sections_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation


def _section_at(keys: list[int | str]) -> type[Section]:
    section: type[Section] = Settings
    for key in (rest := iter(keys)):
        if isinstance(key, str):
            field = next(field for field in section.model_fields.values() if field.alias == key)
            section = next(sections_in(field.annotation))
            if get_origin(field.annotation) is dict:
                next(rest)  # the user's name for the entry
    return section
