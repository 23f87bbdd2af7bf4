"""What the test cluster must refuse, since other tests would pass if it did not."""

import json
import subprocess

import pytest

from tests.cluster.harness.access import PYTHON_IMAGE, kubectl
from tests.tools import ToolError


def test_nothing_is_routed_out_of_the_namespace():
    routes = json.loads(subprocess.check_output(["ip", "-json", "route"]))
    assert [route["dev"] for route in routes] == ["cluster0"]


def test_pod_security_is_enforced(deployment):
    kubectl("create", "namespace", deployment.namespace)
    kubectl("label", "namespace", deployment.namespace, "pod-security.kubernetes.io/enforce=restricted")
    deployment.kubectl("wait", "serviceaccount/default", "--for=create")
    with pytest.raises(ToolError, match="violates PodSecurity"):
        deployment.kubectl("run", "careless", f"--image={PYTHON_IMAGE}")
