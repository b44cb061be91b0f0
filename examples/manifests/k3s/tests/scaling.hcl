# pxctl test -f examples/manifests/k3s

step "builds the cluster in one apply" {
  command = "apply"

  expect {
    conditions = [
      length(vm.agent) == 2,
      alltrue([for agent in vm.agent : agent.state == "running"]),
      output.api == "https://192.0.2.60:6443",
    ]
  }
}

step "adds an agent and leaves the others alone" {
  command   = "apply"
  variables = { agents = 3 }

  expect {
    actions = {
      "vm.agent[2]" = "create"
      "run.ready"   = "update"
    }
  }
}

step "deletes no agent without consent" {
  command = "apply"

  expect {
    refusal = "--allow-destroy 713"
  }
}

step "deletes an agent with consent" {
  command       = "apply"
  allow_destroy = [713]

  expect {
    conditions = [length(vm.agent) == 2]
  }
}

step "stays within its addresses" {
  command   = "plan"
  variables = { agents = 40 }

  expect {
    refusal = "enough for 39 agents"
  }
}
