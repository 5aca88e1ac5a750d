variable "name" {
  description = "Of the role, the template and the machines."
  type        = string
}

variable "image_id" {
  description = "The AMI."
  type        = string
}

variable "instance_type" {
  description = "The machine type."
  type        = string
}

variable "disk_gib" {
  description = "The size of the one disk."
  type        = number
}

variable "key_name" {
  description = "An EC2 key pair, or null."
  type        = string
}

variable "security_group_id" {
  description = "The machines' one security group."
  type        = string
}

variable "cloud_config" {
  description = "The user data."
  type        = string
}

variable "permissions" {
  description = "All that the machines may do."
  type        = list(object({ actions = list(string), resources = list(string) }))
}
