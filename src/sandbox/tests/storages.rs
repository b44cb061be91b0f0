//! What each storage plugin does with guests' volumes.

use serde_json::json;

use super::Sandbox;

async fn with_every_plugin() -> Sandbox {
    let sandbox = Sandbox::new().await;
    for definition in [
        "storage=thick type=lvm vgname=a",
        "storage=chain type=lvm vgname=b snapshot-as-volume-chain=1",
        "storage=zfs type=zfspool pool=tank",
        "storage=ceph type=rbd",
        "storage=tree type=btrfs path=/tree",
    ] {
        sandbox.ok(&format!("POST /storage {definition} content=images,rootdir")).await;
    }
    sandbox
}

#[tokio::test]
async fn each_plugin_has_its_own_names_snapshots_and_linked_clones() {
    let cases = [
        ("local", "100/vm-100-disk-0.raw", false, false, Some("100/base-100-disk-0.raw/101/vm-101-disk-0.qcow2")),
        ("thick", "vm-100-disk-0", false, false, None),
        ("chain", "vm-100-disk-0.qcow2", true, true, None),
        ("local-lvm", "vm-100-disk-0", true, true, Some("vm-101-disk-0")),
        ("zfs", "vm-100-disk-0", true, false, Some("base-100-disk-0/vm-101-disk-0")),
        ("ceph", "vm-100-disk-0", true, true, Some("base-100-disk-0/vm-101-disk-0")),
        ("tree", "100/vm-100-disk-0.raw", true, true, Some("101/vm-101-disk-0.raw")),
    ];
    for (storage, name, has_snapshots, copies_snapshots, linked) in cases {
        let sandbox = with_every_plugin().await;
        let succeeds = async |line: &str| sandbox.outcome(line).await == "OK";
        for vmid in [100, 200] {
            sandbox.ok(&format!("POST /nodes/pve1/qemu vmid={vmid} scsi0={storage}:1")).await;
        }
        assert_eq!(sandbox.guest(100).await["config"]["scsi0"], format!("{storage}:{name},size=1G"));
        assert_eq!(succeeds("POST /nodes/pve1/qemu/200/snapshot snapname=old").await, has_snapshots, "{storage}");
        assert_eq!(
            succeeds("POST /nodes/pve1/qemu/200/clone newid=201 snapname=old").await,
            copies_snapshots,
            "{storage}"
        );
        sandbox.ok("POST /nodes/pve1/qemu/100/template").await;
        assert_eq!(succeeds("POST /nodes/pve1/qemu/100/clone newid=101").await, linked.is_some(), "{storage}");
        assert_eq!(
            sandbox.guest(101).await["config"]["scsi0"],
            json!(linked.map(|name| format!("{storage}:{name},size=1G")))
        );
    }
}

#[tokio::test]
async fn only_a_running_vm_can_change_the_family_of_its_storage() {
    let cases = [
        ("local-lvm:1", "local", None),
        ("local:1", "thick", None),
        ("zfs:1", "zfs", None),
        ("local-lvm:1", "zfs", Some("cannot migrate from storage type 'lvmthin' to 'zfspool'")),
        ("zfs:1", "local", Some("cannot migrate from storage type 'zfspool' to 'dir'")),
        ("local:1,format=qcow2", "local-lvm", Some("unsupported format 'qcow2' for storage type lvmthin")),
        ("chain:1", "chain", Some("cannot migrate from storage type 'lvm' to 'lvm'")),
    ];
    for (disk, target, refusal) in cases {
        let sandbox = with_every_plugin().await;
        sandbox.ok(&format!("POST /nodes/pve1/qemu vmid=100 scsi0={disk}")).await;
        let migrate = format!("POST /nodes/pve1/qemu/100/migrate target=pve2 targetstorage={target}");
        if let Some(refusal) = refusal {
            sandbox.logs(&migrate, refusal).await;
            sandbox.ok("POST /nodes/pve1/qemu/100/status/start").await;
        }
        sandbox.ok(&format!("{migrate} online=1 with-local-disks=1")).await;
        let volumes = sandbox.volumes().await;
        assert!(matches!(&volumes[..], [only] if only.starts_with(&format!("pve2 {target}:"))), "{volumes:?}");
    }
}

#[tokio::test]
async fn a_container_gets_subvolumes_and_cannot_mount_a_bare_volume() {
    let sandbox = with_every_plugin().await;
    sandbox.create_container(100).await;
    sandbox.ok("PUT /nodes/pve1/lxc/100/config mp0=zfs:1,mp=/a mp1=local:0,mp=/b").await;
    let config = sandbox.guest(100).await["config"].clone();
    assert_eq!(config["mp0"], "zfs:subvol-100-disk-0,mp=/a,size=1G");
    assert_eq!(config["mp1"], "local:100/subvol-100-disk-0.subvol,mp=/b,size=0T");

    sandbox.send("POST /nodes/pve1/storage/local/content vmid=999 filename=vm-999-v.raw size=8M").await.unwrap();
    sandbox.ok("PUT /nodes/pve1/lxc/100/config mp2=local:999/vm-999-v.raw,mp=/c").await;
    sandbox.fails("POST /nodes/pve1/lxc/100/status/start", "startup for container '100' failed").await;
    sandbox.fails("PUT /nodes/pve1/lxc/100/resize disk=mp2 size=1G", "owned by another container").await;
}

#[tokio::test]
async fn a_container_is_shut_down_before_its_volumes_turn_out_to_be_stuck() {
    let sandbox = with_every_plugin().await;
    sandbox.create_container(100).await;
    sandbox.ok("POST /nodes/pve1/lxc/100/move_volume volume=rootfs storage=zfs delete=1").await;
    sandbox.ok("POST /nodes/pve1/lxc/100/template").await;
    sandbox.ok("POST /nodes/pve1/lxc/100/clone newid=101").await;
    assert_eq!(sandbox.guest(101).await["config"]["rootfs"], "zfs:basevol-100-disk-0/subvol-101-disk-0,size=1G");
    sandbox.ok("POST /nodes/pve1/lxc/101/status/start").await;
    sandbox.logs("POST /nodes/pve1/lxc/101/migrate target=pve2 restart=1", "clone of 'basevol-100-disk-0'").await;
    let events = sandbox.inspect("events").await;
    let events: Vec<_> = events.as_array().unwrap().iter().map(|row| row["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["create", "create", "start", "shutdown", "start"]);
}

#[tokio::test]
async fn thick_lvm_has_no_templates_and_a_chain_defaults_to_qcow2() {
    let sandbox = with_every_plugin().await;
    sandbox.create_container(100).await;
    sandbox.ok("POST /nodes/pve1/lxc/100/move_volume volume=rootfs storage=thick delete=1").await;
    sandbox.ok("POST /nodes/pve1/lxc/100/template").await;
    assert!(sandbox.guest(100).await["config"]["template"].is_null());

    let allocate = "POST /nodes/pve1/storage/chain/content vmid=999 filename=vm-999-v size=8M";
    sandbox.fails(allocate, "does not match requested format 'qcow2'").await;
    assert_eq!(sandbox.send(&format!("{allocate} format=raw")).await.unwrap(), "chain:vm-999-v");
}

#[tokio::test]
async fn an_imported_image_keeps_its_format_where_the_storage_has_it() {
    let sandbox = Sandbox::new().await;
    let file = "content=import filename=a.qcow2 url=https://example.invalid/a";
    sandbox.ok(&format!("POST /nodes/pve1/storage/local/download-url {file}")).await;
    let from = "import-from=local:import/a.qcow2";
    sandbox.ok(&format!("POST /nodes/pve1/qemu vmid=100 scsi0=local:0,{from} scsi1=local-lvm:0,{from}")).await;
    assert_eq!(sandbox.volumes().await, ["pve1 local:100/vm-100-disk-0.qcow2", "pve1 local-lvm:vm-100-disk-0"]);
}

#[tokio::test]
async fn the_preconditions_name_what_ties_a_vm_to_its_node() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /storage storage=own type=zfspool pool=tank nodes=pve1,pve2").await;
    sandbox.ok("POST /cluster/mapping/usb id=stick map=node=pve1,id=10c4:ea60").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=own:1 usb0=mapping=stick").await;
    let reply = sandbox.get("/nodes/pve1/qemu/100/migrate").await;
    let lacking = json!({ "unavailable_storages": ["own"], "unavailable-resources": ["usb0"] });
    assert_eq!((&reply["allowed_nodes"], &reply["not_allowed_nodes"]["pve3"]), (&json!([]), &lacking));
    assert_eq!(reply["local_disks"][0]["volid"], "own:vm-100-disk-0");
    sandbox.logs("POST /nodes/pve1/qemu/100/migrate target=pve2", "missing mapped devices usb0").await;
    sandbox.ok("DELETE /cluster/mapping/usb/stick").await;
    sandbox.fails("GET /nodes/pve1/qemu/100/migrate", "500 Can't use an undefined value").await;
}

#[tokio::test]
async fn a_disk_in_use_with_io_uring_cannot_move_to_thick_lvm() {
    let sandbox = with_every_plugin().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local:1 machine=pc-q35-9.2 start=1").await;
    let relocate = "POST /nodes/pve1/qemu/100/move_disk disk=scsi0 storage=thick";
    sandbox.fails(relocate, "aio=io_uring").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/stop").await;
    sandbox.ok(relocate).await;
}
