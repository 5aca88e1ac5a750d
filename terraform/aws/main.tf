data "aws_region" "this" {}

data "aws_ami" "debian" {
  count       = var.image_id == null ? 1 : 0
  owners      = ["136693071363"] # The Debian project's account
  most_recent = true

  filter {
    name   = "name"
    values = ["debian-12-amd64-*"]
  }
}

locals {
  image_id = var.image_id == null ? data.aws_ami.debian[0].id : var.image_id
  aws      = ["aws", "--region", data.aws_region.this.region]
  ports    = { api = 7470, hooks = 7471, store = 4500 }
}
