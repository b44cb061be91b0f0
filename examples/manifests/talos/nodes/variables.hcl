variable "factory" { type = string }

variable "network" {
  description = "The nodes' subnet. Its first address is the gateway."
  type        = string
}

variable "releases" {
  type = map(object({ version = string, extensions = list(string) }))
}

variable "nodes" {
  type = map(object({
    host    = string
    vmid    = number
    number  = number # its place in the subnet, and the end of its MAC
    role    = string
    cores   = optional(number, 4)
    memory  = optional(string, "8G")
    gpu     = optional(string) # a PCI mapping
    release = optional(string, "current")
  }))

  validation {
    condition     = alltrue([for node in var.nodes : contains(["control", "worker"], node.role)])
    error_message = "a node's role is control or worker"
  }
}
