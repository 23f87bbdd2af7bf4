"""The keys of a served model. docs/reference/configuration.md is generated from these models."""

from typing import Annotated

from ..catalog import versions
from . import fields as f
from .fields import Ingress, Section, between, key


class ServingRequests(Section):
    cpu: f.Millicores = key("150m", "CPU that a replica reserves.")
    memory: f.Bytes = key("512Mi", "Memory that a replica reserves.")


class ServingLimits(Section):
    cpu: f.Millicores = key(1, "Past this a replica is throttled.")
    memory: f.Bytes = key("2Gi", "Past this a replica is killed.")


class ServingResources(Section):
    requests: ServingRequests = key({}, "")
    limits: ServingLimits = key({}, "")


class ServingSpec(Section):
    run: f.RunId | None = key(
        None, "Id of the run whose `model/` is [served](../guides/serving.md). Unset: nothing is."
    )
    min_replicas: Annotated[int, between(1, 1000)] = key(1, "Fewest replicas.")
    max_replicas: Annotated[int, between(1, 1000)] = key(4, "Most replicas.")
    cpu_percent: Annotated[int, between(1, 10000)] = key(70, "The mean CPU use to scale for, against the request.")
    resources: ServingResources = key({}, "")
    image: f.Image = key(versions.SERVING_IMAGE, "The server's image. It needs `sh`.")
    command: f.Command | None = key(None, "Another server, which listens on port 8501. Unset: TensorFlow Serving.")
    ingress: Ingress | None = key(None, "Publish the model, which has no login of its own.")
