//! Starting, pausing and hibernating, and what a running VM takes.

use serde_json::json;

use super::Sandbox;

const VM: &str = "/nodes/pve1/qemu/100";

async fn running(options: &str) -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.ok(&format!("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 {options}")).await;
    sandbox.ok(&format!("POST {VM}/status/start")).await;
    sandbox
}

#[tokio::test]
async fn a_paused_vm_counts_as_running_and_refuses_a_shutdown() {
    let sandbox = running("").await;
    sandbox.ok(&format!("POST {VM}/status/suspend")).await;
    let status = sandbox.get(&format!("{VM}/status/current")).await;
    assert_eq!((&status["status"], &status["qmpstatus"]), (&json!("running"), &json!("paused")));
    assert!(sandbox.get("/nodes/pve1/qemu").await[0]["qmpstatus"].is_null());
    assert_eq!(sandbox.get("/nodes/pve1/qemu full=1").await[0]["qmpstatus"], "paused");
    sandbox.fails(&format!("POST {VM}/status/shutdown"), "VM is paused").await;
    sandbox.fails(&format!("POST {VM}/status/start"), "already running").await;
    sandbox.ok(&format!("POST {VM}/migrate target=pve2 online=1 with-local-disks=1 with-conntrack-state=1")).await;
    assert_eq!(sandbox.guest(100).await["qmpstatus"], "paused");
    sandbox.ok("POST /nodes/pve2/qemu/100/status/resume").await;
    sandbox.ok("POST /nodes/pve2/qemu/100/status/shutdown").await;
}

#[tokio::test]
async fn a_hibernated_vm_can_only_be_started_or_destroyed() {
    let sandbox = running("").await;
    sandbox.ok(&format!("PUT {VM}/config cores=2")).await;
    sandbox.ok(&format!("POST {VM}/status/suspend todisk=1")).await;
    assert_eq!(sandbox.volumes().await.len(), 2);
    sandbox.fails(&format!("PUT {VM}/config cores=3"), "VM is locked (suspended)").await;
    sandbox.ok(&format!("POST {VM}/status/start")).await;
    let vm = sandbox.guest(100).await;
    assert_eq!((&vm["config"]["lock"], &vm["pending"]), (&json!(null), &json!({ "cores": "2" })));
    assert_eq!(sandbox.volumes().await.len(), 1);

    sandbox.ok(&format!("POST {VM}/status/suspend todisk=1")).await;
    sandbox.ok(&format!("DELETE {VM}")).await;
    assert!(sandbox.volumes().await.is_empty());
}

#[tokio::test]
async fn a_config_that_was_accepted_may_not_start() {
    let sandbox = Sandbox::new().await;
    let cases = [
        ("hotplug=memory memory=2048", "NUMA needs to be enabled"),
        ("hotplug=memory numa=1 memory=512", "minimum memory"),
        ("hotplug=memory numa=1 memory=1100", "must be aligned to 512"),
        ("numa=1 numa0=cpus=0,memory=128", "total memory for NUMA nodes"),
        ("cores=2 vcpus=3", "QEMU exited"),
        ("cores=65 vcpus=1", "MAX 64"),
        ("machine=pc-q35-99.0", "too old to run"),
        ("hostpci0=mapping=card,pcie=1", "q35 machine model is not enabled"),
        ("numa=1 numa0=cpus=0-3,memory=512", "QEMU exited"),
        ("scsi0=local:1,aio=native,cache=writeback", "QEMU exited"),
        ("scsi0=local:1,iops_max=100", "QEMU exited"),
        ("scsi0=local:1,mbps=20,mbps_max=10", "QEMU exited"),
        ("cicustom=user=local:iso/a.iso ide2=local:cloudinit", "not in the snippets directory"),
        ("usb5=spice", "only possible with"),
        ("bios=ovmf cpu=kvm32", "32-bit"),
        ("net0=virtio,bridge=vmbr0,mtu=9000", "bigger than the bridge MTU"),
    ];
    sandbox.ok("POST /cluster/mapping/pci id=card map=node=pve1,id=8086:46d1,path=0000:00:02.0").await;
    for (options, refusal) in cases {
        sandbox.ok(&format!("POST /nodes/pve1/qemu vmid=100 {options}")).await;
        sandbox.fails(&format!("POST {VM}/status/start"), refusal).await;
        sandbox.ok(&format!("DELETE {VM}")).await;
    }
}

#[tokio::test]
async fn what_a_running_vm_cannot_take_stays_pending() {
    let sandbox = running("hotplug=disk,cpu agent=1").await;
    sandbox.ok(&format!("PUT {VM}/config hotplug=disk,cpu,usb agent=1,fstrim_cloned_disks=1 usb0=spice")).await;
    assert_eq!(sandbox.guest(100).await["pending"], json!({ "hotplug": "disk,cpu,usb", "usb0": "spice" }));
    sandbox.fails(&format!("PUT {VM}/config delete=scsi0"), "400").await;
    assert_eq!(sandbox.guest(100).await["pending_delete"], json!(["scsi0"]));
}

#[tokio::test]
async fn a_new_cd_drive_joins_only_an_order() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 scsi0=local-lvm:1 boot=c").await;
    sandbox.ok(&format!("PUT {VM}/config ide2=none,media=cdrom")).await;
    assert_eq!(sandbox.guest(100).await["config"]["boot"], "c");
    sandbox.ok(&format!("PUT {VM}/config boot=legacy=c,order=scsi0")).await;
    sandbox.ok(&format!("PUT {VM}/config ide0=none,media=cdrom")).await;
    assert_eq!(sandbox.guest(100).await["config"]["boot"], "order=scsi0;ide0");
}

#[tokio::test]
async fn a_start_warns_of_what_it_goes_without() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 bios=ovmf scsi0=local:1,iothread=1").await;
    assert_eq!(sandbox.outcome(&format!("POST {VM}/status/start")).await, "WARNINGS: 2");
}
