"""The schema, the configuration and the functions."""

import json
import subprocess

import grpc
import pytest
from cluster import PROGRAMS, Cluster
from google.protobuf.empty_pb2 import Empty
from plugin import Secret, pack, unpack, urn_of
from pulumi.runtime.proto import provider_pb2


def test_the_schema_has_every_kind_and_data_source_in_the_registry(start):
    plugin = start()
    schema = json.loads(plugin.stub.GetSchema(provider_pb2.GetSchemaRequest()).schema)
    listing = subprocess.check_output([PROGRAMS / "pxctl", "explain"], text=True)
    names = [line.split()[0] for line in listing.splitlines() if line.startswith("  ")]

    def pascal(name):
        return name.title().replace("_", "")

    kinds = {f"pxctl:index:{pascal(name)}" for name in names if "." not in name and name != "cluster"}
    sources = {f"pxctl:index:get{pascal(name[5:])}" for name in names if name.startswith("data.")}
    assert {"pxctl:index:Vm", "pxctl:index:HaRule"} < kinds
    # Pulumi has providers of its own for what is not in the cluster, and references to other stacks.
    local = {"pxctl:index:Run", "pxctl:index:LocalFile", "pxctl:index:Secret"}
    assert local < kinds
    assert set(schema["resources"]) == kinds - local | {"pxctl:index:Module"}
    assert set(schema["functions"]) == sources - {"pxctl:index:getStack"} | {"pxctl:index:Module/restart"}
    properties = [it for resource in schema["resources"].values() for it in resource["inputProperties"].values()]
    assert all(it["description"] for it in properties)
    assert schema["types"]["pxctl:index:VmCloudInit"]["properties"]["password"]["secret"]
    # The Python SDK takes an untyped result of a function for a map.
    results = [it for function in schema["functions"].values() for it in function["outputs"]["properties"].values()]
    assert all(it.get("$ref") != "pulumi.json#/Any" for it in results)
    assert schema["version"] == plugin.stub.GetPluginInfo(Empty()).version


def test_a_configuration_is_checked_by_property_and_never_replaces(start, cluster):
    stub = start().stub
    bad = stub.CheckConfig(provider_pb2.CheckRequest(news=pack({"vmidRange": "9", "token": "hunter2", "endpont": "a"})))
    assert {failure.property for failure in bad.failures} == {"vmidRange", "token", "endpont"}
    assert "hunter2" not in str(bad.failures)
    assert unpack(bad.inputs)["token"] == Secret("hunter2")

    old = pack(cluster.config)
    assert stub.DiffConfig(provider_pb2.DiffRequest(olds=old, news=old)).changes == provider_pb2.DiffResponse.DIFF_NONE
    moved = stub.DiffConfig(provider_pb2.DiffRequest(olds=old, news=pack({**cluster.config, "endpoint": "localhost"})))
    assert (list(moved.diffs), list(moved.replaces)) == (["endpoint"], [])


def test_the_environment_stands_in_and_nothing_connects_before_it_is_needed(start, cluster):
    plugin = start({"vmidRange": "400-499"}, **cluster.environment)
    plugin.check(urn_of("Vm", "web"), {})
    assert not cluster.log.exists() or cluster.log.read_text() == ""
    assert plugin.create(urn_of("Vm", "web"), {}).id == "400"


def test_a_resource_refuses_another_cluster(start, tmp_path):
    web = start().create(urn_of("Vm", "web"), {"vmid": 104})
    with Cluster(tmp_path, "other") as other:
        plugin = start(other.config)
        for call in plugin.diff, plugin.read, plugin.update, plugin.delete:
            with pytest.raises(grpc.RpcError, match="another cluster"):
                call(web)
        assert other.writes() == []


def test_functions_serve_the_data_sources(start, cluster):
    plugin = start()
    cluster.api("POST", "/nodes/pve2/qemu", vmid=9000, name="golden", ciuser="ops")
    found = unpack(getattr(plugin.invoke("getVm", {"name": "golden"}), "return"))
    assert (found["vmid"], found["node"], found["cloudInit"]["user"]) == (9000, "pve2", "ops")
    assert unpack(getattr(plugin.invoke("getNodes", {}), "return"))["names"] == ["pve1", "pve2", "pve3"]
    cluster.api("POST", "/pools", poolid="team", comment="ours")
    assert unpack(getattr(plugin.invoke("getPool", {"name": "team"}), "return"))["comment"] == "ours"
    items = unpack(getattr(plugin.invoke("getList", {"kind": "vm", "node": "pve2"}), "return"))["items"]
    assert [(item["vmid"], item["name"]) for item in items] == [(9000, "golden")]
    assert unpack(getattr(plugin.invoke("getNodes", {}), "return"))["details"]["pve1"]["memoryFree"] > 0
    assert unpack(getattr(plugin.invoke("getVersion", {}), "return"))["major"] == 9
    devices = unpack(getattr(plugin.invoke("getPciDevices", {"node": "pve1", "class": "03"}), "return"))["devices"]
    assert [device["vendorName"] for device in devices] == ["NVIDIA Corporation"]
    assert "silver" in plugin.invoke("getVm", {"name": "silver"}).failures[0].reason
    assert plugin.invoke("getVm", {"vmid": "many"}).failures[0].property == "vmid"


def test_a_large_message_passes_both_ways(start):
    text = "x" * (40 << 20)
    assert start().check(urn_of("Pool", "team"), {"__note": text}).inputs["__note"] == text
