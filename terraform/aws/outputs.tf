output "url" {
  description = "PORPOISE_URL for clients."
  value       = "https://${var.endpoint.hostname}"
}

output "oidc_redirect_url" {
  description = "The redirect address to register with the OpenID Connect provider."
  value       = "https://${var.endpoint.hostname}/auth/callback"
}

output "load_balancer" {
  description = "The name that endpoint.hostname must lead to."
  value       = aws_lb.this["api"].dns_name
}

output "webhooks_load_balancer" {
  description = "The name that webhooks.hostname must lead to."
  value       = try(aws_lb.this["hooks"].dns_name, null)
}

output "admin_token_arn" {
  description = "Where Secrets Manager has the admin token."
  value       = aws_secretsmanager_secret.token["admin"].arn
}

output "secret_key_arn" {
  description = "Where Secrets Manager has the key for secrets. A backup's secrets cannot be read without it."
  value       = aws_secretsmanager_secret.secret_key.arn
}

output "buckets" {
  description = "The buckets' names, by use."
  value       = { for use, bucket in aws_s3_bucket.this : use => bucket.id }
}

output "worker_security_group_id" {
  description = "Admit it to the databases and services that tasks use."
  value       = aws_security_group.this["worker"].id
}
