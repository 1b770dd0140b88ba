# An ordinary OpenTofu module. It needs no backend block: stackctl supplies one.
variable "name" {
  type = string
}

variable "cidr" {
  type = string
}

# terraform_data stands in for a real resource. It needs no provider or account.
resource "terraform_data" "network" {
  input            = { name = var.name, cidr = var.cidr }
  triggers_replace = var.cidr
}

output "id" {
  value = terraform_data.network.id
}
