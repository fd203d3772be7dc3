# An apply that hangs: the migration waits for a database that never answers. No cloud is needed.

resource "terraform_data" "network" {}

resource "terraform_data" "migration" {
  input = terraform_data.network.id

  provisioner "local-exec" {
    command = "echo 'waiting for the database'; sleep 86400"
  }
}

resource "terraform_data" "app" {
  input = terraform_data.migration.id
}

output "app" {
  value = terraform_data.app.id
}
