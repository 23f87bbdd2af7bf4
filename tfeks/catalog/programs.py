"""The programs that a deployment runs, and the versions that it needs of them."""

import os
import re
import shutil
import subprocess

# The oldest minor release of each major version that pulumi-eks accepts.
_OLDEST_AWS = {1: 24, 2: 7}


class Unusable(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix = cause, fix


def pulumi_version() -> str:
    return _version(["pulumi", "version"], "Install it: https://www.pulumi.com/docs/install/")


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
