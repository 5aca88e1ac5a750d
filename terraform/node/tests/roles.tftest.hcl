# The checksums are those of two words, and of no package.
variables {
  foundationdb = {
    version        = "7.1.67"
    clients_sha256 = sha256("clients")
    server_sha256  = sha256("server")
    cluster_id     = "abc"
    coordinators   = ["10.0.0.1", "10.0.1.1", "10.0.2.1"]
  }
}

run "double_keeps_its_copies_in_different_zones" {
  command = plan
  variables {
    store = { name = "store-1", address = "10.0.1.1", zone = "b", redundancy = "double", processes = 2 }
  }
  assert {
    condition     = output.files["/etc/foundationdb/fdb.cluster"].content == "porpoise:abc@10.0.0.1:4500,10.0.1.1:4500,10.0.2.1:4500\n"
    error_message = "The cluster file is wrong."
  }
  assert {
    condition     = alltrue([for line in ["locality-zoneid = b\n", "[fdbserver.4501]"] : strcontains(output.files["/etc/foundationdb/foundationdb.conf"].content, line)])
    error_message = "The zone or the second process is missing."
  }
  assert {
    condition     = !strcontains(output.cloud_config, "configure new")
    error_message = "Only one machine may create the database."
  }
  assert {
    condition     = strcontains(output.files["/usr/local/lib/porpoise/set-up"].content, "${sha256("server")}  $packages/server.deb")
    error_message = "The package is not checked."
  }
}

run "three_data_hall_makes_each_zone_a_hall" {
  command = plan
  variables {
    store = { name = "store-0", address = "10.0.0.1", zone = "a", redundancy = "three_data_hall", creates = true }
  }
  assert {
    condition     = strcontains(output.files["/etc/foundationdb/foundationdb.conf"].content, "locality-zoneid = store-0\nlocality-data-hall = a\n")
    error_message = "The localities are wrong."
  }
  assert {
    condition     = strcontains(output.files["/usr/local/lib/porpoise/set-up"].content, "'porpoise-create-database.service'")
    error_message = "Nothing creates the database."
  }
}

run "a_worker_has_its_texts_quoted_and_knows_no_store" {
  command = plan
  variables {
    foundationdb = null
    package      = { command = ["cat", "it's here"], sha256 = sha256("package") }
    worker       = { urls = ["https://a", "https://b"], token = ["cat", "$(token)"], groups = ["etl"], drain_seconds = 100 }
    environment  = { NOTE = "a \"b\" $c \\" }
  }
  assert {
    condition     = strcontains(output.files["/etc/porpoise/worker.env"].content, "NOTE=\"a \\\"b\\\" \\$c \\\\\"\n")
    error_message = "A variable is not quoted for systemd."
  }
  assert {
    condition     = strcontains(output.files["/usr/local/lib/porpoise/set-up"].content, "'cat' 'it'\\''s here'") && strcontains(output.files["/usr/local/lib/porpoise/fetch-secrets"].content, "'cat' '$(token)'")
    error_message = "A command is not quoted for the shell."
  }
  assert {
    condition     = strcontains(output.files["/etc/systemd/system/porpoise-worker.service.d/worker.conf"].content, "TimeoutStopSec=130")
    error_message = "systemd would cut the drain short."
  }
  assert {
    condition     = !strcontains(output.cloud_config, "foundationdb")
    error_message = "A worker learns of the store."
  }
}

run "a_gateway_takes_a_provider_and_fetches_its_secret" {
  command = plan
  variables {
    package = { command = ["false"], sha256 = sha256("package") }
    gateway = {
      public_url    = "https://porpoise.example.com"
      admin_token   = ["cat", "admin"]
      secret_key    = ["cat", "key"]
      worker_tokens = []
      oidc          = { issuer = "https://login.example.com", client_id = "c", client_secret = ["cat", "client"], scopes = ["email", "groups"] }
      backup        = { hours = 1, exists = "false", keep = "true", recipients = ["age1a", "age1b"] }
    }
  }
  assert {
    condition = regexall("PORPOISE_OIDC_.*", output.files["/etc/porpoise/gateway.env"].content) == tolist([
      "PORPOISE_OIDC_CLIENT_ID=\"c\"", "PORPOISE_OIDC_ISSUER=\"https://login.example.com\"", "PORPOISE_OIDC_SCOPES=\"email,groups\"",
    ])
    error_message = "The provider's settings are wrong."
  }
  assert {
    condition     = strcontains(output.files["/usr/local/lib/porpoise/fetch-secrets"].content, "add PORPOISE_OIDC_CLIENT_SECRET '' 'cat' 'client'\n")
    error_message = "The client secret is not fetched."
  }
  assert {
    condition     = alltrue([for part in [".backup.zst.age\n", " --compress --recipient age1a,age1b\n"] : strcontains(output.files["/usr/local/lib/porpoise/back-up"].content, part)])
    error_message = "Backups are not encrypted, or not named so."
  }
}

run "a_worker_makes_its_projects_users" {
  command = plan
  variables {
    foundationdb = null
    package      = { command = ["false"], sha256 = sha256("package") }
    worker       = { urls = ["https://a"], token = ["cat", "token"], groups = ["default"], project_users = { a = "one", b = "one", c = "two" } }
  }
  assert {
    condition     = strcontains(output.files["/etc/porpoise/worker.env"].content, "PORPOISE_PROJECT_USER=\"a=one,b=one,c=two\"\n")
    error_message = "The worker is not told of the users."
  }
  assert {
    condition     = regexall("(?m)^u \\S+", output.files["/etc/sysusers.d/porpoise-projects.conf"].content) == tolist(["u one", "u two"])
    error_message = "Each user must be made once."
  }
  assert {
    condition     = strcontains(output.files["/etc/systemd/system/porpoise-worker.service.d/worker.conf"].content, "ExecStartPre=+/usr/sbin/nft")
    error_message = "The worker's own user cannot load the firewall."
  }
}

run "root_as_a_projects_user_and_a_client_secret_in_the_user_data_are_refused" {
  command = plan
  variables {
    foundationdb = null
    package      = { command = ["false"], sha256 = sha256("package") }
    worker       = { urls = ["https://a"], token = ["cat", "token"], groups = ["default"], project_users = { a = "root" } }
    environment  = { PORPOISE_OIDC_CLIENT_SECRET = "x" }
  }
  expect_failures = [var.worker, var.environment]
}

run "a_token_in_the_user_data_is_refused" {
  command = plan
  variables {
    store       = { name = "a", address = "10.0.0.1", zone = "a", redundancy = "double" }
    environment = { PORPOISE_TOKEN = "x" }
  }
  expect_failures = [var.environment]
}
