"""A stack that an earlier release made is updated in place by this one.

Where a replacement is intended, record it with `python -m tests.infra.test_released`.
"""

import json
from pathlib import Path

from tests.engine.standins import aws_tables
from tests.engine.standins.values import at
from tests.infra.mocks import REGION, Cloud, Resource, run

FIXTURE = Path(__file__).parents[1] / "fixtures/released/stack.json"
OUTPUTS = {"cluster_name": "tfeks-dev", "pinned": {"region": "us-west-2", "volume": "filesystem-storage", "made": True}}
# What the eks components pass on to properties that replace the cluster or a node group.
COMPONENTS = {
    "eks:Cluster": "name vpcId privateSubnetIds serviceRole ipFamily kubernetesServiceIpAddressRange",
    "eks:ManagedNodeGroup": aws_tables.KINDS["eks:NodeGroup"].replacing,
    "pulumi:kubernetes": "clusterIdentifier",
}


def replacing(resource: Resource) -> list[str]:
    package, module, member = resource.request.type.split(":")
    if package == "aws":
        return aws_tables.KINDS[f"{module.partition('/')[0]}:{member}"].replacing.split()
    return COMPONENTS.get(resource.kind, "").split()


def default_stack() -> dict[str, dict]:
    result = run(REGION, Cloud(last_outputs=OUTPUTS))
    return {
        urn: {path: value for path in replacing(each) if (value := at(each.inputs, path)) is not None}
        for urn, each in sorted(result.resources.items())
    }


def test_nothing_of_a_released_stack_is_replaced_or_deleted():
    """tests/engine/test_upgrade.py puts the same question about Kubernetes objects to the real provider."""
    released = {urn: each for urn, each in json.loads(FIXTURE.read_text()).items() if "$kubernetes:" not in urn}
    now = default_stack()
    assert {urn: now.get(urn) for urn in released} == released


if __name__ == "__main__":
    FIXTURE.parent.mkdir(parents=True, exist_ok=True)
    FIXTURE.write_text(json.dumps(default_stack(), indent=1, sort_keys=True) + "\n")
