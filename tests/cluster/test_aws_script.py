"""`make test-aws` from end to end. The test cluster is EKS, moto has the instances, and the workers have no GPU."""

import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import boto3
import pytest
from moto import mock_aws

from tests.aws import __main__ as command
from tests.cluster.harness import access
from tests.cluster.harness.like_eks import like_eks
from tests.engine.project import Project, standing_in_for_eks

# The stack has the same cluster-wide objects as those tests.
pytestmark = pytest.mark.xdist_group("eks-objects")


def test_it_trains_loses_a_node_parks_fetches_and_leaves_nothing(tmp_path, monkeypatch):
    project, over = Project(tmp_path / "project"), threading.Event()
    variables = project.env | standing_in_for_eks(access.kubeconfig()) | {"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    variables["AWS_ENDPOINT_URL_STS"] = "http://127.0.0.1:1"  # for `tfeks doctor`, which moto does not reach
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(command, "secrets", mock.Mock(token_hex=lambda _: "abcdef"))

    def play_the_nodes(ec2, nodes):
        """The instance that is terminated takes a pod with it, with no time to save. The other is then released."""
        while not over.wait(0.5):
            if "terminated" in str(ec2.describe_instances(InstanceIds=nodes)):
                pods = ["--namespace=training", "--selector=batch.kubernetes.io/job-completion-index=0"]
                access.kubectl("delete", "pods", *pods, "--force")
                return ec2.terminate_instances(InstanceIds=nodes)

    with like_eks(), mock.patch.dict(os.environ, variables, clear=True), mock_aws(), ThreadPoolExecutor(1) as pool:
        ec2 = boto3.Session().client("ec2", "us-west-2")
        tags = [{"Key": "tfeks:stack", "Value": "test-abcdef"}, {"Key": "Name", "Value": "cluster-gpu"}]
        named = [{"ResourceType": "instance", "Tags": tags}]
        made = ec2.run_instances(ImageId="ami-12345678", MinCount=2, MaxCount=2, TagSpecifications=named)["Instances"]
        pool.submit(play_the_nodes, ec2, [each["InstanceId"] for each in made])
        try:
            status = command.main(["--folder", str(project.directory), "--set", "tfeks:training.worker.gpus=0"])
        finally:
            over.set()

    report = (project.directory / "report.md").read_text()
    assert (status, report.count("| passed |"), "Left behind: nothing" in report) == (0, 9, True), report
    assert "on CPU and CPU, resumed at" in report
    assert not access.kubectl("get", "namespace", "training", "--ignore-not-found")
