variable "name" {
  description = "The start of every resource's name. It must be unique in the account."
  type        = string
  default     = "porpoise"

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,18}[a-z0-9])?$", var.name))
    error_message = "Write name with at most 20 lower-case letters, digits and inner hyphens."
  }
}

variable "network" {
  description = "The VPC, and its subnets by availability zone. Private ones need a way out for packages and AWS's APIs. The module in ../aws-network makes one."
  type = object({
    vpc_id          = string
    private_subnets = map(string)
    public_subnets  = optional(map(string), {})
  })

  validation {
    condition     = length(var.network.private_subnets) >= 3
    error_message = "FoundationDB needs three zones to survive the loss of one. Give network.private_subnets a subnet in each of three availability zones."
  }
}

variable "endpoint" {
  description = "How clients and workers reach the gateways. With dns_zone_id the module makes the host name's record in Route 53; otherwise point it at the output load_balancer."
  type = object({
    hostname        = string
    certificate_arn = optional(string)
    dns_zone_id     = optional(string)
    allowed_cidrs   = list(string)
    public          = optional(bool, false)
  })

  validation {
    condition     = can(regex("^arn:[^:]+:(acm|iam):", var.endpoint.certificate_arn))
    error_message = "The load balancer needs a certificate. Set endpoint.certificate_arn to the ARN of one in ACM that names endpoint.hostname."
  }
  validation {
    condition     = can(regex("^[A-Za-z0-9.-]+$", var.endpoint.hostname))
    error_message = "Write endpoint.hostname as a bare name, such as porpoise.example.com."
  }
  validation {
    condition     = alltrue([for cidr in var.endpoint.allowed_cidrs : can(cidrnetmask(cidr))])
    error_message = "Write each of endpoint.allowed_cidrs as an IPv4 range, such as 10.0.0.0/8."
  }
  validation {
    condition     = !var.endpoint.public || length(var.network.public_subnets) > 0
    error_message = "A public endpoint needs network.public_subnets."
  }
}

variable "webhooks" {
  description = "Adds a public load balancer that serves webhooks and nothing else."
  type = object({
    hostname        = string
    certificate_arn = optional(string)
    dns_zone_id     = optional(string)
    allowed_cidrs   = optional(list(string), ["0.0.0.0/0"])
  })
  default = null

  validation {
    condition     = var.webhooks == null || can(regex("^arn:[^:]+:(acm|iam):", var.webhooks.certificate_arn))
    error_message = "The listener for webhooks needs a certificate. Set webhooks.certificate_arn to the ARN of one in ACM that names webhooks.hostname."
  }
  validation {
    condition     = var.webhooks == null || length(var.network.public_subnets) > 0
    error_message = "The listener for webhooks is public, so it needs network.public_subnets."
  }
}

variable "packages" {
  description = "The two Debian packages from packaging/build.sh, as local files: porpoise-fdb for gateways, and porpoise for workers."
  type        = object({ gateway = string, worker = string })

  validation {
    condition     = alltrue([for path in values(var.packages) : fileexists(path)])
    error_message = "A file in packages is missing. Build both with packaging/build.sh."
  }
}

variable "foundationdb" {
  description = "A release of FoundationDB, with the SHA-256 of its foundationdb-clients and foundationdb-server packages for amd64. releases names a mirror."
  type = object({
    version        = string
    clients_sha256 = string
    server_sha256  = string
    releases       = optional(string)
  })

  validation {
    condition     = can(regex("^(7\\.[1-9][0-9]*|([89]|[1-9][0-9])\\.[0-9]+)\\.[0-9]+$", var.foundationdb.version))
    error_message = "Set foundationdb.version to a release from 7.1 on, written with all three numbers."
  }
  validation {
    condition     = alltrue([for sum in [var.foundationdb.clients_sha256, var.foundationdb.server_sha256] : can(regex("^[0-9a-fA-F]{64}$", sum))])
    error_message = "Set foundationdb.clients_sha256 and server_sha256 to the 64 hexadecimal digits of each package's SHA-256."
  }
}

variable "store" {
  description = "FoundationDB's machines. The first of them are its coordinators. Neither their number nor the redundancy can change later."
  type = object({
    redundancy    = optional(string, "double")
    machines      = optional(number, 3)
    coordinators  = optional(number, 3)
    instance_type = optional(string, "m6i.large")
    processes     = optional(number, 1)
    volume_gib    = optional(number, 100)
    volume_iops   = optional(number, 3000)
  })
  default = {}

  validation {
    condition     = contains(["double", "three_data_hall"], var.store.redundancy)
    error_message = "Set store.redundancy to double or three_data_hall. Over three zones, single and triple both stop when one zone is lost."
  }
  validation {
    condition     = var.store.machines >= (var.store.redundancy == "three_data_hall" ? 6 : 3)
    error_message = "Raise store.machines: double needs 3, one in each zone, and three_data_hall needs 6, two in each."
  }
  validation {
    condition     = contains([3, 9], var.store.coordinators) && var.store.coordinators <= var.store.machines
    error_message = "Set store.coordinators to 3, or with nine machines or more to 9."
  }
  validation {
    condition     = contains(range(1, 33), var.store.processes)
    error_message = "Set store.processes to between 1 and 32. Each needs a core and 4 GB of memory."
  }
}

variable "gateways" {
  description = "The gateways' autoscaling group, which grows with their CPU. A disk must have room for a backup. environment holds more settings, such as PORPOISE_RETAIN_FOR."
  type = object({
    instance_type = optional(string, "c6i.large")
    size          = optional(number, 2)
    max_size      = optional(number, 6)
    disk_gib      = optional(number, 100)
    environment   = optional(map(string), {})
  })
  default = {}

  validation {
    condition     = var.gateways.size >= 0 && var.gateways.size <= var.gateways.max_size
    error_message = "Set gateways.size to between 0 and gateways.max_size."
  }
}

variable "worker_pools" {
  description = "Workers by pool. A pool serves only its groups, so name default in at least one. prepare is shell text that runs once as root. project_users gives projects task users of their own, which the machines make."
  type = map(object({
    groups        = optional(list(string), ["default"])
    instance_type = optional(string, "m6i.large")
    size          = optional(number, 1)
    slots         = optional(number, 16)
    drain_seconds = optional(number, 600)
    disk_gib      = optional(number, 50)
    apt_packages  = optional(list(string), [])
    prepare       = optional(string, "")
    environment   = optional(map(string), {})
    project_users = optional(map(string), {})
  }))
  default = { default = {} }

  validation {
    condition     = alltrue([for name in keys(var.worker_pools) : can(regex("^[a-z0-9][a-z0-9-]{0,23}$", name))])
    error_message = "Write the names in worker_pools with at most 24 lower-case letters, digits and hyphens."
  }
  validation {
    condition     = length(var.worker_pools) > 0
    error_message = "No task could run. Add a pool to worker_pools."
  }
  validation {
    condition     = alltrue([for pool in var.worker_pools : pool.size >= 1 && length(pool.groups) > 0 && pool.slots >= 1 && pool.slots <= 4096])
    error_message = "A pool is empty. Give each of worker_pools a size of 1 or more, a group, and from 1 to 4096 slots, or remove it."
  }
  validation {
    condition     = alltrue([for group in flatten(values(var.worker_pools)[*].groups) : can(regex("^[^,;\"/*[:cntrl:]]+$", group))])
    error_message = "Write each group in worker_pools as one name, without , ; \" / or *."
  }
  validation {
    # A lifecycle hook can be extended to 100 times its timeout.
    condition     = alltrue([for pool in var.worker_pools : pool.drain_seconds >= 0 && pool.drain_seconds <= 28800])
    error_message = "Set drain_seconds to at most 28800, which is 8 hours."
  }
}

variable "backups" {
  description = "How often a gateway saves the whole store to the bucket for backups, and how long each is kept. With recipients, which are age public keys, backups are compressed and encrypted."
  type        = object({ hours = optional(number, 24), keep_days = optional(number, 30), recipients = optional(list(string), []) })
  default     = {}

  validation {
    condition     = contains(range(1, 169), var.backups.hours) && var.backups.keep_days * 24 > var.backups.hours
    error_message = "Set backups.hours to a whole number from 1 to 168, and backups.keep_days to longer than that."
  }
}

variable "oidc" {
  description = "The OpenID Connect provider that people sign in with. client_secret_arn names a secret of yours in Secrets Manager, which only gateways read; leave it out for a public client. Give the provider the output oidc_redirect_url."
  type = object({
    issuer            = string
    client_id         = string
    client_secret_arn = optional(string)
    scopes            = optional(list(string))
    name_claim        = optional(string)
    groups_claim      = optional(string)
    sign_in_for       = optional(string)
  })
  default = null

  validation {
    condition     = var.oidc == null || can(regex("^https://[^@?# ]+$", var.oidc.issuer))
    error_message = "Write oidc.issuer as the provider's https:// URL, such as https://login.example.com."
  }
  validation {
    condition     = try(var.oidc.client_secret_arn, null) == null || can(regex("^arn:[^:]+:secretsmanager:", var.oidc.client_secret_arn))
    error_message = "Set oidc.client_secret_arn to the ARN of a secret in Secrets Manager, and not to the secret itself."
  }
}

variable "otlp_endpoint" {
  description = "Where gateways send traces and metrics."
  type        = string
  default     = null

  validation {
    condition     = var.otlp_endpoint == null || can(regex("^https?://[^@]+$", var.otlp_endpoint))
    error_message = "Write otlp_endpoint as a URL without a password, such as http://collector.internal:4318."
  }
}

variable "image_id" {
  description = "An AMI of Debian for x86-64. By default the latest Debian 12, so that an apply may renew gateways and workers."
  type        = string
  default     = null
}

variable "ssh" {
  description = "Lets these ranges log in to every machine, with this EC2 key pair."
  type        = object({ key_name = string, cidrs = list(string) })
  default     = null
}
