"""The whole command, against moto. test_checks.py has the replies that moto cannot give."""

import json
import shlex
from functools import cache
from types import SimpleNamespace

import boto3
import pytest
import yaml
from botocore.exceptions import ClientError
from moto import mock_aws
from typer.testing import CliRunner

from tests.catalog import aws
from tests.support import REPOSITORY
from tfeks.catalog import versions
from tfeks.catalog.programs import OLDEST_PULUMI
from tfeks.cli.main import application
from tfeks.doctor.account import Account

REGION = "us-west-2"


def tags(cluster: str, stack: str = "dev", owner: str | None = None) -> list[dict]:
    named = {"tfeks:project": "ml", "tfeks:stack": stack, "Name": f"{cluster}-part", "tfeks:owner": owner}
    return [{"Key": key, "Value": value} for key, value in named.items() if value]


OURS, COLLEAGUES, OTHER_STACK = tags("ml-dev"), tags("ml-dev-1a2b3c"), tags("ml-prod", "prod")
DEPLOYED = {"cluster_name": "ml-dev", "kubeconfig": {"ciphertext": "v1:x"}, "connection": {"kubeconfig": "{}"}}
NO_ACCOUNT = {"aws:accessKey": "x"}  # doctor cannot sign in with this, and so asks AWS nothing
QUOTAS = {"vCPU quota", "VPC quota", "Elastic IP quota"}
G_ON_DEMAND, G_SPOT, STANDARD, VPCS, ELASTIC_IPS = "L-DB2E81BA", "L-3819A6DF", "L-1216C47A", "L-F678F1CE", "L-0263D0A3"


class Quotas(dict):
    """Stands in for Service Quotas, of which moto has no EC2 quota."""

    def get_service_quota(self, ServiceCode, QuotaCode):
        assert ServiceCode == ("vpc" if QuotaCode == VPCS else "ec2")
        if QuotaCode not in self:
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "GetServiceQuota")
        return {"Quota": {"Value": float(self[QuotaCode])}}

    get_aws_default_service_quota = get_service_quota


class Doctor:
    def __init__(self, folder):
        self.folder, self.quotas = folder, Quotas({G_ON_DEMAND: 8, G_SPOT: 0, STANDARD: 5, VPCS: 5, ELASTIC_IPS: 5})
        (folder / "Pulumi.yaml").write_text("name: ml\nruntime: python\n")
        self.deploy(DEPLOYED)
        self.install("aws", "aws-cli/2.31.0 Python/3.13.7")

    def install(self, name, version):
        (self.folder / name).write_text(f"#!/bin/sh\necho '{version}'\n")
        (self.folder / name).chmod(0o755)

    def deploy(self, outputs, error="passphrase must be set with PULUMI_CONFIG_PASSPHRASE"):
        """Installs a `pulumi` that exports these outputs, unless they are None, and fails at all else."""
        state = json.dumps({"deployment": {"resources": [{"type": "pulumi:pulumi:Stack", "outputs": outputs}]}})
        export = "" if outputs is None else f"'stack export'*) printf %s {shlex.quote(state)} ;;"
        script = (
            f"#!/bin/sh\ncase $* in version) echo v3.272.0 ;; {export} *) echo 'error: {error}' >&2; exit 1 ;; esac"
        )
        (self.folder / "pulumi").write_text(script)
        (self.folder / "pulumi").chmod(0o755)

    def invoke(self, *options, color=False, provider=None, **sections):
        values = {f"tfeks:{key}": value for key, value in ({"training": {"source": False}} | sections).items()}
        values |= {"aws:region": REGION} | (provider or {})
        (self.folder / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": values}))
        arguments = ["doctor", "-C", str(self.folder), "-s", "acme/ml/dev", *options]
        return CliRunner().invoke(application(("doctor",)), arguments, color=color, catch_exceptions=False)

    def __call__(self, **settings) -> dict[str, dict]:
        """The findings that are not ok, by check."""
        result = self.invoke("--json", **settings)
        report = json.loads(result.stdout)
        self.status, self.checks = result.exit_code, report["checks"]
        assert report["passed"] == (self.status == 0)
        return {each["check"]: each for each in self.checks if each["status"] != "ok"}


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    aws.isolate(monkeypatch)
    made = Doctor(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    monkeypatch.setattr(Account, "quotas", made.quotas)
    plans = SimpleNamespace(get_account_plan_state=lambda: {"accountPlanType": "PAID"})  # moto has none
    monkeypatch.setattr(Account, "free_tier", plans)
    release = versions.KUBERNETES[versions.DEFAULT_KUBERNETES]
    lasting = type(release)(**vars(release) | {"standard_support_ends": "9000-01-01"})
    monkeypatch.setitem(versions.KUBERNETES, versions.DEFAULT_KUBERNETES, lasting)
    return made


@pytest.fixture
def moto(doctor):
    with mock_aws():
        yield


@cache
def shared_client(service):
    """Building a client takes longer than most tests' calls."""
    return boto3.Session().client(service, REGION)


@pytest.fixture
def ec2(moto, monkeypatch):
    for service in ("ec2", "efs", "sts"):
        monkeypatch.setattr(Account, service, shared_client(service))
    return shared_client("ec2")


@pytest.fixture
def efs(ec2):
    return shared_client("efs")


def tagged(kind, tags):
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": tags}]}


def launch(ec2, instance_type, tags, count=1):
    options = {"ImageId": "ami-12345678", "MinCount": count, "MaxCount": count, **tagged("instance", tags)}
    return ec2.run_instances(InstanceType=instance_type, **options)["Instances"][0]["InstanceId"]


def file_system(efs, ec2, tags, mounted_in=None, encrypted=True):
    name = efs.create_file_system(Tags=tags, Encrypted=encrypted)["FileSystemId"]
    if mounted_in:
        vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", **tagged("vpc", mounted_in))["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
        efs.create_mount_target(FileSystemId=name, SubnetId=subnet)
    return name


def test_account_with_just_enough_room_passes_every_check(doctor, moto):
    assert (doctor(), doctor.status) == ({}, 0)
    assert {each["check"] for each in doctor.checks} == {
        "account plan",
        *("pulumi", "stack outputs", "aws", "Kubernetes", "profile", "credentials", "zone"),
        *("vCPU quota", "VPC quota", "Elastic IP quota", "retained file systems"),
    }


def test_spot_run_on_a_new_account_gets_the_command_that_requests_quota(doctor, ec2):
    finding = doctor(cluster={"gpuNodes": {"spot": True, "extraInstanceTypes": ["g5.2xlarge"]}})["vCPU quota"]
    assert (finding["status"], doctor.status) == ("failed", 1)
    assert finding["fix"] == (  # two nodes of the larger type's 8 vCPUs
        "aws service-quotas request-service-quota-increase --service-code ec2 "
        f"--quota-code {G_SPOT} --desired-value 16 --region {REGION}"
    )


def test_only_running_instances_of_the_same_class_use_the_quota(doctor, ec2):
    launch(ec2, "p5.4xlarge", OTHER_STACK)
    ec2.stop_instances(InstanceIds=[launch(ec2, "g5.xlarge", OTHER_STACK)])
    assert doctor() == {}
    launch(ec2, "g5.xlarge", OTHER_STACK)
    assert "--desired-value 12" in doctor()["vCPU quota"]["fix"]


def test_quota_follows_the_nodes_that_are_needed(doctor, ec2):
    doctor.quotas[G_ON_DEMAND] = 0
    assert doctor(training={"enabled": False}) == {}
    kept = doctor(training={"enabled": False}, cluster={"gpuNodes": {"minSize": 3}})
    assert "--desired-value 12" in kept["vCPU quota"]["fix"]
    # The catalog lacks this type, so AWS gives its 96 vCPUs and maxSize the count.
    uncatalogued = doctor(cluster={"gpuNodes": {"instanceType": "g4dn.metal", "maxSize": 2}})
    assert "--desired-value 192" in uncatalogued["vCPU quota"]["fix"]


@pytest.mark.parametrize(("tags", "failing"), [(OURS, set()), (OTHER_STACK, QUOTAS), (COLLEAGUES, QUOTAS)])
def test_deployed_stack_is_not_failed_for_what_it_holds_itself(doctor, ec2, tags, failing):
    doctor.quotas |= {VPCS: 2, ELASTIC_IPS: 1}  # the default VPC is the other one
    ec2.create_vpc(CidrBlock="10.0.0.0/16", **tagged("vpc", tags))
    ec2.allocate_address(Domain="vpc", **tagged("elastic-ip", tags))
    launch(ec2, "g4dn.xlarge", tags, count=2)
    assert set(doctor()) == failing


def test_denied_permission_is_not_a_pass_and_spares_the_other_checks(doctor, ec2):
    del doctor.quotas[G_ON_DEMAND]
    [finding] = doctor().values()
    assert (finding["check"], finding["status"], doctor.status) == ("vCPU quota", "could not check", 1)
    assert "GetServiceQuota: AccessDeniedException" in finding["message"]


def test_zone_that_lacks_the_type_fails_with_those_that_have_it(doctor, ec2):
    finding = doctor(cluster={"gpuNodes": {"instanceType": "g5.xlarge", "zone": "us-west-2d"}})["zone"]
    assert finding["status"] == "failed"
    assert "us-west-2a" in finding["fix"]
    assert "us-west-2d" not in finding["fix"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, None),
        ({"mounted_in": OURS}, None),
        ({"mounted_in": OTHER_STACK}, "failed"),
        ({"mounted_in": COLLEAGUES}, "failed"),
        ({"encrypted": False}, "warning"),
    ],
)
def test_file_system_can_be_reused_unless_another_vpc_has_it(doctor, ec2, efs, options, status):
    findings = doctor(storage={"fileSystemId": file_system(efs, ec2, OURS, **options)})
    assert {name: each["status"] for name, each in findings.items()} == ({"fileSystemId": status} if status else {})


def test_file_system_that_does_not_exist_fails(doctor, ec2):
    assert doctor(storage={"fileSystemId": "fs-0123456789abcdef0"})["fileSystemId"]["status"] == "failed"


def test_only_this_stacks_detached_file_systems_are_reported(doctor, ec2, efs):
    file_system(efs, ec2, OTHER_STACK)
    file_system(efs, ec2, OURS, mounted_in=OURS)
    left = file_system(efs, ec2, OURS)
    doctor()
    [finding] = [each for each in doctor.checks if each["status"] != "ok"]
    assert (finding["status"], doctor.status) == ("warning", 0)
    assert f"--stack acme/ml/dev --path storage.fileSystemId {left}" in finding["fix"]


def test_a_new_stack_is_told_which_file_system_up_will_reuse(doctor, ec2, efs):
    def retained():
        doctor()
        return {each["message"].split()[0]: each for each in doctor.checks if each["check"] == "retained file systems"}

    doctor.deploy({})
    theirs = file_system(efs, ec2, tags("ml-dev", owner="user/colleague"))
    mine = file_system(efs, ec2, tags("ml-dev", owner="user/moto"))
    found = retained()
    assert "will reuse it" in found[mine]["message"] and doctor.status == 0
    assert "belongs to user/colleague" in found[theirs]["message"] and not found[theirs]["fix"]
    older = file_system(efs, ec2, OURS)
    assert {name for name, each in retained().items() if each["status"] == "failed"} == {mine, older}


def test_each_dataset_must_exist_and_have_files_under_its_prefix(doctor, ec2):
    s3 = boto3.Session().client("s3", REGION)
    s3.create_bucket(Bucket="data", CreateBucketConfiguration={"LocationConstraint": REGION})
    s3.put_object(Bucket="data", Key="train-2/a", Body=b"")
    datasets = {"full": "s3://data/train-2", "empty": "s3://data/train", "absent": "s3://absent"}
    findings = doctor(storage={"datasets": datasets})
    assert {name: each["status"] for name, each in findings.items()} == dict.fromkeys(
        ("dataset empty", "dataset absent"), "failed"
    )


def stack_outputs(doctor, **settings):
    doctor(provider=NO_ACCOUNT, **settings)
    [finding] = [each for each in doctor.checks if each["check"] == "stack outputs"]
    return finding


@pytest.mark.parametrize(
    ("state", "status", "advice"),
    [
        ({"outputs": {}}, "ok", None),
        ({"outputs": None, "error": "no stack named 'dev' found"}, "ok", None),
        ({"outputs": {"pinned": {"parked": True}}}, "ok", None),
        ({"outputs": {"pinned": {"parked": False}}}, "warning", 'Add `pulumi.export("connection"'),
        ({"outputs": None, "error": "PULUMI_ACCESS_TOKEN must be set for login"}, "failed", "pulumi login"),
    ],
)
def test_commands_must_be_able_to_read_the_outputs(doctor, state, status, advice):
    doctor.deploy(**state)
    finding = stack_outputs(doctor)
    assert finding["status"] == status and (advice is None or advice in finding["fix"])


def test_on_an_existing_cluster_the_commands_need_no_output(doctor):
    doctor.deploy({"kubeconfig": DEPLOYED["kubeconfig"], "job_names": []})
    assert stack_outputs(doctor, cluster={"existing": {"context": "lab"}})["status"] == "ok"


def test_stack_of_the_first_release_needs_an_update_and_keeps_its_share_of_the_quotas(doctor, ec2):
    outputs = json.loads((REPOSITORY / "tests/fixtures/cluster-5d94d3f/eks-outputs.json").read_text())
    doctor.deploy(outputs)
    launch(ec2, "g4dn.xlarge", tags(outputs["cluster_name"]), count=2)
    [finding] = doctor().values()
    assert (finding["check"], finding["fix"], doctor.status) == ("stack outputs", "Run `pulumi up`.", 0)


def test_stacks_profile_is_used_and_a_shell_that_differs_is_warned(doctor, moto, tmp_path, monkeypatch):
    user = boto3.Session().client("iam")
    user.create_user(UserName="ada")
    key = user.create_access_key(UserName="ada")["AccessKey"]
    file = tmp_path / "credentials"
    file.write_text(f"[lab]\naws_access_key_id={key['AccessKeyId']}\naws_secret_access_key={key['SecretAccessKey']}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    assert "export AWS_PROFILE=lab" in doctor(provider={"aws:profile": "lab"})["profile"]["fix"]
    assert "user/ada" in json.dumps(doctor.checks)


def test_stacks_role_is_assumed(doctor, moto):
    doctor(provider={"aws:assumeRoles": [{"roleArn": "arn:aws:iam::210987654321:role/deploy"}]})
    assert "210987654321:assumed-role/deploy" in json.dumps(doctor.checks)


@pytest.mark.parametrize(
    ("provider", "status"),
    [({}, "failed"), ({"aws:profile": "absent"}, "failed"), ({"aws:accessKey": {"secure": "v1:x"}}, "could not check")],
)
def test_without_the_stacks_credentials_nothing_in_the_account_passes(doctor, monkeypatch, provider, status):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    findings = doctor(provider=provider)
    assert (findings["credentials"]["status"], doctor.status) == (status, 1)
    assert {findings[name]["status"] for name in ("zone", "vCPU quota", "VPC quota")} == {"could not check"}


def test_existing_cluster_needs_pulumi_and_nothing_of_aws(doctor):
    (doctor.folder / "aws").unlink()
    assert (doctor(cluster={"existing": {"context": "lab"}}), doctor.status) == ({}, 0)
    (doctor.folder / "pulumi").unlink()
    assert doctor(cluster={"existing": {"context": "lab"}})["pulumi"]["status"] == "failed"


@pytest.mark.parametrize(("version", "works"), [("2.6.9", False), ("2.7.0", True), ("1.23.0", False), ("1.24.0", True)])
def test_aws_command_must_be_new_enough_for_eks(doctor, version, works):
    doctor.install("aws", f"aws-cli/{version} Python/3.9.11")
    assert ("aws" not in doctor(provider=NO_ACCOUNT)) == works


@pytest.mark.parametrize(("version", "status"), [("v3.99.0", "failed"), ("v3.248.1", "failed"), ("v3.249.0", None)])
def test_pulumi_must_be_as_new_as_the_project_requires(doctor, version, status):
    doctor.install("pulumi", version)
    assert doctor(cluster={"existing": {"context": "lab"}}).get("pulumi", {}).get("status") == status
    assert yaml.safe_load((REPOSITORY / "Pulumi.yaml").read_text())["requiredPulumiVersion"] == f">={OLDEST_PULUMI}"


def test_colour_is_for_terminals_that_want_it(doctor, monkeypatch):
    existing = {"cluster": {"existing": {"context": "lab"}}}
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in doctor.invoke(color=True, **existing).stdout
    assert "\x1b[" not in doctor.invoke(**existing).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in doctor.invoke(color=True, **existing).stdout
