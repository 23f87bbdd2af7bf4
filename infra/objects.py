"""Plain Kubernetes objects as typed resources."""

from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import pulumi
import pulumi_kubernetes as k8s

from tfeks.manifests import Manifest, queue

T = TypeVar("T")
_ARGUMENTS = {
    "automountServiceAccountToken": "automount_service_account_token",
    "binaryData": "binary_data",
    "roleRef": "role_ref",
    "stringData": "string_data",
}


def address(item: Manifest) -> str:
    """Pulumi's id of the object."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def after(resources: Sequence[pulumi.Resource], value: T) -> pulumi.Output[T]:
    """`value` as an input that depends on `resources`. Unlike their outputs, it is known in every preview."""
    return pulumi.Output.all(*(resource.urn for resource in resources)).apply(lambda _: value)


class _KueueObject(pulumi.CustomResource):
    """The SDK's CustomResource takes only a `spec`, and a WorkloadPriorityClass has none."""

    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions, **fields: Any) -> None:
        super().__init__(
            f"kubernetes:{queue.API}:{kind}", name, {"apiVersion": queue.API, "kind": kind, **fields}, opts
        )


def _resource_type(api_version: str, kind: str) -> Any:
    if api_version == queue.API:
        return partial(_KueueObject, kind)
    group, _, version = api_version.rpartition("/")
    return getattr(import_module(f"pulumi_kubernetes.{group.partition('.')[0] or 'core'}.{version}"), kind)


class ObjectMaker:
    """Makes the objects of one component through one provider."""

    def __init__(self, parent: pulumi.Resource, prefix: str, provider: k8s.Provider) -> None:
        self._parent, self._prefix, self._provider = parent, prefix, provider

    def __call__(
        self,
        manifest: Manifest,
        needs: Sequence[pulumi.Resource] = (),
        *,
        name: str | None = None,
        replaced_with: Sequence[pulumi.Resource] = (),
        **options: Any,
    ) -> pulumi.CustomResource:
        """The object is deleted before any of `replaced_with` is replaced, and made again afterwards."""
        kind, metadata = manifest["kind"], manifest["metadata"]
        arguments = {_ARGUMENTS.get(key, key): value for key, value in manifest.items()}
        del arguments["apiVersion"], arguments["kind"]
        if replaced_with:
            # The engine asks the provider what an unknown `metadata` would mean, and it answers: a replacement.
            arguments["metadata"] = after(replaced_with, metadata)
        resource: pulumi.CustomResource = _resource_type(manifest["apiVersion"], kind)(
            f"{self._prefix}-{name or kind.lower() + '-' + metadata['name']}",
            **arguments,
            opts=pulumi.ResourceOptions(
                parent=self._parent,
                provider=self._provider,
                depends_on=[*needs, *replaced_with],
                # Names are fixed, so a replacement cannot exist beside what it replaces.
                delete_before_replace=True,
                **options,
            ),
        )
        return resource

    def each(
        self, manifests: Iterable[Manifest], needs: Sequence[pulumi.Resource] = (), **options: Any
    ) -> list[pulumi.Resource]:
        return [self(item, needs, **options) for item in manifests]

    def in_order(self, manifests: Iterable[Manifest], needs: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        """For objects that refer to the ones before them."""
        made: list[pulumi.Resource] = []
        for item in manifests:
            made.append(self(item, [*needs, *made]))
        return made
