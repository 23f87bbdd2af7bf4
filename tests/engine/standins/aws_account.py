"""An AWS account that answers the program's lookups, for the aws stand-in and for the mocks."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tests.engine.standins.aws_tables import ACCOUNT


class Failure(Exception):
    """A failed lookup, in the words of terraform-provider-aws."""


@dataclass
class Account:
    region: str = "us-west-2"
    zones: dict[str, str] = field(default_factory=lambda: zones("us-west-2", "abcd"))
    offerings: dict[str, list[str]] = field(default_factory=dict)  # a type that is missing is offered everywhere
    caller: str = f"arn:aws:iam::{ACCOUNT}:user/deployer"
    resources: list[dict] = field(default_factory=list)  # those that exist, each with its type, id and inputs
    deleted: list[dict] = field(default_factory=list)  # the tagging API still lists these
    buckets: dict[str, str | None] = field(default_factory=dict)  # regions. None: absent. Unlisted: this region
    bucket_access: bool = True
    addon_build: int = 1  # the end of each add-on's default version
    busy_nodes: int = 0  # the desired size that the autoscaler has set
    denied: tuple[str, ...] = ()  # names of lookups

    def answer(self, token: str, arguments: dict) -> dict:
        name = token.rpartition(":")[2]
        if name in self.denied:
            raise Failure("https response error StatusCode: 403, api error AccessDenied")
        return getattr(self, name)(**arguments)

    def _all(self, kind: str, among: list[dict] | None = None) -> list[dict]:
        return [each for each in (self.resources if among is None else among) if each["type"].endswith(f":{kind}")]

    def getCallerIdentity(self):
        return {"accountId": ACCOUNT, "arn": self.caller}

    def getRegions(self):
        return {"names": [self.region, "ap-south-1", "eu-west-1", "us-east-1"]}

    def getAvailabilityZones(self):
        return {"names": list(self.zones), "zoneIds": list(self.zones.values())}

    def getInstanceTypeOfferings(self, locationType, filters):
        assert (locationType, filters[0]["name"]) == ("availability-zone", "instance-type")
        return {"locations": self.offerings.get(filters[0]["values"][0], list(self.zones))}

    def getAddonVersion(self, addonName, kubernetesVersion):
        return {"version": f"v{kubernetesVersion}.{len(addonName)}-eksbuild.{self.addon_build}"}

    def getNodeGroup(self, clusterName, nodeGroupName):
        for each in self._all("NodeGroup"):
            if each["id"] == f"{clusterName}:{nodeGroupName}":
                return {"scalingConfigs": [each["inputs"]["scalingConfig"] | {"desiredSize": self.busy_nodes}]}
        raise Failure(f"reading EKS Node Group ({clusterName}:{nodeGroupName}): couldn't find resource")

    def getOpenIdConnectProvider(self, url):
        for each in self._all("OpenIdConnectProvider"):
            if each["inputs"]["url"] == url:
                arn = f"arn:aws:iam::{ACCOUNT}:oidc-provider/{url.removeprefix('https://')}"
                return {"arn": arn, "clientIdLists": each["inputs"]["clientIdLists"]}
        raise Failure(f"finding IAM OIDC Provider by url ({url}): not found")

    def getResources(self, resourceTypeFilters, tagFilters):
        assert resourceTypeFilters == ["elasticfilesystem:file-system"]
        return {
            "resourceTagMappingLists": [
                {"resourceArn": f"arn:aws:elasticfilesystem:{self.region}:{ACCOUNT}:file-system/{each['id']}"}
                for each in self._all("FileSystem", self.resources + self.deleted)
                if all(each["inputs"]["tags"].get(wanted["key"]) in wanted["values"] for wanted in tagFilters)
            ]
        }

    def getFileSystem(self, fileSystemId):
        for each in self._all("FileSystem"):
            if each["id"] == fileSystemId:
                return {"tags": each["inputs"]["tags"]}
        raise Failure("no matching EFS file system found")

    def getNetworkInterfaces(self, filters):
        ((name, (pattern,)),) = [(each["name"], each["values"]) for each in filters]
        assert name == "description"
        described = {
            f"eni-{each['id']}": f"EFS mount target for {each['inputs']['fileSystemId']} ({each['id']})"
            for each in self._all("MountTarget")
        }
        return {"ids": [interface for interface, text in described.items() if fnmatchcase(text, pattern)]}

    def getBucket(self, bucket, region):
        home, failed = self.buckets.get(bucket, self.region), f"reading S3 Bucket ({bucket}):"
        if home is None:
            raise Failure(f"{failed} couldn't find resource")
        if home != region or not self.bucket_access:
            status = 403 if home == region else 301
            raise Failure(f"{failed} operation error S3: HeadBucket, https response error StatusCode: {status}")
        return {"bucketRegion": home}


def zones(region: str, letters: str) -> dict[str, str]:
    """Zone name to zone id, such as us-west-2a to usw2-az1."""
    area, *directions, number = region.split("-")
    short = area + "".join(direction[0] for direction in directions) + number
    return {f"{region}{letter}": f"{short}-az{ord(letter) - ord('a') + 1}" for letter in letters}
