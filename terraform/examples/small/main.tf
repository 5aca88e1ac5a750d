# The least that survives the loss of a zone: three for the store, two gateways and one worker, with an
# endpoint that the client ranges reach over the internet.
module "network" {
  source = "../../aws-network"
  name   = "porpoise"
  zones  = formatlist("${var.region}%s", ["a", "b", "c"])
}

module "porpoise" {
  source       = "../../aws"
  network      = module.network.network
  packages     = var.packages
  foundationdb = var.foundationdb
  image_id     = var.image_id

  endpoint = {
    hostname        = var.hostname
    certificate_arn = var.certificate_arn
    dns_zone_id     = var.dns_zone_id
    public          = true
    # Workers reach a public endpoint through their zone's NAT gateway.
    allowed_cidrs = concat(module.network.nat_cidrs, var.client_cidrs)
  }

  store    = { volume_gib = 50 }
  gateways = { instance_type = "t3.small", disk_gib = 50 }
}
