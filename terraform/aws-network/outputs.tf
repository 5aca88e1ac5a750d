output "network" {
  description = "For the variable network of ../aws. A subnet is given once it has its routes."
  value = {
    vpc_id          = aws_vpc.this.id
    private_subnets = { for zone, routed in aws_route_table_association.private : zone => routed.subnet_id }
    public_subnets  = { for zone, routed in aws_route_table_association.public : zone => routed.subnet_id }
  }
}

output "nat_cidrs" {
  description = "The addresses that machines in the private subnets come from, outside the VPC."
  value       = [for address in aws_eip.nat : "${address.public_ip}/32"]
}
