mock_provider "aws" {
  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/net/a/1" }
  }
  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/a/1" }
  }
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0" }
  }
  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::123456789012:instance-profile/a" }
  }
}

# The checksums are those of two words, and of no package.
variables {
  network      = { vpc_id = "vpc-1", private_subnets = { a = "subnet-a", b = "subnet-b", c = "subnet-c" }, public_subnets = { a = "subnet-p" } }
  endpoint     = { hostname = "porpoise.example.com", certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/a", allowed_cidrs = ["10.0.0.0/8"] }
  packages     = { gateway = "main.tf", worker = "versions.tf" }
  foundationdb = { version = "7.1.67", clients_sha256 = sha256("clients"), server_sha256 = sha256("server") }
}

run "the_store_spans_three_zones_behind_the_gateways" {
  command = plan
  variables {
    store        = { redundancy = "three_data_hall", machines = 6 }
    webhooks     = { hostname = "hooks.example.com", certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/b" }
    worker_pools = { general = {}, etl = { groups = ["etl"], size = 4 } }
  }
  assert {
    condition     = join("", aws_ebs_volume.store[*].availability_zone) == "abcabc" && alltrue(aws_ebs_volume.store[*].encrypted)
    error_message = "The volumes are not spread evenly, or not encrypted."
  }
  assert {
    condition     = [for key, rule in aws_vpc_security_group_ingress_rule.link : key if rule.from_port == 4500] == ["gateway-store", "store-store"]
    error_message = "Something else can reach the store."
  }
  assert {
    condition     = [for key, rule in aws_vpc_security_group_ingress_rule.opening : key if rule.cidr_ipv4 == "0.0.0.0/0"] == ["hooks-0"]
    error_message = "More than webhooks is open to all."
  }
  assert {
    condition     = aws_lb.this["api"].internal && !aws_lb.this["hooks"].internal && aws_lb_target_group.this["hooks"].port == 7471
    error_message = "The public listener does not lead to the port for webhooks."
  }
  assert {
    condition     = aws_lb_listener.this["api"].protocol == "TLS" && aws_lb_listener.this["api"].alpn_policy == "HTTP2Preferred"
    error_message = "The listener cannot carry gRPC."
  }
  assert {
    condition     = alltrue([for group in aws_lb_target_group.this : one(group.health_check).path == "/healthz"])
    error_message = "An outage of the store would have every gateway replaced."
  }
  assert {
    condition     = aws_autoscaling_group.worker["etl"].min_size == 4 && one(aws_autoscaling_group.worker["etl"].initial_lifecycle_hook).name == "drain"
    error_message = "A pool has the wrong size, or does not drain."
  }
}

run "gateways_get_the_provider_and_pools_their_users" {
  command = plan
  variables {
    oidc         = { issuer = "https://login.example.com", client_id = "c", client_secret_arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:oidc-abcdef" }
    worker_pools = { shared = { project_users = { finance = "finance" } } }
  }
  assert {
    condition     = local.client_secret_arns == tolist([var.oidc.client_secret_arn]) && output.oidc_redirect_url == "https://porpoise.example.com/auth/callback"
    error_message = "Gateways cannot read the client secret, or the redirect address is wrong."
  }
  assert {
    condition     = strcontains(module.worker["shared"].files["/etc/porpoise/worker.env"].content, "finance=finance")
    error_message = "The pool's users are missing."
  }
}

run "two_zones_are_too_few" {
  command = plan
  variables {
    network = { vpc_id = "vpc-1", private_subnets = { a = "subnet-a", b = "subnet-b" } }
  }
  expect_failures = [var.network]
}

run "other_mistakes_are_refused" {
  command = plan
  variables {
    store        = { redundancy = "three_data_hall", machines = 5 }
    endpoint     = { hostname = "porpoise.example.com", allowed_cidrs = [] }
    webhooks     = { hostname = "hooks.example.com" }
    oidc         = { issuer = "https://login.example.com", client_id = "c", client_secret_arn = "the secret itself" }
    worker_pools = { etl = { size = 0 } }
    foundationdb = { version = "7.1.67", clients_sha256 = "", server_sha256 = "" }
    packages     = { gateway = "absent.deb", worker = "absent.deb" }
  }
  expect_failures = [var.store, var.endpoint, var.webhooks, var.oidc, var.worker_pools, var.foundationdb, var.packages]
}
