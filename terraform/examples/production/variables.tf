variable "region" {
  description = "The AWS region. Its zones a, b and c are used."
  type        = string
}

variable "hostname" {
  description = "The gateways' host name."
  type        = string
}

variable "certificate_arn" {
  description = "A certificate in ACM for the host names."
  type        = string
}

variable "dns_zone_id" {
  description = "The Route 53 zone of the host names. Without it, make their records yourself."
  type        = string
  default     = null
}

variable "client_cidrs" {
  description = "The ranges that people and scripts connect from."
  type        = list(string)
}

variable "packages" {
  description = "The files that packaging/build.sh made: porpoise-fdb for gateways, and porpoise for workers."
  type        = object({ gateway = string, worker = string })
}

variable "foundationdb" {
  description = "A release of FoundationDB, and the SHA-256 of its two Debian packages."
  type        = object({ version = string, clients_sha256 = string, server_sha256 = string })
}

variable "image_id" {
  description = "An AMI of Debian. By default the latest Debian 12."
  type        = string
  default     = null
}

variable "webhooks_hostname" {
  description = "The public host name for webhooks."
  type        = string
}

variable "otlp_endpoint" {
  description = "Where traces and metrics go."
  type        = string
  default     = null
}

variable "oidc" {
  description = "The OpenID Connect provider that people sign in with, and where Secrets Manager has its client secret."
  type        = object({ issuer = string, client_id = string, client_secret_arn = optional(string) })
  default     = null
}
