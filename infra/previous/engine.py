"""Every use of Pulumi's undocumented interfaces. `requiredPulumiVersion` in Pulumi.yaml names the oldest CLI for them.

A StackReference is no help, as its Outputs cannot decide which resources to declare.
"""

import time
from contextlib import suppress
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pulumi.runtime import proto, rpc, settings

_RETRIES = 4


def config() -> dict[str, str]:
    """All keys, which pulumi.Config cannot list, so that a misspelt one is noticed."""
    return runtime_config.get_config_env() | runtime_config.CONFIG.get()


def connection() -> object:
    """Stays the same for one run of the program. One process can make several, as in tests."""
    return settings.get_monitor()


def stack_outputs() -> dict[str, Any]:
    return _read("readStackOutputs", "name")


def resources() -> dict[str, Any]:
    """The `type` and the `outputs` of each resource in the state, by URN."""
    return _read("readStackResourceOutputs", "stackName")


def _read(function: str, argument: str) -> dict[str, Any]:
    name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    for _ in range(_RETRIES):
        # With `pulumi login --local`, a read fails if it meets the update's own write of the state.
        with suppress(Exception):
            return _invoke(function, {argument: name})
        time.sleep(0.2)
    return _invoke(function, {argument: name})


def _invoke(function: str, arguments: dict[str, str]) -> dict[str, Any]:
    # pulumi.runtime.invoke would resolve the resource references in the state, and fail, as none is registered yet.
    request = proto.ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}", acceptResources=False)
    request.args.update(arguments)
    monitor: Any = settings.get_monitor()
    answer, _ = rpc.deserialize_properties_unwrap_secrets(getattr(monitor.Invoke(request), "return"))
    return dict(answer.get("outputs", {}))
