variable "name" {
  description = "The VPC's name."
  type        = string
}

variable "cidr" {
  description = "The VPC's range, which is cut into sixteen parts."
  type        = string
  default     = "10.70.0.0/16"
}

variable "zones" {
  description = "Availability zones. Each gets a private and a public subnet."
  type        = list(string)

  validation {
    condition     = length(distinct(var.zones)) >= 3 && length(var.zones) <= 8
    error_message = "Name from three to eight different availability zones in zones."
  }
}

variable "nat_in_each_zone" {
  description = "False shares one NAT gateway, which costs less, but leaves all zones without a way out if its own is lost."
  type        = bool
  default     = true
}
