# A store machine's address and volume are resources of their own, so the machine can be replaced.
locals {
  zones = slice(sort(keys(var.network.private_subnets)), 0, 3)
  # Machines are dealt to the zones in turn, so that adding one moves none.
  store_zones = [for number in range(var.store.machines) : local.zones[number % 3]]
  foundationdb = merge(var.foundationdb, {
    cluster_id   = substr(sha256(join(",", slice(aws_network_interface.store[*].id, 0, var.store.coordinators))), 0, 16)
    coordinators = slice(aws_network_interface.store[*].private_ip, 0, var.store.coordinators)
    port         = local.ports.store
  })
}

resource "aws_network_interface" "store" {
  count           = var.store.machines
  subnet_id       = var.network.private_subnets[local.store_zones[count.index]]
  security_groups = [aws_security_group.this["store"].id]
  tags            = { Name = "${var.name}-store-${count.index}" }
}

resource "aws_ebs_volume" "store" {
  count             = var.store.machines
  availability_zone = local.store_zones[count.index]
  type              = "gp3"
  size              = var.store.volume_gib
  iops              = var.store.volume_iops
  encrypted         = true
  final_snapshot    = true
  tags              = { Name = "${var.name}-store-${count.index}" }
}

module "store" {
  source       = "../node"
  count        = var.store.machines
  foundationdb = local.foundationdb
  store = {
    name       = "store-${count.index}"
    address    = aws_network_interface.store[count.index].private_ip
    zone       = local.store_zones[count.index]
    redundancy = var.store.redundancy
    processes  = var.store.processes
    creates    = count.index == 0
    device     = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${replace(aws_ebs_volume.store[count.index].id, "-", "")}"
  }
}

resource "aws_instance" "store" {
  count            = var.store.machines
  ami              = local.image_id
  instance_type    = var.store.instance_type
  key_name         = try(var.ssh.key_name, null)
  user_data_base64 = base64gzip(module.store[count.index].cloud_config)
  tags             = { Name = "${var.name}-store-${count.index}" }

  primary_network_interface {
    network_interface_id = aws_network_interface.store[count.index].id
  }
  root_block_device {
    encrypted   = true
    volume_type = "gp3"
    volume_size = 20
  }
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  lifecycle {
    # Changing these would stop every machine at once. They take effect as each is replaced with -replace.
    ignore_changes = [ami, instance_type, key_name, user_data_base64]
  }
  depends_on = [aws_vpc_security_group_egress_rule.all]
}

resource "aws_volume_attachment" "store" {
  count                          = var.store.machines
  device_name                    = "/dev/sdf"
  instance_id                    = aws_instance.store[count.index].id
  volume_id                      = aws_ebs_volume.store[count.index].id
  stop_instance_before_detaching = true
}
