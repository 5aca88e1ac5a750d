"""What moto.sh runs. moto boots no machine, so this shows what is asked of AWS, and not that it boots."""

import base64
import gzip
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
from moto.ec2.models.instances import Instance
from moto.server import ThreadedMotoServer

PROGRAM, EXAMPLE = sys.argv[1:]
MARKERS = "module.porpoise.terraform_data.state_rm_this_to_destroy_data"
PROVIDER = """
provider "aws" {
  skip_metadata_api_check = true
  s3_use_path_style       = true
}
"""
# moto does not keep these settings, or gives them back otherwise than AWS does.
UNKEPT = [
    ("aws_autoscaling_group", "gateway", "default_instance_warmup"),
    ("aws_autoscaling_group", "worker", "default_instance_warmup"),
    ("aws_autoscaling_policy", "gateway", "enabled, predictive_scaling_configuration"),
]


def terraform(*arguments, code=0):
    print(PROGRAM, *arguments, flush=True)
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == code, f"exit code {done.returncode}\n{done.stdout[-20000:]}{done.stderr}"
    return done.stdout + done.stderr


def terminate_and_detach(instance, terminate=Instance.terminate):
    """AWS frees an interface that outlives its machine, and moto would leave it attached."""
    state = terminate(instance)
    for interface in [it for it in instance.nics.values() if not it.delete_on_termination]:
        instance.detach_eni(interface)
        # It describes even a machine that has ended by its first interface.
        instance.nics.setdefault(0, interface)
    return state


def prepare(scratch, port):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        # For S3's tags the provider puts the account before the host's name.
        HTTP_PROXY=f"http://127.0.0.1:{port}",
        TF_CLI_ARGS="-no-color",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="eu-west-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    shutil.copytree("terraform", scratch / "terraform", ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars*"))
    os.chdir(scratch / "terraform/examples" / EXAMPLE)
    Path("moto_override.tf").write_text(PROVIDER)
    (scratch / "terraform/aws/moto_override.tf").write_text(
        "".join(f'resource "{kind}" "{name}" {{\n  lifecycle {{ ignore_changes = [{unkept}] }}\n}}\n' for kind, name, unkept in UNKEPT)
    )
    # No machine will install these, or check the sums.
    for role in ["gateway", "worker"]:
        Path(f"{role}.deb").write_text(role)
    nothing = hashlib.sha256().hexdigest()
    variables = {
        "region": "eu-west-1",
        "hostname": "porpoise.example.com",
        "certificate_arn": boto3.client("acm").request_certificate(DomainName="*.example.com")["CertificateArn"],
        "dns_zone_id": boto3.client("route53").create_hosted_zone(Name="example.com", CallerReference="a")["HostedZone"]["Id"].split("/")[-1],
        "client_cidrs": ["192.0.2.0/24"],
        "packages": {"gateway": "gateway.deb", "worker": "worker.deb"},
        "foundationdb": {"version": "7.1.67", "clients_sha256": nothing, "server_sha256": nothing},
        "image_id": boto3.client("ec2").describe_images(Owners=["amazon"])["Images"][0]["ImageId"],
    }
    if EXAMPLE == "production":
        variables |= {"webhooks_hostname": "hooks.example.com", "otlp_endpoint": "http://collector.example.com:4318"}
        secret = boto3.client("secretsmanager").create_secret(Name="client-secret", SecretString=os.urandom(16).hex())
        variables["oidc"] = {"issuer": "https://login.example.com", "client_id": "porpoise", "client_secret_arn": secret["ARN"]}
    Path("terraform.tfvars.json").write_text(json.dumps(variables))


def check_secrets():
    manager, iam, state = boto3.client("secretsmanager"), boto3.client("iam"), Path("terraform.tfstate").read_text()
    secrets = {it["Name"]: manager.get_secret_value(SecretId=it["ARN"]) for it in manager.list_secrets()["SecretList"]}
    [key] = [secret for name, secret in secrets.items() if "secret-key" in name]
    assert len(base64.b64decode(key["SecretString"])) == 32
    assert len({secret["SecretString"] for secret in secrets.values()}) == len(secrets) >= 3

    machines = [it["attributes"] for resource in json.loads(state)["resources"] for it in resource["instances"]]
    user_data = [base64.b64decode(data) for it in machines if (data := it.get("user_data_base64") or it.get("user_data"))]
    assert len(user_data) >= 5 and max(map(len, user_data)) < 16384
    readable = state + "".join(gzip.decompress(data).decode() for data in user_data)
    assert not [name for name, secret in secrets.items() if secret["SecretString"] in readable]

    [gateway] = [role["RoleName"] for role in iam.list_roles()["Roles"] if "-gateway" in role["RoleName"]]
    policy = json.dumps(iam.get_role_policy(RoleName=gateway, PolicyName="porpoise")["PolicyDocument"])
    assert all(secret["ARN"] in policy and secret["ARN"] in readable for secret in secrets.values())

    workers = [role["RoleName"] for role in iam.list_roles()["Roles"] if "-worker-" in role["RoleName"]]
    assert workers
    for role in workers:
        policy = json.dumps(iam.get_role_policy(RoleName=role, PolicyName="porpoise")["PolicyDocument"])
        [name] = [name for name, secret in secrets.items() if secret["ARN"] in policy]
        assert name.startswith(f"porpoise/worker-token-{role.removeprefix('porpoise-worker-')}-")


def check_firewall():
    groups = boto3.client("ec2").describe_security_groups()["SecurityGroups"]
    names = {group["GroupId"]: group["GroupName"] for group in groups}
    sources = {
        group["GroupName"]: {names[it["GroupId"]] for rule in group["IpPermissions"] for it in rule["UserIdGroupPairs"]}
        | {it["CidrIp"] for rule in group["IpPermissions"] for it in rule["IpRanges"]}
        for group in groups
    }
    assert sources["porpoise-store"] == {"porpoise-store", "porpoise-gateway"}, sources
    assert sources["porpoise-gateway"] <= {"porpoise-api", "porpoise-hooks"} and not sources["porpoise-worker"], sources


def check_guards():
    assert "prevent_destroy" in terraform("plan", "-destroy", "-refresh=false", code=1)
    assert "prevent_destroy" in terraform("plan", "-refresh=false", "-replace=module.porpoise.aws_ebs_volume.store[1]", code=1)

    terraform("plan", "-refresh=false", "-replace=module.porpoise.aws_instance.store[1]", "-out=plan")
    changes = json.loads(terraform("show", "-json", "plan"))["resource_changes"]
    changed = {change["type"] for change in changes if change["mode"] == "managed" and change["change"]["actions"] != ["no-op"]}
    assert changed == {"aws_instance", "aws_volume_attachment"}, changed

    other = {"small": 'redundancy = "three_data_hall", machines = 6', "production": "machines = 9"}[EXAMPLE]
    Path("other_override.tf").write_text(f'module "porpoise" {{\n  store = {{ {other} }}\n}}\n')
    assert "Set store.redundancy" in terraform("plan", "-refresh=false", code=1)
    Path("other_override.tf").unlink()


logging.getLogger("werkzeug").setLevel(logging.ERROR)
Instance.terminate = terminate_and_detach
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
with tempfile.TemporaryDirectory() as folder:
    prepare(Path(folder), server.get_host_and_port()[1])
    terraform("init")
    terraform("apply", "-auto-approve", "-parallelism=30")
    terraform("plan", "-detailed-exitcode")
    check_secrets()
    check_firewall()
    check_guards()
    terraform("state", "rm", MARKERS)
    terraform("destroy", "-auto-approve", "-parallelism=30")
    assert not json.loads(Path("terraform.tfstate").read_text())["resources"]
print("passed")
