data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

locals {
  # A group's own ARN would make a cycle, so its role names it with a wildcard for its id.
  group_arns = "arn:${data.aws_partition.this.partition}:autoscaling:${data.aws_region.this.region}:${data.aws_caller_identity.this.account_id}:autoScalingGroup:*:autoScalingGroupName"
}

module "worker" {
  source       = "../node"
  for_each     = var.worker_pools
  package      = local.packages.worker
  apt_packages = concat(["awscli"], each.value.apt_packages)
  environment  = each.value.environment
  prepare      = each.value.prepare

  worker = {
    urls          = ["https://${var.endpoint.hostname}"]
    token         = concat(local.read_secret, [aws_secretsmanager_secret_version.token["worker-${each.key}"].secret_id])
    groups        = each.value.groups
    slots         = each.value.slots
    drain_seconds = each.value.drain_seconds
    project_users = each.value.project_users
    # With the machine's role, a task could read the token.
    closed_addresses = ["169.254.169.254", "fd00:ec2::254"]
  }

  files = {
    "/usr/local/lib/porpoise/drain" = { mode = "0755", content = file("${path.module}/files/drain.sh") }
    "/etc/systemd/system/porpoise-drain.service" = {
      content = templatefile("${path.module}/files/drain.service.tftpl", { region = data.aws_region.this.region, group = "${var.name}-worker-${each.key}" })
    }
  }
}

module "worker_template" {
  source            = "./template"
  for_each          = var.worker_pools
  name              = "${var.name}-worker-${each.key}"
  image_id          = local.image_id
  instance_type     = each.value.instance_type
  disk_gib          = each.value.disk_gib
  key_name          = try(var.ssh.key_name, null)
  security_group_id = aws_security_group.this["worker"].id
  cloud_config      = module.worker[each.key].cloud_config

  permissions = [
    { actions = ["secretsmanager:GetSecretValue"], resources = [aws_secretsmanager_secret.token["worker-${each.key}"].arn] },
    { actions = ["s3:GetObject"], resources = ["${aws_s3_bucket.this["packages"].arn}/worker/*"] },
    { actions = ["autoscaling:RecordLifecycleActionHeartbeat", "autoscaling:CompleteLifecycleAction"], resources = ["${local.group_arns}/${var.name}-worker-${each.key}"] },
  ]
}

resource "aws_autoscaling_group" "worker" {
  for_each                = var.worker_pools
  name                    = "${var.name}-worker-${each.key}"
  min_size                = each.value.size
  max_size                = each.value.size
  vpc_zone_identifier     = values(var.network.private_subnets)
  default_instance_warmup = 300
  # Evening out the zones is no reason to stop a task.
  suspended_processes = ["AZRebalance"]

  launch_template {
    id      = module.worker_template[each.key].id
    version = module.worker_template[each.key].latest_version
  }
  # As a resource of its own, the hook would be destroyed before the group had drained.
  initial_lifecycle_hook {
    name                 = "drain"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    heartbeat_timeout    = 300
    default_result       = "CONTINUE"
  }
  instance_refresh {
    strategy = "Rolling"
    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 200
    }
  }
  timeouts {
    delete = "${each.value.drain_seconds + 900}s"
  }

  # A worker that drains needs a gateway to report to.
  depends_on = [aws_autoscaling_group.gateway, aws_route53_record.this, aws_vpc_security_group_ingress_rule.opening]
}
