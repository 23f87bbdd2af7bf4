"""Programs and Python environments that tests need, installed once per machine."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfeks-tests"
GO = Path(__file__).parent / "go"


class ToolError(RuntimeError):
    """Something that the tests need is missing or could not be installed."""


def call(*command: object) -> str:
    """Run a command quietly and return its output; a failure shows the end of that output."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr)[-4000:]
        raise ToolError(f"`{' '.join(words)}` exited with {done.returncode}:\n{output}")
    return done.stdout


def cached(label: str, key: object, build: Callable[[Path], object]) -> Path:
    """The directory for `key`, which `build` creates unless an earlier call finished doing so."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:10]
    name = f"{re.sub(r'[^a-zA-Z0-9]+', '-', label)}-{digest}"
    # Environments cannot be moved, so they are built in place and marked afterwards.
    directory, finished = CACHE / name, CACHE / name / ".finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Installing {label} into {directory}", file=sys.stderr, flush=True)
            shutil.rmtree(directory, ignore_errors=True)
            build(directory)
            finished.touch()
    return directory


def conda_bin(*packages: str) -> Path:
    """The directory that holds the programs of these conda-forge packages."""

    def build(prefix: Path) -> None:
        if not shutil.which("micromamba"):
            raise ToolError(f"Put micromamba on PATH: it installs {', '.join(packages)} for these tests.")
        channel = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages)

    return cached(packages[0], packages, build) / "bin"


def go_program(module: Path, package: str, link: str = "") -> Path:
    """A program that a module in tests/go pins, alone in a directory. `link` has more flags for the linker."""
    name = package.rpartition("/")[2]
    # Without optimisation or debugging data: compiling takes far longer than any test runs these programs.
    flags = ["-gcflags=all=-N -l -dwarf=false", f"-ldflags=-s -w {link}", "-buildvcs=false"]
    variables = ["CGO_ENABLED=0", "GOGC=800", "GOMEMLIMIT=4GiB"]  # the compiler is faster if it frees memory less often

    def build(directory: Path) -> None:
        if not shutil.which("go"):
            raise ToolError(f"Put Go on PATH, at the version in {module}/go.mod or later: it builds {name}.")
        call("env", *variables, "go", "-C", module, "build", *flags, "-o", directory / name, package)

    sources = [path.read_text() for path in (module / "go.mod", *sorted(module.glob(f"{name}/*.go")))]
    return cached(name, (package, flags, sources), build) / name


@cache
def pulumi_path() -> str:
    """The entries of PATH that hold `pulumi`, the Kubernetes provider and the Python language host."""
    module = "github.com/pulumi/pulumi"
    version = re.findall(rf"{module}/pkg/v3 (v\S+)", (GO / "pulumi/go.mod").read_text())[0]
    stamp = f"-X {module}/sdk/v3/go/common/version.Version={version}"
    programs = [
        go_program(GO / "pulumi", f"{module}/pkg/v3/cmd/pulumi", stamp),
        go_program(GO / "kubernetes", "./pulumi-resource-kubernetes"),
    ]
    # The language host is not part of the CLI's module. conda-forge has an older one.
    return os.pathsep.join(map(str, [*(each.parent for each in programs), conda_bin("pulumi-sdk-python")]))


def actionlint() -> Path:
    return conda_bin("actionlint") / "actionlint"


def uv(*arguments: object) -> str:
    return call(sys.executable, "-m", "uv", *arguments)


def python_with(*requirements: str) -> Path:
    """The interpreter of a virtual environment that has these requirements."""

    def build(directory: Path) -> None:
        python = directory / "bin" / "python"
        if any(re.match(r"torch(?![\w.-])", requirement) for requirement in requirements):
            # Only pip honours PIP_FIND_LINKS, which can offer a small CPU build of torch.
            uv("venv", "--seed", "--python", sys.executable, directory)
            call(python, "-m", "pip", "install", *requirements)
        else:
            # TensorFlow has no wheels for the newest Pythons. uv finds or fetches an older one.
            too_new = sys.version_info >= (3, 13) and requirements[0].startswith("tensorflow")
            uv("venv", "--python", "3.12" if too_new else sys.executable, directory)
            uv("pip", "install", "--python", python, *requirements)

    return cached(requirements[0], (sys.version, requirements), build) / "bin" / "python"
