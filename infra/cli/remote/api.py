"""The Kubernetes API as plain data, with every failure as one line.

The client library supplies credentials, TLS and proxies. Its typed models take seconds to import, and go unused.
"""

import json
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import urllib3
import websocket
from kubernetes.client.rest import RESTClientObject
from kubernetes.stream import ws_client

from ...workload import Manifest
from ..common import Failure
from .text import line

CONNECT_SECONDS = 8
_READ_SECONDS = 20
_GROUPS = {"jobs": "apis/batch/v1", "deployments": "apis/apps/v1"}
_open_socket: Any = ws_client.create_websocket


class Unreachable(Failure):
    """The cluster gave no answer, and may give one later."""


class Api:
    """The objects of one namespace. A path is `jobs` or `jobs/NAME`."""

    def __init__(self, configuration: Any, namespace: str) -> None:
        self.namespace = namespace
        self._configuration = configuration
        self._pool = RESTClientObject(configuration).pool_manager

    def get(self, path: str) -> Manifest | None:
        return self._request("GET", self._url(path))

    def items(self, kind: str, **query: str) -> list[Manifest]:
        return list((self._request("GET", self._url(kind, query)) or {}).get("items") or [])

    def create(self, kind: str, body: Manifest) -> None:
        if self._request("POST", self._url(kind), body) is None:
            raise Failure(f"the namespace {self.namespace} has gone. Run `pulumi up`.")

    def patch(self, path: str, body: Manifest) -> None:
        self._request("PATCH", self._url(path), body)

    def delete(self, path: str) -> None:
        self._request("DELETE", self._url(path), {"propagationPolicy": "Background"})

    def socket(self, path: str, query: dict[str, Any]) -> websocket.WebSocket:
        """Each frame's first byte is its channel."""
        headers = self._credentials() | {"sec-websocket-protocol": "v4.channel.k8s.io"}
        websocket.setdefaulttimeout(_READ_SECONDS)  # the library passes no timeout of its own
        try:
            url = "ws" + self._url(path, query).removeprefix("http")
            opened: websocket.WebSocket = _open_socket(self._configuration, url, headers)
        except websocket.WebSocketBadStatusException as error:
            raise self._refusal(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError) as error:
            raise self._unreachable(error) from None
        return opened

    def _url(self, path: str, query: dict[str, Any] | None = None) -> str:
        group = _GROUPS.get(path.partition("/")[0], "api/v1")
        url = f"{self._configuration.host}/{group}/namespaces/{self.namespace}/{path}"
        return f"{url}?{urlencode(query, doseq=True)}" if query else url

    def _credentials(self) -> dict[str, str]:
        """Asked for each time, because EKS tokens last 15 minutes."""
        return {item["key"]: item["value"] for item in self._configuration.auth_settings().values() if item["value"]}

    def _request(self, method: str, url: str, body: Manifest | None = None) -> Manifest | None:
        """None: not found."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            response = self._pool.request(
                method,
                url,
                body=None if body is None else json.dumps(body),
                headers=self._credentials() | {"Content-Type": content_type, "Accept": "application/json"},
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=_READ_SECONDS),
                retries=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        if response.status == HTTPStatus.NOT_FOUND:
            return None
        if response.status >= 300:
            raise self._refusal(response.status, response.data)
        try:
            return dict(json.loads(response.data))
        except (TypeError, ValueError):
            raise Unreachable(f"{self._configuration.host} answers, but not as a Kubernetes cluster does.") from None

    def _unreachable(self, error: BaseException) -> Unreachable:
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = line(getattr(error, "strerror", None) or error).rstrip(".")
        advice = "Check your network, and that the cluster still exists."
        return Unreachable(f"cannot reach the cluster at {self._configuration.host}: {reason}. {advice}")

    def _refusal(self, status: int, content: bytes) -> Failure:
        host = self._configuration.host
        if status == HTTPStatus.UNAUTHORIZED:
            return Failure(f"the cluster at {host} does not accept your credentials. Log in again.")
        try:
            message = json.loads(content)["message"]
        except (KeyError, TypeError, ValueError):
            message = f"HTTP status {status}"
        passing = status >= 500 or status == HTTPStatus.TOO_MANY_REQUESTS
        return (Unreachable if passing else Failure)(f"the cluster at {host} refused: {line(message)}")
