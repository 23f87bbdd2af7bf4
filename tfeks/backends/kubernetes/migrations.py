"""What lets the commands use the Jobs and run directories of earlier releases, which outlast `pulumi up`.

The first release's runs have no `keys` and no origin.json. They are read like any other with those left empty, so
`retry` can start one again only while it has its Job.
"""

from typing import Any

from ...agent.record import RunRecord
from ...manifests import Manifest
from ...manifests.template import own_containers


def retry_keys(stored: RunRecord) -> dict[str, Any]:
    """`successPolicy: Lead` was once stored as a default. Given as a setting, it would hide a worker's failure."""
    keys = dict(stored.keys)
    if keys.get("successPolicy") == "Lead" and not stored.lead_decides:
        del keys["successPolicy"]
    return keys


def drop_from_scratch(pod: Manifest) -> None:
    """`retry --from-scratch` once left this variable in the Job, whose launcher would start over again."""
    for container in own_containers(pod):
        container["env"] = [each for each in container["env"] if each["name"] != "TFEKS_FROM_SCRATCH"]
