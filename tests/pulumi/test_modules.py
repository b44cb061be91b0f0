"""A module as a component, and restarting it."""

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from plugin import UNKNOWN, Secret, faulty_properties, unpack
from pulumi.runtime import rpc
from pulumi.runtime.proto import alias_pb2

MODULE = """
variables:
  memory: { default: 1G }
  note: { default: none }
  size: { type: number, default: 3 }
data:
  nodes: { all: {} }
vm:
  node:
    count: ${var.size}
    vmid: ${200 + count.index}
    node: ${data.nodes.all.names[count.index]}
    pool: team
    memory: ${var.memory}
    disks: { scsi0: { storage: local-lvm, size: 1G } }
    networks: { net0: { bridge: vmbr0 } }
    lifecycle: { moved_from: vm.old }
  proxy:
    vmid: 300
    description: ${vm.node[0].networks.net0.mac} ${var.note}
pool:
  team: {}
outputs:
  pool: ${pool.team.name}
  mac: ${vm.node[0].networks.net0.mac}
  note: ${var.note}
"""


@pytest.fixture(autouse=True)
def module(tmp_path):
    (tmp_path / "k8s").mkdir()
    (tmp_path / "k8s/main.yaml").write_text(MODULE)
    return tmp_path / "k8s/main.yaml"


def names(urns):
    return sorted(urn.split("::")[-1] for urn in urns)


def test_a_preview_registers_the_children_and_changes_nothing(start, cluster):
    plugin = start()
    state = unpack(plugin.construct({"source": "k8s", "inputs": {"memory": UNKNOWN}}, preview=True).state)
    assert state["outputs"] == {"pool": "team", "mac": UNKNOWN, "note": "none"}
    assert sorted(plugin.engine.registered) == [
        "k8s",
        "k8s-node-0",
        "k8s-node-1",
        "k8s-node-2",
        "k8s-proxy",
        "k8s-team",
    ]
    assert cluster.writes() == []


def test_children_get_the_options_and_each_output_its_own_dependencies(start, cluster):
    plugin, inputs = start(), Struct()
    note = {
        rpc._special_sig_key: rpc._special_output_value_sig,
        "value": "hush",
        "secret": True,
        "dependencies": ["u::word"],
    }
    inputs.update({"source": "k8s", "inputs": {"note": note, "size": 2}})
    options = {
        "parent": "u::parent",
        "protect": True,
        "dependencies": ["u::first"],
        "providers": {"pxctl": "u::own::1"},
    }
    response = plugin.construct(
        inputs, aliases=[alias_pb2.Alias(urn="u::before")], accepts_output_values=True, **options
    )

    own, node, proxy = (plugin.engine.registered[name] for name in ("k8s", "k8s-node-1", "k8s-proxy"))
    assert (own.parent, own.protect, own.aliases[0].urn, list(own.dependencies)) == (
        "u::parent",
        True,
        "u::before",
        ["u::first"],
    )
    assert (node.parent, node.protect, node.provider, node.aliases[0].spec.name) == (
        response.urn,
        True,
        "u::own::1",
        "k8s-old-1",
    )
    assert names(node.dependencies) == ["first", "k8s-team"]
    assert names(proxy.propertyDependencies["description"].urns) == ["k8s-node-0", "k8s-node-1", "word"]
    assert names(proxy.propertyDependencies["vmid"].urns) == []

    expected = {"pool": ["k8s-team"], "mac": ["k8s-node-0", "k8s-node-1"], "note": ["word"]}
    outputs = MessageToDict(response.state)["outputs"]
    assert {name: names(output["dependencies"]) for name, output in outputs.items()} == expected
    assert {name: names(response.stateDependencies[name].urns) for name in expected} == expected
    assert outputs["note"]["secret"] and unpack(proxy.object)["description"] == Secret(
        f"{outputs['mac']['value']} hush"
    )

    assert cluster.vmids() == [200, 201, 300]
    assert (cluster.guest(201)["node"], cluster.guest(201)["pool"], cluster.guest(201)["config"]["name"]) == (
        "pve2",
        "team",
        "node-1",
    )
    assert all(plugin.is_settled(state) for state in plugin.engine.states.values())


def test_faults_name_the_input_or_the_line_and_register_no_child(start, module):
    plugin = start()

    def faults(inputs):
        with pytest.raises(grpc.RpcError) as error:
            plugin.construct(inputs)
        return faulty_properties(error.value)

    found = faults({"source": "k8s", "inputs": {"size": "many", "memroy": "2G"}})
    assert set(found) == {"inputs.size", "inputs.memroy"} and "did you mean `memory`" in found["inputs.memroy"]
    assert "nowhere" in faults({"source": "nowhere"})["source"]
    module.write_text("vm:\n  a: { coers: 2 }")
    assert faults({"source": "k8s"})["source"].startswith("k8s/main.yaml:2: unknown key")
    module.write_text("ephemeral: { env: { a: { name: A } } }")
    assert "would be stored" in faults({"source": "k8s"})["source"]
    module.write_text("vm: { a: {}, b: { lifecycle: { replace_with: [vm.a] } } }")
    with pytest.raises(grpc.RpcError, match="only when pxctl itself applies a manifest"):
        plugin.construct({"source": "k8s"})
    assert plugin.engine.states == {}


def test_restart_is_a_rollout_of_what_awaits_it_or_of_all(start, cluster):
    plugin = start()
    urn = plugin.construct({"source": "k8s"}).urn
    assert plugin.restart(urn) == []
    plugin.construct({"source": "k8s", "inputs": {"memory": "2G"}})
    before = len(cluster.events())
    assert plugin.restart(urn, preview=True) == UNKNOWN and len(cluster.events()) == before

    assert plugin.restart(urn) == [200, 201, 202]
    events = [vmid for _, vmid in cluster.events()[before:]]
    assert events[::2] == events[1::2] and sorted(events[::2]) == [200, 201, 202]
    assert [cluster.guest(vmid)["config"]["memory"] for vmid in (200, 201, 202)] == ["2048"] * 3
    assert plugin.restart(urn) == []
    assert all(plugin.is_settled(state) for state in plugin.engine.states.values())

    cluster.api("POST", "/nodes/pve1/qemu/300/status/stop")
    assert plugin.restart(urn, all=True) == [200, 201, 202]
    assert cluster.guest(300)["status"] == "stopped"


def test_a_rollout_halts_at_a_guest_that_does_not_come_back(start, cluster):
    plugin = start()
    urn = plugin.construct({"source": "k8s"}).urn
    before = len(cluster.events())
    cluster.fault("POST /status/start$", effect="fail_task", message="no memory", times=9)
    assert "no memory" in plugin.start_restart(urn, all=True).exception().details()
    assert len({vmid for _, vmid in cluster.events()[before:]}) == 1
    assert "only a module that this program has made" in plugin.start_restart("u::other").exception().details()
