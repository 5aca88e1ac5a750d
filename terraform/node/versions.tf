# Renders the set-up of one kind of machine, for Debian 12 or later on x86-64. It has no provider and knows no
# cloud: whatever differs between clouds is a command that the caller gives.
terraform {
  required_version = ">= 1.11"
}
