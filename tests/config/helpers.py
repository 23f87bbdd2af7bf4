"""Builds raw configurations, and collects what is refused in them."""

import pytest

from tests.support import REPOSITORY, merged
from tfeks.config import ConfigError, parse


def nested(**paths):
    raw = {}
    for path, value in paths.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        raw = merged(raw, value)
    return raw


def problems(raw, region="us-west-2"):
    with pytest.raises(ConfigError) as caught:
        parse(raw, REPOSITORY, region)
    return dict(caught.value.problems)
