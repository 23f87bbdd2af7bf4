"""The stand-in providers keep the rules that tests of the real program rely on."""

import json

PROGRAM = """
import pulumi, pulumi_aws as aws, pulumi_eks as eks, pulumi_kubernetes as k8s

config = pulumi.Config()
vpc = aws.ec2.Vpc("vpc", cidr_block="10.0.0.0/16")
subnet = aws.ec2.Subnet("subnet", vpc_id=vpc.id, availability_zone=aws.get_availability_zones().names[0])
role = aws.iam.Role("nodes", assume_role_policy="{}")
cluster = eks.Cluster("cluster", private_subnet_ids=[subnet.id], skip_default_security_groups=True)
nodes = eks.ManagedNodeGroup("gpu", cluster=cluster, node_role=role, instance_types=[config.require("type")])
bound = k8s.Provider("eks", kubeconfig=cluster.kubeconfig_json, cluster_identifier=cluster.eks_cluster.arn)
options = pulumi.ResourceOptions(provider=bound, depends_on=[nodes])
k8s.core.v1.ConfigMap("named", metadata={"name": "named"}, data={"a": config.require("type")}, opts=options)
k8s.core.v1.Secret("token", string_data={"token": "hunter2"}, opts=options)
aws.efs.FileSystem("kept", opts=pulumi.ResourceOptions(retain_on_delete=True))
pulumi.export("found", aws.efs.FileSystem.get("found", "fs-0123").arn)
pulumi.export("group", cluster.cluster_security_group_id)
pulumi.export("worn", cluster.eks_cluster.vpc_config.cluster_security_group_id)
pulumi.export("nodes_of", nodes.node_group.cluster_name)
pulumi.export("cluster", cluster.core.cluster.name)
"""


def test_an_eks_stack_is_previewed_created_changed_and_destroyed(new_project):
    project = new_project(PROGRAM)
    project.configure({"aws:region": "us-west-2", "tfeks:type": "g4dn.xlarge"})
    assert ("create", "aws:eks/nodeGroup:NodeGroup", "gpu") in project.changes()
    assert project.journal() == []

    project.up()
    outputs = project.outputs()
    assert outputs["group"] == outputs["worn"]
    assert outputs["nodes_of"] == outputs["cluster"]
    assert outputs["found"].endswith("file-system/fs-0123")
    assert "hunter2" not in json.dumps([project.state(), project.journal()])
    project.refresh("--expect-no-changes")
    assert project.changes() == []

    done = len(project.journal())
    project.configure({"aws:region": "us-west-2", "tfeks:type": "g5.xlarge"})
    project.up()
    changes = [(entry["op"], entry["name"]) for entry in project.journal()[done:]]
    assert changes == [("create", "gpu"), ("delete", "named"), ("create", "named"), ("delete", "gpu")]

    done = len(project.journal())
    project.destroy()
    deleted = [entry["name"] for entry in project.journal()[done:]]
    assert deleted.index("named") < deleted.index("gpu") < deleted.index("cluster-eksCluster")
    assert "kept" not in deleted
