"""A resource's life, and whose it is."""

import json

import grpc
import pytest
from cluster import poll
from google.protobuf.empty_pb2 import Empty
from plugin import UNKNOWN, Secret, State, detail, faulty_properties, unpack, urn_of
from pulumi.runtime.proto import provider_pb2

WEB = urn_of("Vm", "web")
DISK = {"scsi0": {"storage": "local-lvm", "size": "8G"}}
VM = {"vmid": 104, "node": "pve1", "memory": "1G", "disks": DISK, "networks": {"net0": {"bridge": "vmbr0"}}}


def changed(diff):
    return {path: provider_pb2.PropertyDiff.Kind.Name(entry.kind) for path, entry in diff.detailedDiff.items()}


def test_a_guest_is_previewed_made_refreshed_updated_and_deleted(start, cluster):
    plugin = start()
    planned = plugin.create(WEB, {**VM, "cores": UNKNOWN}, preview=True)
    assert (planned["vmid"], planned["cores"], planned["networks"]["net0"]["mac"]) == (104, UNKNOWN, UNKNOWN)
    assert cluster.writes() == []

    web = plugin.create(WEB, {**VM, "tags": ["a"]})
    assert (web.id, web["name"], web["node"], cluster.guest(104)["status"]) == ("104", "web", "pve1", "running")
    assert (cluster.marker(104)["stack"], cluster.marker(104)["address"]) == ("pulumi:lab/dev", "vm.web")
    assert cluster.marker(104)["token"] in web["__pxctl"]
    assert plugin.said("starting")

    plugin = start()
    assert plugin.is_settled(web, {**VM, "tags": ["a"], "memory": "1024M"})
    assert plugin.read(web) == web
    cluster.api("PUT", "/nodes/pve1/qemu/104/config", tags="b", onboot=1)
    assert plugin.read(web)["tags"] == ["b"]
    assert changed(plugin.diff(web)) == {"tags": "UPDATE"}
    assert plugin.is_settled(web, ignoreChanges=["tags"])

    grown = {**VM, "memory": "2G", "disks": {"scsi0": {**DISK["scsi0"], "size": "9G"}}}
    assert changed(plugin.diff(web, grown)) == {"tags": "DELETE", "memory": "UPDATE", "disks.scsi0.size": "UPDATE"}
    writes, events = cluster.writes(), cluster.events()
    assert plugin.update(web, grown, preview=True)["memory"] == "2G"
    assert cluster.writes() == writes
    web = plugin.update(web, grown)
    assert cluster.events() == events
    assert (cluster.guest(104)["pending"], cluster.guest(104)["config"]["onboot"]) == ({"memory": "2048"}, "1")
    assert plugin.is_settled(web) and plugin.said("set PXCTL_RESTART=104")

    plugin = start(PXCTL_RESTART="104")
    assert not plugin.is_settled(web)
    web = plugin.update(web)
    assert cluster.guest(104)["config"]["memory"] == "2048" and plugin.is_settled(web)
    plugin.delete(web)
    assert cluster.vmids() == []


KINDS = [
    ("Pool", {"comment": "first"}, "it"),
    ("Role", {"privs": ["VM.Audit"]}, "it"),
    ("Group", {"comment": "first"}, "it"),
    ("User", {"name": "it@pve", "password": "hunter2-secret", "comment": "first"}, "it@pve"),
    ("ApiToken", {"user": "it@pve", "secretFile": "it.token", "comment": "first"}, "it@pve!it"),
    ("Acl", {"path": "/vms", "roles": ["it"], "groups": ["it"]}, "/vms:it"),
    ("Interface", {"node": "pve2", "name": "vmbr7", "type": "bridge", "comments": "first"}, "pve2/vmbr7"),
    ("SdnZone", {"type": "simple"}, "it"),
    ("SdnVnet", {"zone": "it", "alias": "first"}, "it"),
    ("SdnSubnet", {"vnet": "it", "cidr": "203.0.113.0/24", "dhcpRanges": [{"start": "203.0.113.9", "end": "203.0.113.19"}]}, "it/203.0.113.0/24"),
    ("SdnFabric", {"type": "ospf", "area": "0", "ipPrefix": "10.20.0.0/24", "nodes": {"pve1": {"ip": "10.20.0.1", "interfaces": [{"name": "eno2"}]}}}, "it"),
    ("SdnController", {"type": "evpn", "asn": 65000, "fabric": "it"}, "it"),
    ("FirewallAlias", {"cidr": "198.51.100.0/24", "comment": "first"}, "it"),
    ("FirewallIpset", {"entries": {"198.51.100.7": {"comment": "a_b"}}, "comment": "first"}, "it"),
    ("FirewallGroup", {"rules": [{"type": "in", "action": "ACCEPT", "proto": "icmp", "icmpType": "echo-request"}]}, "it"),
    ("Firewall", {"rules": [{"type": "group", "action": "it"}]}, "cluster"),
    ("Storage", {"type": "nfs", "server": "192.0.2.9", "export": "/pve"}, "it"),
    ("Mapping", {"type": "usb", "map": [{"node": "pve1", "id": "10c4:ea60"}]}, "usb/it"),
    ("BackupJob", {"schedule": "daily", "storage": "shared", "all": True, "pruneBackups": {"keepDaily": 7}}, "it"),
    ("File", {"node": "pve1", "storage": "shared", "content": "vztmpl", "name": "a.tar.zst", "url": "https://example.net/a.tar.zst"}, "pve1/shared/vztmpl/a.tar.zst"),
    ("Volume", {"node": "pve1", "storage": "local-lvm", "vmid": 9999, "size": "1G"}, "pve1/local-lvm/9999/it"),
    ("Container", {"vmid": 110, "ostemplate": "shared:vztmpl/a.tar.zst", "disks": {"rootfs": DISK["scsi0"]}, "ha": True}, "110"),
    ("HaRule", {"type": "node-affinity", "guests": [110], "nodes": {"pve1": 1, "pve2": 1, "pve3": 1}, "comment": "first"}, "it"),
    ("TalosSchematic", {"customization": {"extraKernelArgs": ["a_b"]}}, None),
]  # fmt: skip


def test_the_other_kinds_live_and_leave_no_trace(start, cluster):
    untouched, plugin, states = cluster.dump(), start(), []
    for kind, inputs, id in KINDS:
        urn = urn_of(kind, "it")
        plugin.create(urn, inputs, preview=True)
        state = plugin.create(urn, inputs)
        assert state.id and plugin.is_settled(state), kind
        assert plugin.read(state) == state, kind
        edited = {name: "second" if value == "first" else value for name, value in inputs.items()}
        assert plugin.is_settled(state, edited) == (edited == inputs), kind
        state = plugin.update(state, edited)
        assert plugin.is_settled(state), kind
        if id:
            with pytest.raises(grpc.RpcError, match="pulumi import"):
                plugin.create(urn_of(kind, "it", "copy"), inputs, preview=True)
        if id and kind != "Container":
            assert plugin.is_settled(plugin.take(urn_of(kind, "taken"), id)), kind
        states.append(state)
    for state in reversed(states):
        plugin.delete(state)
    assert cluster.dump() == untouched


def test_bad_inputs_come_back_by_property(start, cluster):
    plugin = start()
    failures = plugin.check(
        WEB, {"coers": 2, "cloudInit": {"sshKeys": ["no key"]}, "disks": {"scsi0": {"size": "big"}}}
    ).failures
    assert {failure.property for failure in failures} == {"coers", "cloudInit.sshKeys", "disks.scsi0.size"}
    with pytest.raises(grpc.RpcError) as error:
        plugin.create(WEB, {**VM, "node": "pve9"}, preview=True)
    assert "no node `pve9`" in faulty_properties(error.value)["node"]

    # Another resource may yet make the pool.
    plugin.create(WEB, {**VM, "pool": "team"}, preview=True)
    assert plugin.said("has to be made first")
    with pytest.raises(grpc.RpcError, match="no pool"):
        plugin.create(WEB, {**VM, "pool": "team"})
    assert cluster.writes() == []


def test_secrets_stay_secret_both_ways(start, cluster):
    plugin = start()
    inputs = {**VM, "description": Secret("hush-hush"), "cloudInit": {"user": "ops", "password": "hunter2-secret"}}
    web = plugin.create(WEB, inputs)
    assert isinstance(unpack(web.inputs)["cloudInit"], Secret)
    assert web["description"] == Secret("hush-hush") and isinstance(web["cloudInit"], Secret)
    assert isinstance(web["__pxctl"], Secret) and "hunter2" not in web["__pxctl"].value
    cluster.api(
        "PUT", "/nodes/pve1/qemu/104/config", description=f"other\n{cluster.guest(104)['config']['description']}"
    )
    assert isinstance(plugin.read(web)["description"], Secret)

    inputs["cloudInit"]["password"] = "another-secret"
    assert "cloudInit.password" in changed(plugin.diff(web, inputs))
    cluster.fault("POST /config$", effect="status", status=500, message="cannot hash another-secret")
    with pytest.raises(grpc.RpcError, match=r"cannot hash \*\*\*"):
        plugin.update(web, inputs)
    assert not plugin.said("-secret") and not plugin.said("hush")
    assert plugin.is_settled(plugin.update(web, inputs))


def test_a_taken_vmid_fails_the_preview_with_the_way_out(start, cluster):
    cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="production")
    before = cluster.dump()
    for preview in True, False:
        with pytest.raises(grpc.RpcError) as error:
            start(PXCTL_OVERWRITE="104", PXCTL_TAKE_OVER="104").create(WEB, VM, preview)
        assert '"production"' in error.value.details()
        assert "pulumi import pxctl:index:Vm web 104" in error.value.details()
    assert cluster.dump() == before


@pytest.mark.parametrize("inputs", [VM, {}])
def test_a_copy_of_the_project_or_a_replacement_never_takes_a_finished_guest(start, cluster, inputs):
    start().create(WEB, inputs)
    before = cluster.dump()
    with pytest.raises(grpc.RpcError, match="is taken by") as error:
        start().create(WEB, inputs)
    assert "state rebuild" not in error.value.details()
    assert cluster.dump() == before


def test_an_import_changes_nothing_and_the_next_update_only_marks(start, cluster):
    cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="old", cores=2, scsi0="local-lvm:8", start=1)
    writes, events, plugin = cluster.writes(), cluster.events(), start()
    assert plugin.take(WEB, "999").id == ""
    web = plugin.take(WEB, "104")
    assert {name: unpack(web.inputs)[name] for name in ("name", "cores", "disks")} == {
        "name": "old",
        "cores": 2,
        "disks": DISK,
    }
    assert plugin.is_settled(web) and plugin.read(web) == web and cluster.writes() == writes

    plugin = start()
    assert changed(plugin.diff(web)) == {} and not plugin.is_settled(web)
    web = plugin.update(web)
    assert set(cluster.writes()[len(writes)]["params"]) - {"node", "vmid"} == {"description", "digest"}
    assert cluster.events() == events and plugin.is_settled(web)

    theirs = urn_of("Vm", "web", "other")
    for urn in theirs, WEB:
        with pytest.raises(grpc.RpcError, match="PXCTL_TAKE_OVER=104"):
            plugin.take(urn, "104")
    plugin.delete(start(PXCTL_TAKE_OVER="104").take(theirs, "104"))
    assert cluster.vmids() == []


@pytest.mark.parametrize("imported", [False, True])
def test_a_reused_vmid_is_neither_changed_nor_deleted(start, cluster, imported):
    plugin = start()
    if imported:
        cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="old")
    web = plugin.take(WEB, "104") if imported else plugin.create(WEB, {**VM, "state": "stopped"})
    cluster.api("DELETE", "/nodes/pve1/qemu/104")
    assert plugin.read(web).id == "" and plugin.diff(web).replaces
    cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="stranger")
    before = cluster.dump()
    for call in plugin.diff, plugin.update:
        with pytest.raises(grpc.RpcError, match="stranger"):
            call(web)
    assert plugin.read(web).id == ""
    plugin = start()
    plugin.delete(web)
    assert cluster.dump() == before and plugin.said("left alone")


def test_an_offline_guest_is_never_taken_for_deleted(start, cluster):
    plugin = start()
    web = plugin.create(WEB, VM)
    cluster.hook("cluster", online={"pve1": False})
    assert plugin.read(web) == web
    assert plugin.diff(web).changes == provider_pb2.DiffResponse.DIFF_UNKNOWN
    with pytest.raises(grpc.RpcError, match="offline"):
        plugin.delete(web)


def test_a_replacement_is_asked_for_deletes_first_and_respects_protection(start, cluster):
    plugin = start()
    web = plugin.create(WEB, VM)
    with pytest.raises(grpc.RpcError, match="PXCTL_REPLACE=104"):
        plugin.diff(web, {**VM, "vmid": 105})
    assert list(start(PXCTL_REPLACE="Vm:web").diff(web, {**VM, "vmid": 105}).replaces) == ["vmid"]

    again = {**VM, "memory": "2G", "lifecycle": {"replaceOn": ["memory"]}}
    diff = plugin.diff(web, again)
    assert (changed(diff), diff.deleteBeforeReplace) == ({"memory": "UPDATE_REPLACE"}, True)
    assert plugin.said("loses") and plugin.create(WEB, again, preview=True)["memory"] == "2G"
    plugin.delete(web)
    successor = plugin.create(WEB, {**again, "lifecycle": {"protect": True}})
    plugin.delete(web)
    with pytest.raises(grpc.RpcError, match="protected"):
        plugin.delete(successor)
    assert cluster.vmids() == [104] and plugin.is_settled(successor)


def test_a_migration_that_interrupts_needs_consent(start, cluster):
    cluster.api(
        "POST",
        "/nodes/pve1/storage/shared/download-url",
        content="vztmpl",
        filename="a.tar.zst",
        url="https://example.net/a",
    )
    inputs = {"vmid": 110, "node": "pve1", "ostemplate": "shared:vztmpl/a.tar.zst", "disks": {"rootfs": DISK["scsi0"]}}
    dns = start().create(urn_of("Container", "dns"), inputs)
    with pytest.raises(grpc.RpcError, match="PXCTL_RESTART=110"):
        start().update(dns, {**inputs, "node": "pve2"})
    assert cluster.guest(110)["node"] == "pve1"
    plugin = start()
    assert not plugin.is_settled(plugin.read(dns), {**inputs, "node": "pve2"}) and plugin.said("PXCTL_RESTART=110")
    assert start().is_settled(start(PXCTL_RESTART="Container:dns").update(dns, {**inputs, "node": "pve2"}))


def test_a_new_firewall_shuts_out_the_api_only_by_consent(start, cluster):
    urn, inputs = urn_of("Firewall", "all"), {"enable": True, "rules": [{"type": "in", "action": "DROP"}]}
    with pytest.raises(grpc.RpcError, match="PXCTL_RESTART=Firewall:all"):
        start().create(urn, inputs)
    assert cluster.writes() == []
    assert start().is_settled(start(PXCTL_RESTART="Firewall:all").create(urn, inputs))


def unfinished(error):
    failed = detail(error, provider_pb2.ErrorResourceInitFailed)
    return State(WEB, failed.id, failed.inputs, failed.properties), failed.reasons[0]


def test_a_half_made_guest_is_reported_and_finished_by_an_update(start, cluster):
    cluster.fault("POST /qemu$", effect="fail_task", message="no space")
    error = start().start_create(WEB, VM).exception()
    assert "no space" in error.details() and "grpc-status-details-bin" not in dict(error.trailing_metadata())

    cluster.fault("POST /status/start$", effect="fail_task", message="no memory")
    web, reason = unfinished(start().start_create(WEB, VM).exception())
    assert (web.id, cluster.guest(104)["status"]) == ("104", "stopped") and "no memory" in reason
    assert UNKNOWN not in str(web.outputs)
    plugin = start()
    assert plugin.is_settled(plugin.update(web)) and cluster.guest(104)["status"] == "running"


@pytest.mark.parametrize("stated", [{"vmid": 104}, {}])
@pytest.mark.parametrize("moment", ["POST /clone$", "PUT /resize$", "POST /status/start$", "task"])
def test_a_killed_create_is_finished_and_never_duplicated(start, cluster, stated, moment):
    cluster.api("POST", "/nodes/pve1/qemu", vmid=9000, scsi0="shared:4")
    cluster.api("POST", "/nodes/pve1/qemu/9000/template")
    inputs, plugin = {**stated, "clone": {"vmid": 9000}, "disks": {"scsi0": {"size": "8G"}}}, start()
    hold = cluster.hold("POST /clone$", "task") if moment == "task" else cluster.hold(moment)
    killed = plugin.start_create(WEB, inputs)
    cluster.until(hold)
    plugin.process.kill()
    assert killed.exception()

    plugin = start()
    second = plugin.start_create(WEB, inputs)
    if moment == "task":
        cluster.until(cluster.fault("GET qmclone.*/status$", effect="status", status=596, message="timeout"))
    cluster.release(hold)
    web = State(WEB, second.result().id, plugin.checked(WEB, inputs), second.result().properties)
    assert cluster.vmids() == [int(web.id), 9000] and cluster.guest(web.id)["status"] == "running"
    assert plugin.is_settled(web) and plugin.said("interrupted run")


def test_cancel_ends_a_create_after_its_step_and_loses_nothing(start, cluster):
    plugin, hold = start(), cluster.hold("POST /qemu$")
    running = plugin.start_create(WEB, VM)
    cluster.until(hold)
    plugin.stub.Cancel(Empty())
    cluster.release(hold)
    web, _ = unfinished(running.exception())
    assert cluster.guest(104)["status"] == "stopped"
    plugin = start()
    assert plugin.is_settled(plugin.update(web)) and cluster.guest(104)["status"] == "running"


@pytest.mark.parametrize("call", ["Create", "Update", "Delete"])
def test_a_custom_timeout_lets_no_further_step_start(start, cluster, call):
    urn, plugin = urn_of("Pool", "team"), start()
    news, limit = plugin.checked(urn, {"comment": "New"}), {"urn": urn, "timeout": 0.001}
    if call == "Create":
        request = provider_pb2.CreateRequest(properties=news, **limit)
    elif call == "Update":
        request = provider_pb2.UpdateRequest(olds=plugin.create(urn, {"comment": "Old"}).outputs, news=news, **limit)
    else:
        request = provider_pb2.DeleteRequest(properties=plugin.create(urn, {"comment": "Old"}).outputs, **limit)
    before, hold = cluster.dump(), cluster.hold("GET /pools$")
    running = getattr(plugin.stub, call).future(request)
    poll(lambda: plugin.said("customTimeouts"))
    cluster.release(hold)
    assert "interrupted" in running.exception().details() and cluster.dump() == before


def test_calls_run_side_by_side_and_never_share_a_vmid(start, cluster):
    plugin, hold = start(), cluster.hold("POST /qemu$", "before")
    slow = plugin.start_create(WEB, VM)
    cluster.until(hold)
    # A node is asked for one task at a time.
    elsewhere = {"node": "pve2", "disks": DISK}
    others = [plugin.start_create(urn_of("Vm", f"node-{index}"), elsewhere) for index in range(24)]
    others += [plugin.start_create(urn_of("SdnZone", f"zone{index}"), {"type": "simple"}) for index in range(3)]
    assert len({future.result().id for future in others}) == 27 and not slow.done()
    cluster.release(hold)
    assert slow.result().id == "104" and cluster.vmids() == list(range(100, 125))
    assert [write for write in cluster.writes() if write["status"] != 200] == []


def test_format_1_of_the_hidden_output_opens_whole(start, cluster):
    plugin = start()
    fresh = plugin.create(urn_of("Pool", "team"), {"comment": "Ours"})
    fresh.outputs["__pxctl"] = (
        '{"format":1,"cluster":"%s","pinned":null,"record":{"key":"pool/team","address":"pool.team","token":"c0",'
        '"confirmed":true,"protect":false,"retain":false,"facts":{},"uses":[],"after":[],'
        '"leaves":{"comment":{"value":"Ours","written":true}}}}'
    ).replace("%s", json.loads(fresh["__pxctl"])["cluster"])
    assert plugin.is_settled(fresh) and changed(plugin.diff(fresh, {})) == {"comment": "DELETE"}
    fresh.outputs["__pxctl"] = '{"format":2}'
    with pytest.raises(grpc.RpcError, match="newer pxctl"):
        plugin.delete(fresh)


def test_an_imported_guest_is_never_replaced_for_want_of_its_marker(start, cluster):
    cluster.api("POST", "/nodes/pve1/qemu", vmid=104, name="old")
    plugin = start()
    web = plugin.take(WEB, "104")
    assert not plugin.is_settled(web, {"vmid": 104, "lifecycle": {"protect": True}})
    with pytest.raises(grpc.RpcError, match="imported as VMID 104"):
        plugin.diff(web, {"vmid": 105})
    assert not start().diff(web, {"name": "old"}).replaces
    web = plugin.update(web, {"name": "old", "lifecycle": {"protect": True}})
    assert cluster.vmids() == [104] and start().is_settled(web)

    plugin = start(PXCTL_TAKE_OVER="104")
    with pytest.raises(grpc.RpcError, match="protected"):
        plugin.delete(plugin.take(urn_of("Vm", "web", "other"), "104"))


def test_a_replacement_deletes_only_if_it_is_certain_and_can_create(start, cluster):
    plugin, inputs = start(), {**VM, "lifecycle": {"replaceOn": ["memory"]}}
    web = plugin.create(WEB, inputs)
    assert not plugin.diff(web, {**inputs, "memory": UNKNOWN}).replaces and plugin.said("it is replaced if")
    assert plugin.is_settled(web) and start(PXCTL_REPLACE="web,Container:web").is_settled(web)

    assert plugin.diff(web, {**inputs, "memory": "2G", "pool": "typo"}).deleteBeforeReplace
    with pytest.raises(grpc.RpcError, match=r"not deleted.*typo"):
        plugin.delete(web)
    retained = plugin.update(web, {**inputs, "lifecycle": {"retain": True}})
    with pytest.raises(grpc.RpcError, match="retain"):
        start(PXCTL_REPLACE="104").diff(retained)
    assert ("destroy", 104) not in cluster.events()


def test_a_pool_with_members_is_renamed_by_creating_first(start):
    plugin = start()
    team = plugin.create(urn_of("Pool", "team"), {})
    web = plugin.create(WEB, {**VM, "pool": "team"})
    diff = plugin.diff(team, {"name": "crew"})
    assert (list(diff.replaces), diff.deleteBeforeReplace) == (["name"], False)
    crew = plugin.create(team.urn, {"name": "crew"})
    with pytest.raises(grpc.RpcError, match="104"):
        plugin.delete(team)
    web = plugin.update(web, {**VM, "pool": "crew"})
    plugin.delete(team)
    assert plugin.is_settled(web) and plugin.is_settled(crew)


def test_an_address_that_is_wanted_later_reaches_the_outputs(start):
    plugin, inputs = start(), {**VM, "agent": True}
    web = plugin.create(WEB, inputs)
    inputs["lifecycle"] = {"waitFor": "ip"}
    assert "ipv4" not in unpack(web.outputs) and not plugin.is_settled(web, inputs)
    web = plugin.update(web, inputs)
    assert web["ipv4"].startswith(("198.51.100.", "203.0.113.")) and plugin.is_settled(web)


def test_a_replacement_keeps_its_mac(start, cluster):
    plugin = start()
    inputs = {name: value for name, value in VM.items() if name != "vmid"}
    web = plugin.create(WEB, inputs)
    again = {**inputs, "memory": "2G", "lifecycle": {"replaceOn": ["memory"]}}
    assert plugin.diff(web, again).deleteBeforeReplace
    plugin.delete(web)
    successor = plugin.create(WEB, again)
    assert successor["networks"]["net0"]["mac"] == web["networks"]["net0"]["mac"]
    assert plugin.is_settled(successor)


def test_a_volume_is_attached_once_and_can_be_handed_over(start, cluster):
    cluster.api("POST", "/nodes/pve1/storage/local-lvm/content", vmid=9999, filename="vm-9999-data", size="1G")
    data = {"disks": {"scsi1": {"volume": "local-lvm:vm-9999-data"}}}
    a, b = ({"vmid": vmid, "node": "pve1", "state": "stopped"} for vmid in (401, 402))
    plugin = start()
    hold = cluster.hold("POST /qemu$", at="before")
    first = plugin.start_create(urn_of("Vm", "a"), {**a, **data})
    cluster.until(hold)
    second = plugin.start_create(urn_of("Vm", "b"), {**b, **data})
    cluster.release(hold)
    first.result()
    with pytest.raises(grpc.RpcError, match="VMID 401"):
        second.result()
    plugin.delete(State(urn_of("Vm", "a"), "401", None, first.result().properties))

    giver = start().create(urn_of("Vm", "a"), {**a, **data})
    plugin = start()
    plugin.create(urn_of("Vm", "b"), {**b, **data}, preview=True)
    assert plugin.said("has to let go first")
    plugin.update(giver, a)
    assert plugin.is_settled(plugin.create(urn_of("Vm", "b"), {**b, **data}))
    assert "scsi1" not in cluster.guest(401)["config"]


def test_another_stacks_disk_fails_the_preview(start, cluster):
    cluster.api("POST", "/nodes/pve1/qemu", vmid=450, scsi0="local-lvm:1")
    with pytest.raises(grpc.RpcError, match="VMID 450"):
        start().create(WEB, {**VM, "disks": {"scsi0": {"volume": "local-lvm:vm-450-disk-0"}}}, preview=True)


def test_a_clone_is_replaced_once_its_template_was_rebuilt(start, cluster):
    def build():
        cluster.api("POST", "/nodes/pve1/qemu", vmid=9000, scsi0="shared:1")
        cluster.api("POST", "/nodes/pve1/qemu/9000/template")

    build()
    inputs = {"vmid": 104, "clone": {"vmid": 9000}, "lifecycle": {"replaceOn": ["clone"]}}
    web = start().create(WEB, inputs)
    assert start().is_settled(web)
    cluster.api("DELETE", "/nodes/pve1/qemu/9000")
    build()
    plugin = start()
    assert plugin.diff(web).deleteBeforeReplace
    plugin.delete(web)
    assert start().is_settled(plugin.create(WEB, inputs))


@pytest.mark.parametrize("lifecycle", [{"createBeforeDestroy": True}, {"replaceWith": ["vm.db"]}])
def test_the_settings_that_need_a_whole_stack_are_refused(start, cluster, lifecycle):
    with pytest.raises(grpc.RpcError, match="only when pxctl itself applies a manifest"):
        start().start_create(WEB, {"lifecycle": lifecycle}).result()
    assert cluster.writes() == []
