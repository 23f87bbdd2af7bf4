"""The programs that a deployment runs, and the versions that it needs of them."""

import os
import re
import shutil
import subprocess

from packaging.version import Version

# As `requiredPulumiVersion` in Pulumi.yaml, which gives the reason. Versions before 3.219 ignore that key.
OLDEST_PULUMI = "3.249.0"
# The oldest minor release of each major version that pulumi-eks accepts.
_OLDEST_AWS = {1: 24, 2: 7}


class Unusable(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix = cause, fix


def pulumi_version() -> str:
    fix = f"Install Pulumi {OLDEST_PULUMI} or later: https://www.pulumi.com/docs/install/"
    version = _version(["pulumi", "version"], fix)
    if Version(version) < Version(OLDEST_PULUMI):
        raise Unusable(f"`pulumi` {version} is too old: a node group that it replaces starts with a stale size.", fix)
    return version


def aws_version() -> str:
    fix = "Install AWS CLI 2.7 or later, which even a preview needs: https://aws.amazon.com/cli/"
    version = _version(["aws", "--version"], fix)
    major, minor, _ = map(int, version.split("."))
    if minor < _OLDEST_AWS.get(major, 0):
        raise Unusable(f"`aws` {version} is too old to sign in to EKS.", fix)
    return version


def _version(command: list[str], fix: str) -> str:
    if not shutil.which(command[0]):
        raise Unusable(f"`{command[0]}` is not on PATH.", fix)
    environment = os.environ | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unusable(f"`{' '.join(command)}` did not run: {error}.", fix) from None
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    if done.returncode or not found:
        raise Unusable(f"`{' '.join(command)}` does not work.", fix)
    return found[0]
