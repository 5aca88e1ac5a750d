# Network load balancers pass HTTP/2 through as it is, so one listener carries requests and workers' streams.
locals {
  balancers = merge(
    { api = var.endpoint },
    var.webhooks == null ? {} : { hooks = merge(var.webhooks, { public = true }) },
  )
}

resource "aws_lb" "this" {
  for_each                         = local.balancers
  name                             = "${var.name}-${each.key}"
  load_balancer_type               = "network"
  internal                         = !each.value.public
  subnets                          = values(each.value.public ? var.network.public_subnets : var.network.private_subnets)
  security_groups                  = [aws_security_group.this[each.key].id]
  enable_cross_zone_load_balancing = true
}

resource "aws_lb_target_group" "this" {
  for_each = local.balancers
  name     = "${var.name}-${each.key}"
  vpc_id   = var.network.vpc_id
  port     = local.ports[each.key]
  protocol = "TLS"
  # Workers' streams never end by themselves. Cut, they move to another gateway and lose nothing.
  deregistration_delay   = 30
  connection_termination = true

  # The gateways' group replaces what fails this check, so it must not depend on the store, which they all share.
  health_check {
    protocol            = "HTTPS"
    port                = local.ports.api
    path                = "/healthz"
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 3
  }
}

# The port for webhooks has no /healthz, so its balancer asks on the other.
resource "aws_vpc_security_group_ingress_rule" "hooks_health" {
  count                        = var.webhooks == null ? 0 : 1
  security_group_id            = aws_security_group.this["gateway"].id
  referenced_security_group_id = aws_security_group.this["hooks"].id
  ip_protocol                  = "tcp"
  from_port                    = local.ports.api
  to_port                      = local.ports.api
}

resource "aws_lb_listener" "this" {
  for_each          = local.balancers
  load_balancer_arn = aws_lb.this[each.key].arn
  port              = 443
  protocol          = "TLS"
  certificate_arn   = each.value.certificate_arn
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  alpn_policy       = "HTTP2Preferred"

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.this[each.key].arn
  }
}

resource "aws_route53_record" "this" {
  for_each = { for name, balancer in local.balancers : name => balancer if balancer.dns_zone_id != null }
  zone_id  = each.value.dns_zone_id
  name     = each.value.hostname
  type     = "A"

  alias {
    name                   = aws_lb.this[each.key].dns_name
    zone_id                = aws_lb.this[each.key].zone_id
    evaluate_target_health = false
  }
}
