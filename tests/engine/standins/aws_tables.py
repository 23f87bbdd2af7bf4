"""What the aws stand-in knows about AWS."""

import os
from dataclasses import dataclass, field

ACCOUNT = "123456789012"


@dataclass(frozen=True)
class Kind:
    """Templates are filled from the inputs, `account`, `region`, `token` (random) and, after `id`, `id`."""

    id: str = "{token}"
    arn: str = ""
    # Properties whose change replaces the resource, separated by spaces.
    replacing: str = ""
    # The property that is named after the resource when the program leaves it out.
    named_by: str = ""
    computed: dict = field(default_factory=dict)


def _arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{'' if service == 'iam' else '{region}'}:{{account}}:{resource}"


def _ec2(prefix: str, resource: str, replacing: str, **more) -> Kind:
    return Kind(prefix + "-{token}", _arn("ec2", resource + "/{id}"), replacing, **more)


_RULE = _ec2("sgr", "security-group-rule", "securityGroupId")

# Keyed by module and class. A type that is missing here is created all the same, and never replaced.
KINDS = {
    "ec2:Vpc": _ec2("vpc", "vpc", "cidrBlock", computed={"defaultSecurityGroupId": "sg-{token}"}),
    "ec2:Subnet": _ec2("subnet", "subnet", "vpcId cidrBlock availabilityZone availabilityZoneId"),
    "ec2:InternetGateway": _ec2("igw", "internet-gateway", ""),
    "ec2:Eip": _ec2("eipalloc", "elastic-ip", "domain", computed={"allocationId": "{id}", "publicIp": "192.0.2.1"}),
    "ec2:NatGateway": _ec2("nat", "natgateway", "allocationId subnetId connectivityType"),
    "ec2:RouteTable": _ec2("rtb", "route-table", "vpcId"),
    "ec2:Route": Kind("r-{token}", replacing="routeTableId destinationCidrBlock"),
    "ec2:RouteTableAssociation": Kind("rtbassoc-{token}", replacing="subnetId gatewayId"),
    "ec2:VpcEndpoint": _ec2("vpce", "vpc-endpoint", "vpcId serviceName vpcEndpointType"),
    "ec2:SecurityGroup": _ec2("sg", "security-group", "name namePrefix description vpcId", named_by="name"),
    "ec2:SecurityGroupRule": Kind(
        "sgrule-{token}",
        replacing="type securityGroupId sourceSecurityGroupId protocol fromPort toPort cidrBlocks self",
    ),
    "vpc:SecurityGroupIngressRule": _RULE,
    "vpc:SecurityGroupEgressRule": _RULE,
    "ec2:LaunchTemplate": _ec2(
        "lt",
        "launch-template",
        "name namePrefix",
        named_by="name",
        computed={"latestVersion": 1, "defaultVersion": 1},
    ),
    "ec2:PlacementGroup": Kind("{name}", _arn("ec2", "placement-group/{name}"), "name strategy", "name"),
    "autoscaling:Tag": Kind(replacing="autoscalingGroupName tag.key"),
    "cloudwatch:LogGroup": Kind("{name}", _arn("logs", "log-group:{name}"), "name namePrefix", "name"),
    "iam:Role": Kind("{name}", _arn("iam", "role/{name}"), "name namePrefix path", "name"),
    "iam:Policy": Kind(_arn("iam", "policy/{name}"), "{id}", "name namePrefix path description", named_by="name"),
    "iam:RolePolicy": Kind("{role}:{name}", replacing="name namePrefix role", named_by="name"),
    "iam:RolePolicyAttachment": Kind("{role}/{policyArn}", replacing="role policyArn"),
    "iam:OpenIdConnectProvider": Kind(_arn("iam", "oidc-provider/token.actions.githubusercontent.com"), "{id}", "url"),
    "efs:FileSystem": Kind(
        "fs-{token}",
        _arn("elasticfilesystem", "file-system/{id}"),
        "creationToken encrypted kmsKeyId performanceMode availabilityZoneName",
        computed={"dnsName": "{id}.efs.invalid"},
    ),
    "efs:AccessPoint": Kind(
        "fsap-{token}", _arn("elasticfilesystem", "access-point/{id}"), "fileSystemId posixUser rootDirectory"
    ),
    "efs:MountTarget": Kind("fsmt-{token}", replacing="fileSystemId subnetId ipAddress"),
    "efs:BackupPolicy": Kind("{fileSystemId}", replacing="fileSystemId"),
    "efs:FileSystemPolicy": Kind("{fileSystemId}", replacing="fileSystemId"),
    "eks:Cluster": Kind(
        "{name}",
        _arn("eks", "cluster/{name}"),
        "name roleArn bootstrapSelfManagedAddons kubernetesNetworkConfig.serviceIpv4Cidr "
        "accessConfig.bootstrapClusterCreatorAdminPermissions",
        "name",
        {
            "endpoint": os.environ.get("STANDIN_ENDPOINT", "https://{token}.eks.invalid"),
            "certificateAuthority": {"data": os.environ.get("STANDIN_CERTIFICATE", "c3RhbmQtaW4=")},
            "createdAt": "{now}",
            "identities": [{"oidcs": [{"issuer": "https://oidc.eks.invalid/id/{token}"}]}],
            "status": "ACTIVE",
            "version": "1.36",
            "vpcConfig": {"clusterSecurityGroupId": "sg-{token}"},
        },
    ),
    "eks:NodeGroup": Kind(
        "{clusterName}:{nodeGroupName}",
        _arn("eks", "nodegroup/{clusterName}/{nodeGroupName}/{token}"),
        "clusterName nodeGroupName nodeGroupNamePrefix instanceTypes amiType capacityType diskSize subnetIds "
        "nodeRoleArn remoteAccess launchTemplate.id launchTemplate.name",
        "nodeGroupName",
        {"resources": [{"autoscalingGroups": [{"name": "eks-{token}"}]}], "status": "ACTIVE"},
    ),
    "eks:Addon": Kind(
        "{clusterName}:{addonName}",
        _arn("eks", "addon/{clusterName}/{addonName}/{token}"),
        "clusterName addonName",
    ),
    "eks:PodIdentityAssociation": Kind(
        "a-{token}", replacing="clusterName namespace serviceAccount", computed={"associationId": "{id}"}
    ),
    "eks:AccessEntry": Kind("{clusterName}:{principalArn}", replacing="clusterName principalArn type"),
    "eks:AccessPolicyAssociation": Kind(replacing="clusterName principalArn policyArn accessScope"),
}
