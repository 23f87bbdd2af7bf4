"""Configurations and their objects, from the sections of a stack file."""

from tests.support import REPOSITORY
from tfeks.config import parse
from tfeks.manifests import build

EXISTING = {"existing": {"context": "test"}}


def config(stack="tfeks/dev", **sections):
    return parse(sections, REPOSITORY, "us-west-2", stack=stack)


def workload(raw=None, **training):
    return build(config(**raw or {"training": training}))
