locals {
  machines    = ["store", "gateway", "worker"]
  store_ports = [local.ports.store, local.ports.store + 31]

  # Who may open a connection to whom. Nothing reaches a worker, and only gateways reach the store.
  links = merge(
    {
      store-store   = { from = "store", to = "store", ports = local.store_ports }
      gateway-store = { from = "gateway", to = "store", ports = local.store_ports }
      worker-api    = { from = "worker", to = "api", ports = [443, 443] }
    },
    { for name in keys(local.balancers) : "${name}-gateway" => { from = name, to = "gateway", ports = [local.ports[name], local.ports[name]] } },
  )
  openings = concat(
    flatten([for name, balancer in local.balancers : [for number, cidr in balancer.allowed_cidrs : { key = "${name}-${number}", cidr = cidr, to = name, port = 443 }]]),
    [for pair in setproduct(local.machines, try(var.ssh.cidrs, [])) : { key = "ssh-${pair[0]}-${pair[1]}", cidr = pair[1], to = pair[0], port = 22 }],
  )
}

resource "aws_security_group" "this" {
  for_each    = toset(concat(local.machines, keys(local.balancers)))
  name        = "${var.name}-${each.key}"
  description = "Porpoise: ${each.key}"
  vpc_id      = var.network.vpc_id
}

resource "aws_vpc_security_group_ingress_rule" "link" {
  for_each                     = local.links
  security_group_id            = aws_security_group.this[each.value.to].id
  referenced_security_group_id = aws_security_group.this[each.value.from].id
  ip_protocol                  = "tcp"
  from_port                    = each.value.ports[0]
  to_port                      = each.value.ports[1]
}

resource "aws_vpc_security_group_ingress_rule" "opening" {
  for_each          = { for opening in local.openings : opening.key => opening }
  security_group_id = aws_security_group.this[each.value.to].id
  cidr_ipv4         = each.value.cidr
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "all" {
  for_each          = aws_security_group.this
  security_group_id = each.value.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}
