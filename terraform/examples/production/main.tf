# A store that survives the loss of a zone and one more machine, a private endpoint, and a public one for webhooks.
module "network" {
  source = "../../aws-network"
  name   = "porpoise"
  zones  = formatlist("${var.region}%s", ["a", "b", "c"])
}

module "porpoise" {
  source        = "../../aws"
  network       = module.network.network
  packages      = var.packages
  foundationdb  = var.foundationdb
  image_id      = var.image_id
  otlp_endpoint = var.otlp_endpoint
  oidc          = var.oidc

  endpoint = {
    hostname        = var.hostname
    certificate_arn = var.certificate_arn
    dns_zone_id     = var.dns_zone_id
    allowed_cidrs   = var.client_cidrs
  }
  webhooks = {
    hostname        = var.webhooks_hostname
    certificate_arn = var.certificate_arn
    dns_zone_id     = var.dns_zone_id
  }

  store = {
    redundancy    = "three_data_hall"
    machines      = 9
    coordinators  = 9
    instance_type = "m6i.xlarge"
    processes     = 3
    volume_gib    = 500
    volume_iops   = 6000
  }
  gateways = {
    size        = 3
    max_size    = 9
    disk_gib    = 500
    environment = { PORPOISE_RETAIN_FOR = "90d", PORPOISE_LOG_FORMAT = "json" }
  }
  worker_pools = {
    general = { size = 3, instance_type = "m6i.xlarge", slots = 32, apt_packages = ["python3"] }
    etl     = { size = 2, instance_type = "r6i.2xlarge", slots = 8, groups = ["etl"], drain_seconds = 3600 }
  }
  backups = { hours = 6 }
}
