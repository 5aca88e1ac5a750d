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
  mock_resource "aws_eip" {
    defaults = { public_ip = "192.0.2.1" }
  }
}

variables {
  region          = "eu-west-1"
  hostname        = "porpoise.example.com"
  certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/a"
  dns_zone_id     = "Z1"
  client_cidrs    = ["192.0.2.0/24"]
  packages        = { gateway = "main.tf", worker = "versions.tf" }
  foundationdb    = { version = "7.1.67", clients_sha256 = sha256("clients"), server_sha256 = sha256("server") }
}

run "no_zone_needs_another_for_its_way_out" {
  command = plan
  assert {
    condition     = length(module.network.nat_cidrs) == length(module.network.network.private_subnets)
    error_message = "Zones share a NAT gateway, so losing its zone cuts the workers off from the endpoint."
  }
}
