"""A stand-in for the eks provider: its two main components, with the children that pulumi-eks 4.3 gives them."""

import hashlib
import json
import os
import shutil
from importlib.metadata import version

import grpc
from pulumi.runtime import proto

from tests.engine.standins.provider import Provider, Refusal, serve
from tests.engine.standins.values import UNKNOWN, at, decode, encode, has_unknown, plain, reference

CLUSTER_INPUTS = "name version tags enabledClusterLogTypes upgradePolicy deletionProtection"
VPC_INPUTS = "endpointPrivateAccess endpointPublicAccess publicAccessCidrs"
NODE_GROUP_INPUTS = (
    "amiType capacityType diskSize forceUpdateVersion instanceTypes labels launchTemplate nodeGroupName "
    "nodeGroupNamePrefix nodeRoleArn releaseVersion remoteAccess scalingConfig subnetIds tags taints version"
)


def _pick(values: dict, keys: str) -> dict:
    return {key: values[key] for key in keys.split() if key in values}


class Component:
    """One component under construction, registered with the engine as a program would register it."""

    def __init__(self, request: proto.ConstructRequest, monitor: proto.ResourceMonitorStub) -> None:
        self.request, self.monitor = request, monitor
        self.name, self.inputs = request.name, plain(decode(request.inputs))
        self.urn = self._register(
            type=request.type,
            name=request.name,
            parent=request.parent,
            dependencies=request.dependencies,
            providers=request.providers,
            protect=request.protect,
        ).urn
        self.children: list[str] = []
        self.needs = {urn for each in request.inputDependencies.values() for urn in each.urns}

    def _register(self, **fields) -> proto.RegisterResourceResponse:
        options = {"acceptSecrets": True, "acceptResources": True, "supportsPartialValues": True}
        return self.monitor.RegisterResource(proto.RegisterResourceRequest(**options, **fields))

    def nested(self, token: str, name: str) -> str:
        """Register a component within this one; return its URN."""
        return self._register(type=token, name=name, parent=self.urn, providers=self.request.providers).urn

    def child(
        self, token: str, name: str, inputs: dict, *after: dict, parent: str = "", **options
    ) -> tuple[dict, dict]:
        """Register a resource that depends on the references `after`; return a reference to it and its outputs."""
        response = self._register(
            type=token,
            name=name,
            parent=parent or self.urn,
            custom=True,
            object=encode({key: value for key, value in inputs.items() if value is not None}),
            provider=self.request.providers.get("aws", "") if token.startswith("aws:") else "",
            dependencies=sorted(self.needs | {each["urn"] for each in after}),
            protect=self.request.protect,
            **options,
        )
        self.children.append(response.urn)
        identifier = "" if response.id == UNKNOWN else response.id
        return reference(response.urn, identifier), plain(decode(response.object))

    def look_up(self, resource: dict | str, path: str):
        """An output of the resource that an input refers to; later children depend on that resource."""
        if resource == UNKNOWN:
            return UNKNOWN
        self.needs.add(resource["urn"])
        call = proto.ResourceInvokeRequest(
            tok="pulumi:pulumi:getResource", args=encode({"urn": resource["urn"]}), acceptResources=True
        )
        state = plain(decode(getattr(self.monitor.Invoke(call), "return")))["state"]
        return at(state, path) or (UNKNOWN if self.request.dryRun else None)

    def finish(self, outputs: dict) -> proto.ConstructResponse:
        state = encode(outputs)
        self.monitor.RegisterResourceOutputs(proto.RegisterResourceOutputsRequest(urn=self.urn, outputs=state))
        needs = {key: {"urns": self.children} for key in outputs}
        return proto.ConstructResponse(urn=self.urn, state=state, stateDependencies=needs)


def _subnets(inputs: dict) -> list | str:
    lists = [inputs.get(key, []) for key in ("subnetIds", "publicSubnetIds", "privateSubnetIds")]
    return UNKNOWN if UNKNOWN in lists else [subnet for each in lists for subnet in each]


def _kubeconfig(name: str, endpoint: str, certificate: str, profile: str | None = None) -> dict:
    token = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": ["eks", "get-token", "--cluster-name", name, "--output", "json"]
        + ["--profile", profile] * bool(profile),
    }
    cluster = {"server": endpoint, "certificate-authority-data": certificate}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "kubernetes", "cluster": cluster}],
        "users": [{"name": "aws", "user": {"exec": token}}],
        "contexts": [{"name": "aws", "context": {"cluster": "kubernetes", "user": "aws"}}],
        "current-context": "aws",
    }


def _service_role(component: Component) -> tuple[dict, dict]:
    """The cluster's role, and the attachment of its policy."""
    name, policy = f"{component.name}-eksRole", "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"
    parent = component.nested("eks:index:ServiceRole", name)
    actions, service = ["sts:AssumeRole", "sts:TagSession"], {"Service": ["eks.amazonaws.com"]}
    trust = {"Version": "2012-10-17", "Statement": [{"Action": actions, "Effect": "Allow", "Principal": service}]}
    inputs = _pick(component.inputs, "tags") | {"assumeRolePolicy": json.dumps(trust)}
    role, made = component.child("aws:iam/role:Role", f"{name}-role", inputs, parent=parent)
    attachment, _ = component.child(
        "aws:iam/rolePolicyAttachment:RolePolicyAttachment",
        f"{name}-{hashlib.sha1(policy.encode()).hexdigest()[:8]}",
        {"policyArn": policy, "role": made.get("name", UNKNOWN)},
        role,
        parent=parent,
    )
    return role, attachment


def _addons(component: Component, owner: dict, cluster_name: str) -> None:
    """kube-proxy and the VPC CNI, which are added before there is any node."""
    inputs, token = component.inputs, "aws:eks/addon:Addon"
    common = _pick(inputs, "tags") | {"clusterName": cluster_name, "preserve": True}
    common |= dict.fromkeys(("resolveConflictsOnCreate", "resolveConflictsOnUpdate"), "OVERWRITE")
    proxy = {"addonName": "kube-proxy", "addonVersion": at(inputs, "kubeProxyAddonOptions.version")}
    component.child(token, f"{component.name}-kube-proxy", common | proxy, owner)
    name, options = f"{component.name}-vpc-cni", inputs.get("vpcCniOptions", {})
    values = {key: json.dumps(value) for key, value in _pick(options, "enableNetworkPolicy").items()}
    cni = {
        "addonName": "vpc-cni",
        "addonVersion": options.get("addonVersion"),
        "configurationValues": json.dumps(values),
    }
    component.child(token, name, common | cni, owner, parent=component.nested("eks:index:VpcCniAddon", name))


def cluster(component: Component) -> dict:
    inputs = component.inputs
    role, attachment = _service_role(component)
    arguments = _pick(inputs, CLUSTER_INPUTS) | {
        "roleArn": component.look_up(role, "arn"),
        "bootstrapSelfManagedAddons": True,
        "vpcConfig": _pick(inputs, VPC_INPUTS) | {"subnetIds": _subnets(inputs)},
        "accessConfig": _pick(inputs, "authenticationMode") | {"bootstrapClusterCreatorAdminPermissions": True},
    }
    child, made = component.child("aws:eks/cluster:Cluster", f"{component.name}-eksCluster", arguments, attachment)
    name, endpoint, certificate, group = (
        at(made, path) or UNKNOWN
        for path in ("name", "endpoint", "certificateAuthority.data", "vpcConfig.clusterSecurityGroupId")
    )
    kubeconfig = _kubeconfig(name, endpoint, certificate)
    known = not has_unknown(kubeconfig)
    _addons(component, child, name)
    # The component's own Kubernetes provider, which has nothing to manage under the authentication mode API.
    profile = inputs.get("providerCredentialOpts", {"profileName": os.environ.get("AWS_PROFILE")}).get("profileName")
    own = json.dumps(_kubeconfig(name, endpoint, certificate, profile)) if known else UNKNOWN
    token, release = "pulumi:providers:kubernetes", version("pulumi_kubernetes")
    component.child(token, f"{component.name}-eks-k8s", {"kubeconfig": own}, child, version=release)
    # Managed nodes are in EKS's own group, which these outputs name only if the component makes no others.
    if not inputs.get("skipDefaultSecurityGroups", inputs.get("autoMode", {}).get("enabled")):
        group = "sg-without-managed-nodes" if known else UNKNOWN
    core = _pick(inputs, "vpcId publicSubnetIds privateSubnetIds tags") | {
        "cluster": child,
        "clusterIamRole": role,
        "endpoint": endpoint,
        "instanceRoles": inputs.get("instanceRoles", []),
        "nodeGroupOptions": {},
        "subnetIds": _subnets(inputs),
    }
    return {
        "core": core,
        "eksCluster": child,
        "instanceRoles": core["instanceRoles"],
        "kubeconfig": kubeconfig if known else UNKNOWN,
        "kubeconfigJson": json.dumps(kubeconfig) if known else UNKNOWN,
        "clusterSecurityGroupId": group,
        "nodeSecurityGroupId": group,
    }


def managed_node_group(component: Component) -> dict:
    inputs = component.inputs
    if ("nodeRole" in inputs) == ("nodeRoleArn" in inputs):
        raise Refusal("A managed node group needs exactly one of nodeRole and nodeRoleArn.")
    owner = inputs["cluster"]
    core = owner if owner == UNKNOWN or "urn" not in owner else component.look_up(owner, "core")
    if core == UNKNOWN:
        core = {"cluster": UNKNOWN, "subnetIds": UNKNOWN}
    defaults = {
        "clusterName": inputs.get("clusterName") or component.look_up(core["cluster"], "name"),
        "subnetIds": core.get("privateSubnetIds") or core["subnetIds"],
    }
    if "nodeRole" in inputs:
        defaults["nodeRoleArn"] = component.look_up(inputs["nodeRole"], "arn")
    if "launchTemplate" not in inputs:
        defaults["version"] = component.look_up(core["cluster"], "version")
    child, _ = component.child(
        "aws:eks/nodeGroup:NodeGroup",
        component.name,
        defaults | _pick(inputs, NODE_GROUP_INPUTS),
        ignoreChanges=["scalingConfig.desiredSize"] if inputs.get("ignoreScalingChanges") else [],
    )
    return {"nodeGroup": child, "placementGroupName": ""}


COMPONENTS = {"eks:index:Cluster": cluster, "eks:index:ManagedNodeGroup": managed_node_group}


class Eks(Provider):
    sdk = "pulumi_eks"

    def Construct(self, request, context):
        if request.type not in COMPONENTS:
            raise Refusal(f"The eks stand-in cannot construct {request.type}; add it to COMPONENTS.")
        if not shutil.which("aws"):
            raise Refusal("Could not find aws CLI for EKS.")
        with grpc.insecure_channel(request.monitorEndpoint) as channel:
            component = Component(request, proto.ResourceMonitorStub(channel))
            return component.finish(COMPONENTS[request.type](component))


if __name__ == "__main__":
    serve(Eks())
