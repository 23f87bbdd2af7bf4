"""A cluster that is there already, in the place of `Platform`."""

import os
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from tfeks.config import Config
from tfeks.manifests.namespace import owns_namespace

from .previous import live, pinned, read_previous
from .refusal import Refusal


class ExistingCluster:
    """Makes only a provider, bound to the context that `cluster.existing` names."""

    def __init__(self, config: Config) -> None:
        existing, storage, previous = config.cluster.existing, config.storage, read_previous()
        if existing is None:
            raise Refusal("cluster.existing", "is not set, but this program builds `ExistingCluster`.")
        pinned.check_volume(config, previous.pinned)
        if previous.jobs and live.moves_context(config, previous):
            live.require_context(config, previous)

        claim, made = pinned.claim_id(config, existing), not storage.claim_name
        kept = made and storage.on_destroy == "retain"
        if kept and owns_namespace(config) and previous.pinned.volume != claim:
            pulumi.log.warn(
                f"cluster.namespace: if {config.cluster.namespace} exists, the stack takes it over and limits all pods "
                "in it. To share a namespace with other work, set storage.claimName."
            )
        # Given "", the provider merges the files of KUBECONFIG as kubectl does. Given None, it takes them for one path.
        path = str(config.root / os.path.expanduser(existing.kubeconfig)) if existing.kubeconfig else ""
        self.provider = k8s.Provider(
            "existing",
            kubeconfig=path,
            context=existing.context,
            cluster_identifier=existing.context,
            upsert_existing_objects=kept,  # takes back the namespace and the claim that a destroy has left
        )
        self.kubeconfig: pulumi.Output[str] = pulumi.Output.secret(path)
        self.volumes: dict[str, pulumi.Resource] = {}
        self.ready: list[pulumi.Resource] = []
        self.outputs: dict[str, Any] = {
            "cluster_name": existing.context,
            "pinned": vars(pinned.Pinned(claim, made, deletable=made and not kept)),
        }
