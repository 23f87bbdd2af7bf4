"""What the program sends to AWS passes terraform-provider-aws's validation. A new option needs a line in OPTIONS."""

import json
import re
from collections.abc import Iterator

import pytest
from pydantic import BaseModel

from tests.engine import terraform
from tests.infra.mocks import ACCOUNT, REGION, Cloud, Result, left, run
from tfeks.catalog import versions
from tfeks.config import platform as models

OIDC_PROVIDER = f"arn:aws:iam::{ACCOUNT}:oidc-provider/token.actions.githubusercontent.com"
# Each is an update of the default stack. Keys are as in the stack file, without `tfeks:`.
OPTIONS = {
    **{version: {"cluster": {"version": version}} for version in versions.KUBERNETES},
    "add-on": {"cluster": {"addonVersions": {"coredns": "v1.14.7-eksbuild.10"}}},
    "spot": {"cluster": {"gpuNodes": {"spot": True, "extraInstanceTypes": ["g5.xlarge"], "zone": "us-west-2d"}}},
    "sizes": {"cluster": {"gpuNodes": {"minSize": 1, "maxSize": 450, "diskGiB": 16384}, "systemNodes": {"count": 3}}},
    "parked": {"cluster": {"parked": True}},
    "fallbacks": {"cluster": {"gpuNodes": {"spot": True, "zones": ["us-west-2d"], "onDemandFallback": True}}},
    "pools": {"cluster": {"pools": {"n" * 24: {"spot": True, "onDemandFallback": True, "minSize": 4}}}},
    "efa": {"cluster": {"gpuNodes": {"instanceType": "p5.48xlarge", "efa": True, "zones": ["us-west-2d"]}}},
    "keep warm": {"cluster": {"gpuNodes": {"keepWarm": "1h"}}},
    "reservation": {"cluster": {"gpuNodes": {"capacityReservation": "cr-0123456789abcdef0"}}},
    "block": {"cluster": {"gpuNodes": {"capacityReservation": "cr-0123456789abcdef0", "capacityBlock": True}}},
    "cpu": {
        "cluster": {"gpuNodes": {"instanceType": "m6i.2xlarge"}, "systemNodes": {"instanceType": "m6i.large"}},
        "training": {"worker": {"gpus": 0}},
    },
    "access": {"cluster": {"admins": [f"arn:aws:iam::{ACCOUNT}:role/a/b"], "apiAccessCidrs": ["192.0.2.0/24"]}},
    "members": {"cluster": {"members": [f"arn:aws:iam::{ACCOUNT}:user/ada"]}},
    "namespace": {"cluster": {"namespace": "n" * 63}},
    "delete": {"storage": {"onDestroy": "delete"}},
    "file system": {"storage": {"fileSystemId": "fs-0123456789abcdef0"}},
    "datasets": {"storage": {"datasets": {"near": "s3://near/train", "far": "s3://far"}}},
    "previews": {"ci": {"githubRepository": "owner/name"}},
    "given provider": {"ci": {"githubRepository": "owner@1/name@2", "oidcProviderArn": OIDC_PROVIDER}},
}
# Each is a first update, in an account with a retained file system.
NEW_STACKS = {"reuse": {}, "name": {"cluster": {"name": "n" * 100}}}
NOT_FOR_AWS = {"cluster.existing", "storage.size", "storage.storageClass", "storage.accessMode", "storage.claimName"}
# Each has a type, a mistake and what the provider must say about it.
MISTAKES = {
    "enum": ("NodeGroup", {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "NO_SCHEDULE"),
    "range": ("LogGroup", {"retentionInDays": 31}, "retention_in_days"),
    "pattern": ("Cluster", {"name": "-dev"}, "-dev"),
    "policy": ("RolePolicy", {"policy": "{"}, "JSON"),
    "interface": ("LaunchTemplate", {"networkInterfaces": [{"interfaceType": "efa_only"}]}, "efa-only"),
    "unknown key": ("FileSystem", {"encryption": True}, "encryption"),
}


def sent(result: Result) -> list[tuple[str, dict]]:
    assert result.refusal is None
    entries = [*result.invokes, *((each["type"], each["inputs"]) for each in result.state.values())]
    # The provider checks the form of this id, which the mocks make up.
    entries = json.loads(re.sub(r"launchtemplate-nodes-[-\w]+", "lt-0123456789abcdef0", json.dumps(entries)))
    # Pulumi makes up the name that the provider requires.
    entries = [
        (token, {"name": "a"} | inputs if token.endswith("PlacementGroup") else inputs) for token, inputs in entries
    ]
    return [(token, inputs) for token, inputs in entries if token.startswith("aws:")]


@pytest.fixture(scope="module")
def problems() -> dict[str, list[str]]:
    """By case. The provider takes seconds to start, so all cases share one call."""

    def stack(sections: dict, cloud: Cloud) -> list[tuple[str, dict]]:
        return sent(run(REGION | {f"tfeks:{key}": value for key, value in sections.items()}, cloud))

    default = run(REGION)
    cases = {"default": sent(default)}
    cases |= {name: stack(each, default.deployed(buckets={"far": "eu-west-1"})) for name, each in OPTIONS.items()}
    cases |= {name: stack(each, Cloud(resources=[left("fs-0000000a")])) for name, each in NEW_STACKS.items()}
    for name, (kind, mistake, _) in MISTAKES.items():
        token, inputs = next(each for each in cases["default"] if each[0].endswith(f":{kind}"))
        cases[name] = [(token, inputs | mistake)]
    distinct = {json.dumps(entry): entry for entries in cases.values() for entry in entries}
    found = dict(zip(distinct, terraform.problems(list(distinct.values())), strict=True))
    return {
        name: [f"{entry[0]}: {problem}" for entry in entries for problem in found[json.dumps(entry)]]
        for name, entries in cases.items()
    }


@pytest.mark.parametrize("case", ["default", *OPTIONS, *NEW_STACKS])
def test_the_provider_accepts_every_input(problems, case):
    assert problems[case] == []


@pytest.mark.parametrize("case", MISTAKES)
def test_the_provider_rejects_a_mistake(problems, case):
    assert any(MISTAKES[case][2] in problem for problem in problems[case])


def test_every_option_has_a_case():
    def untried(model: type[BaseModel], given: list[dict], path: str) -> Iterator[str]:
        for field in model.model_fields.values():
            values, key = [each[field.alias] for each in given if field.alias in each], f"{path}.{field.alias}"
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
                yield from untried(field.annotation, values, key)
            elif not values:
                yield key

    cases = [*OPTIONS.values(), *NEW_STACKS.values()]
    sections = {"cluster": models.Cluster, "storage": models.Storage, "ci": models.Ci}
    missing = {
        key for name, model in sections.items() for key in untried(model, [c.get(name, {}) for c in cases], name)
    }
    assert missing == NOT_FOR_AWS
