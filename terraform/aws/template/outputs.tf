output "id" {
  description = "Of the launch template."
  value       = aws_launch_template.this.id
}

output "latest_version" {
  description = "A change of it renews a group's machines."
  value       = aws_launch_template.this.latest_version
}

output "policy" {
  description = "The role's one policy, as JSON."
  value       = aws_iam_role_policy.this.policy
}
