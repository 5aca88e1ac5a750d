# prevent_destroy cannot depend on a variable. So it is on these markers, which any plan that destroys or replaces
# a volume, an address or the key for secrets would destroy too. To allow that, forget the markers:
#
#   terraform state rm module.NAME.terraform_data.state_rm_this_to_destroy_data
resource "terraform_data" "state_rm_this_to_destroy_data" {
  count = var.store.machines
  triggers_replace = [
    aws_ebs_volume.store[count.index].id,
    aws_network_interface.store[count.index].id,
    aws_secretsmanager_secret_version.secret_key.version_id,
  ]

  lifecycle {
    prevent_destroy = true
  }
}

# The database is configured once, so a change to these would reach only new machines, and split the cluster.
resource "terraform_data" "created_with" {
  input = { redundancy = var.store.redundancy, coordinators = var.store.coordinators }

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.input.redundancy == var.store.redundancy && self.input.coordinators == var.store.coordinators
      error_message = "Set store.redundancy and store.coordinators back to what the cluster was created with. To change them, make a new cluster and restore a backup into it."
    }
  }
}
