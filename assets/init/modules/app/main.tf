variable "name" {
  type = string
}

variable "network_id" {
  type = string
}

variable "image" {
  type = string
}

variable "replicas" {
  type = number
}

# A new network replaces the app: change cidr, and one plan shows both.
resource "terraform_data" "app" {
  input            = { name = var.name, image = var.image, replicas = var.replicas }
  triggers_replace = var.network_id
}

output "running" {
  value = "${var.replicas} x ${var.image}"
}
