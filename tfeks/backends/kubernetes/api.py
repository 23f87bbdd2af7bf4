"""The Kubernetes API as plain data, with every failure as one line."""

import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import urllib3
from kubernetes import client

from ...errors import AlreadyExists, Failure, Unreachable
from ...manifests import Manifest, queue
from ...text import line

T = TypeVar("T")
R = TypeVar("R")
_AT_ONCE = 8  # requests
_TIMEOUTS = (8, 20)  # seconds to connect, and to read
_GROUPS = {
    "jobs": "apis/batch/v1",
    "deployments": "apis/apps/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "networkpolicies": "apis/networking.k8s.io/v1",
    "workloads": f"apis/{queue.API}",
}


def together(request: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """After a failure or Ctrl-C, those that have not begun are dropped."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(request, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Api:
    """The objects of one namespace. A path is `jobs` or `jobs/NAME`."""

    def __init__(self, configuration: Any, namespace: str) -> None:
        configuration.retries, configuration.connection_pool_maxsize = False, _AT_ONCE
        self.namespace, self._configuration, self._client = namespace, configuration, client.ApiClient(configuration)

    def get(self, path: str) -> Manifest | None:
        return self._request("GET", path)

    def items(self, kind: str, **query: str) -> list[Manifest]:
        return list((self._request("GET", kind, None, **query) or {}).get("items") or [])

    def create(self, kind: str, body: Manifest) -> Manifest:
        # Otherwise the server would drop a misspelt field of a pod template.
        if (made := self._request("POST", kind, body, fieldValidation="Strict")) is None:
            raise Failure(f"the namespace {self.namespace} has gone. Run `pulumi up`.")
        return made

    def patch(self, path: str, body: Manifest) -> Manifest | None:
        return self._request("PATCH", path, body)

    def delete(self, path: str, propagation: str = "Background", uid: str | None = None) -> None:
        """With `uid`, raises AlreadyExists if another object has the name by now."""
        self._request("DELETE", path, {"propagationPolicy": propagation, "preconditions": {"uid": uid} if uid else {}})

    def may(self, verb: str, kind: str) -> bool:
        spec = {"resourceAttributes": {"namespace": self.namespace, "verb": verb, "resource": kind}}
        review = {"kind": "SelfSubjectAccessReview", "spec": spec}
        return bool(self.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)["status"]["allowed"])

    def user(self) -> str:
        """Who the cluster takes the caller for. Of an IAM principal's ARN, just the name at its end."""
        review = self.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"})
        name: str = review["status"]["userInfo"]["username"]
        return name.rpartition("/")[2] if name.startswith("arn:") else name

    def connect(self, how: Callable[..., Any], action: str, pod: str, **options: Any) -> Any:
        """`how` is from `kubernetes.stream`, which patches the client that it is given, so it gets its own."""
        pods = client.CoreV1Api(client.ApiClient(self._configuration))
        try:
            return how(getattr(pods, f"connect_get_namespaced_pod_{action}"), pod, self.namespace, **options)
        except client.ApiException as error:
            if status := getattr(error.__context__, "status_code", None):
                raise self._refusal(status, getattr(error.__context__, "resp_body", b"")) from None
            raise self._unreachable(error) from None

    def _request(self, method: str, path: str, body: Manifest | None = None, **query: str) -> Manifest | None:
        """None: not found. The library's typed APIs would take a second to import."""
        url = f"/{_GROUPS.get(path.partition('/')[0], 'api/v1')}/namespaces/{self.namespace}/{path}"
        url = path if path.startswith("/") else url
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        request = self._client.param_serialize(method, url, None, query, headers, body, auth_settings=["BearerToken"])
        try:
            response = self._client.call_api(*request, _request_timeout=_TIMEOUTS)
            content = response.read()
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            raise self._unreachable(error) from None
        if response.status == 404:
            return None
        if response.status >= 300:
            raise self._refusal(response.status, content)
        try:
            return dict(json.loads(content))
        except (TypeError, ValueError):
            raise Unreachable(f"{self._configuration.host} answers, but not as a Kubernetes cluster does.") from None

    def _unreachable(self, error: BaseException) -> Unreachable:
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = line(getattr(error, "strerror", None) or error).rstrip(".")
        advice = "Check your network, and that the cluster still exists."
        return Unreachable(f"cannot reach the cluster at {self._configuration.host}: {reason}. {advice}")

    def _refusal(self, status: int, content: bytes) -> Failure:
        cluster = f"the cluster at {self._configuration.host}"
        if status == 401:
            return Failure(f"{cluster} does not accept your credentials. Log in again.")
        try:
            message = json.loads(content)["message"]
        except (KeyError, TypeError, ValueError):
            message = f"HTTP status {status}"
        if re.search(r'failed calling webhook "[mv]job\.kb\.io"', message):
            kubectl = f"kubectl -n {self.namespace}"
            return Unreachable(
                "Kueue does not answer, so no Job can be made or changed for now. It usually restarts by itself: "
                f"see `kubectl -n kueue-system get pods`. Meanwhile `{kubectl} logs job/RUN` shows a run's output, and "
                f"`{kubectl} delete job RUN` frees its GPUs and keeps its checkpoints."
            )
        kind = AlreadyExists if status == 409 else Unreachable if status >= 500 or status == 429 else Failure
        return kind(f"{cluster} refused: {line(message)}")
