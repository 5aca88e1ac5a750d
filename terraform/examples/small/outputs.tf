output "porpoise" {
  description = "The URL, the load balancers, and where the secrets and backups are."
  value       = module.porpoise
}
