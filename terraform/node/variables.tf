variable "store" {
  description = "Makes a FoundationDB machine. Give exactly one of store, gateway and worker."
  type = object({
    name       = string                # Unique in the cluster, and kept when the machine is replaced
    address    = string                # Its own IP address
    zone       = string                # Machines that may fail together share one
    redundancy = string                # double or three_data_hall
    processes  = optional(number, 1)   # Each takes the next port
    device     = optional(string)      # Mounted for the data, and formatted only if it is blank
    creates    = optional(bool, false) # True on the one machine that creates the database
  })
  default = null

  validation {
    condition     = length([for role in [var.store, var.gateway, var.worker] : role if role != null]) == 1
    error_message = "Give exactly one of store, gateway and worker."
  }
  validation {
    condition     = var.store == null ? true : contains(["double", "three_data_hall"], var.store.redundancy)
    error_message = "Set store.redundancy to double or three_data_hall."
  }
}

variable "gateway" {
  description = "Makes a gateway. Each list of words is a command: those for secrets print the value, and run at every start."
  type = object({
    public_url    = string
    listen        = optional(string, "0.0.0.0:7470")
    hooks_listen  = optional(string)
    admin_token   = list(string)
    secret_key    = list(string)
    worker_tokens = list(object({ command = list(string), groups = list(string) }))
    oidc = optional(object({
      issuer        = string
      client_id     = string
      client_secret = optional(list(string)) # Leave it out for a public client
      scopes        = optional(list(string))
      name_claim    = optional(string)
      groups_claim  = optional(string)
      sign_in_for   = optional(string)
    }))
    backup = optional(object({
      hours      = number                     # One gateway makes a backup in each period of this length
      exists     = string                     # Shell text that succeeds if the backup called $name is kept already
      keep       = string                     # Shell text that keeps the file $file as $name
      recipients = optional(list(string), []) # With these age public keys, it is compressed and encrypted
    }))
  })
  default = null

  validation {
    condition     = alltrue([for key in try(var.gateway.backup.recipients, []) : can(regex("^age1[0-9a-z]+$", key))])
    error_message = "Write each of gateway.backup.recipients as an age public key, which starts with age1."
  }
}

variable "worker" {
  description = "Makes a worker. token is a command that prints it. Only root can reach the closed addresses, such as a metadata service. project_users gives projects task users of their own, which are made if they are not there."
  type = object({
    urls             = list(string)
    token            = list(string)
    groups           = list(string)
    slots            = optional(number, 16)
    drain_seconds    = optional(number, 600)
    closed_addresses = optional(list(string), [])
    project_users    = optional(map(string), {})
  })
  default = null

  validation {
    condition = alltrue([
      for project, user in try(var.worker.project_users, {}) :
      can(regex("^[^,=/*[:cntrl:]]+$", project)) && can(regex("^[a-z_][a-z0-9_-]{0,30}$", user)) && !contains(["root", "porpoise", "porpoise-task", "porpoise-worker"], user)
    ])
    error_message = "Write project_users as { PROJECT = \"USER\" }. A user has at most 31 lower-case letters, digits, _ and -, and is neither root nor one of the package's."
  }
}

variable "foundationdb" {
  description = "The cluster, for a store machine or a gateway. The checksums are the SHA-256 of the release's two Debian packages."
  type = object({
    version        = string
    clients_sha256 = string
    server_sha256  = string
    releases       = optional(string, "https://github.com/apple/foundationdb/releases/download")
    cluster_id     = string       # Letters and digits
    coordinators   = list(string) # IP addresses
    port           = optional(number, 4500)
  })
  default = null

  validation {
    condition     = (var.foundationdb == null) == (var.worker != null)
    error_message = "Give foundationdb to store machines and gateways, and never to workers."
  }
}

variable "package" {
  description = "A command that prints Porpoise's Debian package, porpoise-fdb for a gateway, and the package's SHA-256."
  type        = object({ command = list(string), sha256 = string })
  default     = null

  validation {
    condition     = (var.package == null) == (var.store != null)
    error_message = "Give package to gateways and workers, and not to store machines."
  }
}

variable "environment" {
  description = "More variables for the gateway or worker. They are readable in the user data, so put no secret here."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.environment) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name))])
    error_message = "Write the names in environment with letters, digits and _."
  }
  validation {
    condition     = length(setintersection(keys(var.environment), ["PORPOISE_TOKEN", "PORPOISE_SECRET_KEY", "PORPOISE_WORKER_TOKEN", "PORPOISE_OIDC_CLIENT_SECRET"])) == 0
    error_message = "Take tokens, the secret key and the client secret out of environment: they come from the secret store."
  }
}

variable "apt_packages" {
  description = "More of Debian's packages, such as those that the commands or the tasks need."
  type        = list(string)
  default     = []
}

variable "files" {
  description = "More files, by path. A .service under /etc/systemd/system is enabled and started."
  type        = map(object({ content = string, mode = optional(string, "0644") }))
  default     = {}
}

variable "prepare" {
  description = "Shell text that runs as root once the packages are installed, before the service starts."
  type        = string
  default     = ""
}
