"""The AWS resources fit each other and the pods."""

import base64
import email
import ipaddress
import json
import re
from functools import cache

import pytest
import yaml

from tests.engine.standins.values import is_secret
from tests.infra.mocks import ACCOUNT, KUBECONFIG, REGION, ZONES, Cloud, Result, run
from tfeks.catalog import versions

EVERYTHING = REGION | {
    "tfeks:cluster": {"admins": [f"arn:aws:iam::{ACCOUNT}:role/team/admin"]},
    "tfeks:storage": {"datasets": {"images": "s3://bucket/train"}},
    "tfeks:tensorboard": {"enabled": True},
    "tfeks:serving": {"run": "digits-1a2b3c4d"},
    "tfeks:ci": {"githubRepository": "owner/name"},
}
# AWS has no tags for these.
UNTAGGED = {
    *("aws:Route", "aws:RouteTableAssociation", "aws:RolePolicy", "aws:RolePolicyAttachment"),
    *("aws:MountTarget", "aws:BackupPolicy", "aws:AccessPolicyAssociation"),
}


@cache
def stack() -> Result:
    return run(EVERYTHING)


def with_gpu_nodes(cloud: Cloud | None = None, **nodes) -> Result:
    return run(REGION | {"tfeks:cluster": {"gpuNodes": nodes}}, cloud)


def gpu_zone(result: Result) -> str:
    (subnet_id,) = result.one("eks:ManagedNodeGroup", "gpu")["subnetIds"]
    return next(each["availabilityZone"] for each in result.all("aws:Subnet") if each.outputs["id"] == subnet_id)


def test_every_kubernetes_object_uses_the_provider_that_is_bound_to_the_cluster():
    provider, cluster = stack().one("pulumi:kubernetes"), stack().one("eks:Cluster")
    assert provider["kubeconfig"] == cluster.outputs["kubeconfigJson"]
    assert provider["clusterIdentifier"] == cluster.outputs["clusterSecurityGroupId"]
    assert {each.request.provider.rpartition("::")[0] for each in stack().objects()} == {provider.urn}


def test_the_kubeconfig_is_secret():
    assert is_secret(stack().exports["kubeconfig"])
    assert json.loads(stack().outputs["kubeconfig"]) == KUBECONFIG


def test_the_connection_has_the_same_kubeconfig_and_is_not_secret(tmp_path):
    (tmp_path / "__main__.py").write_text(
        "import pathlib, pulumi\n"
        "from tfeks.infra import Platform, load_config\n"
        "pulumi.export('connection', Platform('platform', load_config(pathlib.Path())).connection)\n"
    )
    result = run(REGION, main=tmp_path / "__main__.py")
    assert result.exports["connection"] == {"kubeconfig": stack().outputs["kubeconfig"]}


@pytest.mark.parametrize("settings", [{}, {"aws:profile": "research"}])
def test_the_shells_profile_is_stored_nowhere(settings, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "laptop")
    stored = json.dumps(run(REGION | settings).state)
    assert "laptop" not in stored and ("research" in stored) == bool(settings)


def test_the_kubeconfig_uses_the_identity_that_made_the_cluster():
    role = f"arn:aws:iam::{ACCOUNT}:role/deploy"
    result = run(REGION | {"aws:profile": "research", "aws:assumeRoles": [{"roleArn": role}]})
    for text in (result.outputs["kubeconfig"], result.one("pulumi:kubernetes")["kubeconfig"]):
        assert json.loads(text)["users"][0]["user"]["exec"]["args"][-4:] == [
            "--profile",
            "research",
            "--role-arn",
            role,
        ]


def test_the_job_waits_for_nodes_addons_and_mount_targets():
    needs, metrics = stack().needs(stack().one("kubernetes:Job")), stack().one("aws:Addon", "metrics").urn
    assert metrics not in needs  # only a served model has a use for it
    kinds = "eks:ManagedNodeGroup aws:Addon aws:MountTarget aws:SecurityGroupIngressRule aws:PodIdentityAssociation"
    for kind in [*kinds.split(), "kubernetes:DaemonSet", "kubernetes:PersistentVolume"]:
        assert stack().all(kind) and {each.urn for each in stack().all(kind)} - {metrics} <= needs, kind
    assert stack().one("kubernetes:Deployment", "autoscaler").urn in needs


def test_nodes_wait_for_their_routes_and_permissions():
    role = stack().one("aws:Role", "nodes").outputs
    grants = [each for each in stack().all("aws:RolePolicyAttachment") if each["role"] == role["name"]]
    routes = [*stack().all("aws:Route"), *stack().all("aws:RouteTableAssociation")]
    for group in stack().all("eks:ManagedNodeGroup"):
        assert group["nodeRoleArn"] == role["arn"]
        assert grants and {each.urn for each in (*grants, *routes)} <= stack().needs(group)


def test_addons_wait_for_a_node_without_taints_and_are_pinned():
    (untainted,) = (group for group in stack().all("eks:ManagedNodeGroup") if "taints" not in group.inputs)
    cluster = stack().one("eks:Cluster")
    installed = {
        "vpc-cni": cluster["vpcCniOptions"]["addonVersion"],
        "kube-proxy": cluster["kubeProxyAddonOptions"]["version"],
    }
    for addon in stack().all("aws:Addon"):
        assert untainted.urn in stack().needs(addon)
        installed[addon["addonName"]] = addon["addonVersion"]
    assert installed == {name: Cloud().getAddonVersion(name, cluster["version"])["version"] for name in versions.ADDONS}
    assert {group["version"] for group in stack().all("eks:ManagedNodeGroup")} == {cluster["version"]}


@pytest.mark.parametrize("version", versions.KUBERNETES)
def test_the_autoscaler_has_the_clusters_minor_version(version):
    assert f":v{version}." in versions.KUBERNETES[version].autoscaler_image


@pytest.mark.parametrize(
    ("kind", "name", "group"),
    [
        ("Job", "", "gpu"),
        ("DaemonSet", "", "gpu"),
        ("Deployment", "autoscaler", "system"),
        ("Deployment", "tensorboard", "system"),
        ("Deployment", "serving", "system"),
    ],
)
def test_pods_select_and_tolerate_their_group_alone(kind, name, group):
    pod = stack().one(f"kubernetes:{kind}", name)["spec"]["template"]["spec"]
    tolerated = {(each["key"], each["effect"].upper()) for each in pod.get("tolerations", [])}
    (selected,) = (
        each for each in stack().all("eks:ManagedNodeGroup") if pod["nodeSelector"].items() <= each["labels"].items()
    )
    assert selected is stack().one("eks:ManagedNodeGroup", group)
    assert {(each["key"], each["effect"].replace("_", "")) for each in selected.inputs.get("taints", [])} == tolerated


def test_the_file_system_admits_the_security_group_of_the_nodes():
    cluster, rule = stack().one("eks:Cluster"), stack().one("aws:SecurityGroupIngressRule")
    assert cluster["skipDefaultSecurityGroups"]
    assert not any("vpcSecurityGroupIds" in each.inputs for each in stack().all("aws:LaunchTemplate"))
    assert rule["referencedSecurityGroupId"] == cluster.outputs["clusterSecurityGroupId"]
    assert {tuple(each["securityGroups"]) for each in stack().all("aws:MountTarget")} == {(rule["securityGroupId"],)}


def test_pods_cannot_reach_the_nodes_credentials_or_other_runs():
    templates = {each.outputs["id"]: each for each in stack().all("aws:LaunchTemplate")}
    for group in stack().all("eks:ManagedNodeGroup"):
        options = templates[group["launchTemplate"]["id"]]["metadataOptions"]
        assert (options["httpTokens"], options["httpPutResponseHopLimit"]) == ("required", 1)
    assert stack().one("eks:Cluster")["vpcCniOptions"]["enableNetworkPolicy"]


def test_an_oom_kill_on_the_stacks_nodes_spares_the_launcher():
    message = email.message_from_bytes(base64.b64decode(stack().one("aws:LaunchTemplate", "gpu")["userData"]))
    (part,) = message.get_payload()
    assert (part.get_content_type(), message.defects) == ("application/node.eks.aws", [])
    assert yaml.safe_load(part.get_payload())["spec"]["kubelet"]["config"]["singleProcessOOMKill"] is True


def test_all_that_aws_can_tag_names_the_project_and_stack():
    resources = [each for each in stack().resources.values() if each.kind.startswith(("aws:", "eks:"))]
    launched = stack().one("aws:LaunchTemplate", "gpu")["tagSpecifications"]
    assert {"instance", "volume"} <= {each["resourceType"] for each in launched}
    for each in (*(each for each in resources if each.kind not in UNTAGGED), *launched):
        assert each["tags"].items() >= {"tfeks:project": "tfeks", "tfeks:stack": "dev"}.items()


def test_the_autoscaler_finds_this_cluster_and_has_its_identity_before_it_starts():
    deployment = stack().one("kubernetes:Deployment", "autoscaler")
    identity, pod = stack().one("aws:PodIdentityAssociation", "autoscaler"), deployment["spec"]["template"]["spec"]
    assert identity["serviceAccount"] == pod["serviceAccountName"]
    assert identity["namespace"] == deployment["metadata"]["namespace"]
    assert identity.urn in stack().needs(deployment)
    tag = f"k8s.io/cluster-autoscaler/{stack().one('eks:Cluster')['name']}"
    assert any(word.endswith(tag) for word in pod["containers"][0]["command"])
    assert f'/{tag}"' in stack().one("aws:RolePolicy", "autoscaler")["policy"]


@pytest.mark.parametrize(
    ("instance_type", "nvidia"), [("g5.xlarge", True), ("g9.xlarge", True), ("m6i.2xlarge", False), ("m9.large", False)]
)
def test_image_label_and_plugin_follow_the_instance_type(instance_type, nvidia):
    cluster = {"gpuNodes": {"instanceType": instance_type}}
    result = run(REGION | {"tfeks:cluster": cluster, "tfeks:training": {"worker": {"gpus": int(nvidia)}}})
    group = result.one("eks:ManagedNodeGroup", "gpu")
    assert group["amiType"].endswith("NVIDIA") == nvidia
    assert ("k8s.amazonaws.com/accelerator" in group["labels"]) == nvidia
    assert all(re.fullmatch(r"[a-z0-9-]+", value) for value in group["labels"].values())
    assert bool(result.all("kubernetes:DaemonSet")) == nvidia


def test_spot_nodes_go_where_all_their_types_are_offered():
    offerings = {"g4dn.xlarge": ["us-west-2a", "us-west-2c"], "g5.xlarge": ["us-west-2b", "us-west-2c"]}
    result = with_gpu_nodes(Cloud(offerings=offerings), spot=True, extraInstanceTypes=["g5.xlarge"])
    group = result.one("eks:ManagedNodeGroup", "gpu")
    assert (group["capacityType"], group["instanceTypes"]) == ("SPOT", list(offerings))
    assert gpu_zone(result) == "us-west-2c"

    node_subnets = {subnet for each in result.all("eks:ManagedNodeGroup") for subnet in each["subnetIds"]}
    assert {each["subnetId"] for each in result.all("aws:MountTarget")} == node_subnets
    ranges = [ipaddress.ip_network(each["cidrBlock"]) for each in result.all("aws:Subnet")]
    assert all(each.subnet_of(ipaddress.ip_network(result.one("aws:Vpc")["cidrBlock"])) for each in ranges)
    assert sum(a.overlaps(b) for a in ranges for b in ranges) == len(ranges)


def test_zones_that_eks_rejects_are_never_used():
    zones = {"us-west-2-lax-1a": "usw2-lax1-az1"} | ZONES | {"us-west-2a": "use1-az3"}
    result = with_gpu_nodes(Cloud(zones=zones))
    assert {each["availabilityZone"] for each in result.all("aws:Subnet")} == {"us-west-2b", "us-west-2c"}


def test_the_gpu_group_moves_only_when_told_to_or_when_its_zone_lacks_the_type():
    first = with_gpu_nodes(Cloud(offerings={"g4dn.xlarge": ["us-west-2d"]}))
    later = Cloud(offerings={"g5.xlarge": ["us-west-2b"]}, last_outputs=first.outputs)
    assert gpu_zone(with_gpu_nodes(later)) == gpu_zone(first)
    assert gpu_zone(with_gpu_nodes(later, zone="us-west-2c")) == "us-west-2c"
    moved = with_gpu_nodes(later, instanceType="g5.xlarge")
    assert gpu_zone(moved) == "us-west-2b"
    assert moved.one("eks:Cluster").inputs == first.one("eks:Cluster").inputs


@pytest.mark.parametrize(
    ("offered", "nodes", "message"),
    [([], {}, "instanceType: no zone"), (["us-west-2b"], {"zone": "us-west-2a"}, "zone: us-west-2a .* Use us-west-2b")],
)
def test_a_type_that_is_not_offered_is_refused_before_anything_is_made(offered, nodes, message):
    result = with_gpu_nodes(Cloud(offerings={"g4dn.xlarge": offered}), **nodes)
    assert re.search(message, result.refusal)
    assert not result.resources


def test_the_creator_gets_no_second_access_entry_whoever_deploys_later():
    creator, other = f"arn:aws:iam::{ACCOUNT}:role/sso/Admin", f"arn:aws:iam::{ACCOUNT}:user/other"
    config = REGION | {"tfeks:cluster": {"admins": [creator, other, other]}}
    first = run(config, Cloud(caller=f"arn:aws:sts::{ACCOUNT}:assumed-role/Admin/someone"))
    for result in (first, run(config, Cloud(caller=other, last_outputs=first.outputs))):
        assert [each["principalArn"] for each in result.all("aws:AccessEntry")] == [other]
        assert result.one("aws:AccessPolicyAssociation")["principalArn"] == other


def test_an_admin_keeps_access_until_the_objects_are_destroyed():
    assert stack().one("aws:AccessPolicyAssociation").urn in stack().needs(stack().one("pulumi:kubernetes"))


@pytest.mark.parametrize("options", [{"preview": True}, {"cloud": Cloud(silent=True)}], ids=["preview", "silent"])
def test_the_same_resources_are_declared_when_outputs_are_unknown(options):
    result = run(EVERYTHING, **options)
    assert result.resources.keys() == stack().resources.keys()
    assert result.one("kubernetes:Job").inputs == stack().one("kubernetes:Job").inputs
