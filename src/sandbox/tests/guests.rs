//! What takes several nodes, block storage or a running guest to show.

use serde_json::json;

use super::{Options, Sandbox};

#[tokio::test]
async fn a_clone_reaches_another_node_directly_only_from_shared_storage() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 ide2=local-lvm:cloudinit").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/template").await;
    sandbox.fails("POST /nodes/pve1/qemu/100/clone newid=101 target=pve2", "VM uses local storage").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/clone newid=101 full=1 storage=shared").await;
    sandbox.ok("POST /nodes/pve1/qemu/101/clone newid=102 target=pve2").await;
    let clone = sandbox.guest(102).await;
    assert_eq!(clone["node"], "pve2");
    assert_eq!(clone["config"]["scsi0"], "shared:102/vm-102-disk-0.raw,size=1G");
    assert_eq!(sandbox.guest(100).await["config"]["scsi0"], "local-lvm:base-100-disk-0,size=1G");

    sandbox.fails("POST /nodes/pve1/qemu/100/clone newid=102", "File exists").await;
    assert_eq!(sandbox.guest(102).await, clone);
}

#[tokio::test]
async fn a_migration_carries_local_disks_but_no_local_iso() {
    let sandbox = Sandbox::new().await;
    sandbox
        .ok("POST /nodes/pve1/storage/local/download-url content=iso filename=a.iso url=https://example.invalid/a")
        .await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 ide2=local:iso/a.iso,media=cdrom start=1").await;
    let migrate = "POST /nodes/pve1/qemu/100/migrate target=pve2";
    sandbox.fails(migrate, "without --online").await;
    sandbox.fails(&format!("{migrate} online=1 with-local-disks=1"), "migration aborted").await;
    sandbox.ok("PUT /nodes/pve1/qemu/100/config ide2=none,media=cdrom").await;
    sandbox.fails(&format!("{migrate} online=1"), "migration aborted").await;
    sandbox.ok(&format!("{migrate} online=1 with-local-disks=1")).await;
    assert_eq!(sandbox.volumes().await, ["pve2 local-lvm:vm-100-disk-0"]);

    sandbox.ok("POST /nodes/pve2/qemu/100/migrate target=pve3 online=1 with-local-disks=1 targetstorage=local").await;
    assert_eq!(sandbox.volumes().await, ["pve3 local:100/vm-100-disk-0.raw"]);
    assert_eq!(sandbox.guest(100).await["config"]["scsi0"], "local:100/vm-100-disk-0.raw,size=1G");
}

#[tokio::test]
async fn a_running_container_migrates_by_restarting() {
    let sandbox = Sandbox::new().await;
    sandbox.create_container(100).await;
    sandbox.ok("POST /nodes/pve1/lxc/100/move_volume volume=rootfs storage=local delete=1").await;
    sandbox.ok("POST /nodes/pve1/lxc/100/status/start").await;
    sandbox.ok("PUT /nodes/pve1/lxc/100/config memory=1024 nameserver=192.0.2.1").await;
    assert_eq!(sandbox.guest(100).await["pending"], json!({ "nameserver": "192.0.2.1" }));
    sandbox.ok("POST /nodes/pve1/lxc/100/migrate target=pve2 restart=1").await;
    let events = sandbox.inspect("events").await;
    let events: Vec<_> = events.as_array().unwrap().iter().map(|row| row["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["create", "start", "shutdown", "migrate", "start"]);
    assert_eq!(sandbox.guest(100).await["pending"], json!({}));
    assert_eq!(sandbox.get("/nodes/pve2/lxc/100/interfaces").await[1]["inet"], "198.51.100.102/24");
}

#[tokio::test]
async fn a_containers_clone_locks_its_source() {
    let sandbox = Sandbox::new().await;
    sandbox.create_container(100).await;
    let (upid, release) = sandbox.hold("POST /nodes/pve1/lxc/100/clone newid=101").await;
    sandbox.fails("POST /nodes/pve1/lxc/100/clone newid=102", "CT is locked (disk)").await;
    sandbox.hook(&release, json!({})).await;
    assert_eq!(sandbox.exit_status(&upid).await, "OK");
    sandbox.ok("POST /nodes/pve1/lxc/100/clone newid=102").await;
}

#[tokio::test]
async fn the_agent_reports_the_address_that_the_vm_booted_with() {
    let sandbox = Sandbox::new().await;
    let options = "scsi0=local-lvm:1 agent=1 net0=virtio,bridge=vmbr0 ipconfig0=ip=192.0.2.20/24";
    sandbox.ok(&format!("POST /nodes/pve1/qemu vmid=100 {options} start=1")).await;
    sandbox.ok("PUT /nodes/pve1/qemu/100/config ipconfig0=ip=192.0.2.21/24").await;
    for address in ["192.0.2.20", "192.0.2.21"] {
        let reply = sandbox.get("/nodes/pve1/qemu/100/agent/network-get-interfaces").await;
        assert_eq!(reply["result"][1]["ip-addresses"][0]["ip-address"], address);
        sandbox.ok("POST /nodes/pve1/qemu/100/status/reboot").await;
    }
    sandbox.hook("guests/100", json!({ "silent_agent": true, "ignore_shutdown": true })).await;
    sandbox.fails("POST /nodes/pve1/qemu/100/agent/ping", "agent is not running").await;
    sandbox.fails("POST /nodes/pve1/qemu/100/status/shutdown", "powerdown failed").await;
}

#[tokio::test]
async fn a_failed_hotplug_stays_pending() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 start=1").await;
    sandbox
        .fails("PUT /nodes/pve1/qemu/100/config net0=virtio,bridge=vmbr9 scsi0=local-lvm:1 sata0=local-lvm:1", "400")
        .await;
    let pending = sandbox.guest(100).await["pending"].clone();
    assert_eq!(Vec::from_iter(pending.as_object().unwrap().keys()), ["net0", "sata0"]);
}

#[tokio::test]
async fn a_snapshot_can_be_cloned() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 cores=1 scsi0=local-lvm:1").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/snapshot snapname=before").await;
    sandbox.ok("PUT /nodes/pve1/qemu/100/config cores=2").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/clone newid=101 snapname=before").await;
    assert_eq!(sandbox.guest(101).await["config"]["cores"], "1");
}

#[tokio::test]
async fn version_8_lacks_newer_options_and_keeps_tags_as_sent() {
    let sandbox = Sandbox::with(Options { major: 8, ..Options::default() }).await;
    sandbox.fails("POST /nodes/pve1/qemu vmid=100 allow-ksm=0", "400").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 tags=Web,app").await;
    assert_eq!(sandbox.guest(100).await["config"]["tags"], "Web,app");
    sandbox.create_container(101).await;
    assert!(sandbox.guest(101).await["config"]["unprivileged"].is_null());
    sandbox.ok("POST /access/roles roleid=Watch privs=VM.Monitor").await;
}
