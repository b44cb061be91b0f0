//! VMs that are imported from an OVA, and what a node can tell about a file.

use crate::support::*;

const FILE: &str = "file: { app: { node: pve2, storage: local, content: import, source: app.ova } }\n";

fn with_ova(manifest: &str) -> Lab {
    let lab = Lab::with(format!("{FILE}{}", dedent(manifest)));
    crate::common::ova::pack(&lab.path(""));
    lab
}

#[test]
fn a_vm_is_made_as_its_ova_describes_it_in_one_run() {
    let lab = with_ova(
        r#"
        data: { ova: { app: { node: pve2, volid: '${file.app.volid}' } } }
        vm:
          app:
            vmid: 104
            name: ${data.ova.app.name}
            cores: ${data.ova.app.cores}
            memory: ${data.ova.app.memory}
            ostype: ${data.ova.app.ostype}
            bios: ${data.ova.app.bios}
            boot: ${data.ova.app.boot}
            disks: '${{ for slot, disk in data.ova.app.disks : slot => merge(disk, { storage = "local-lvm" }) }}'
            networks: '${{ for slot, nic in data.ova.app.networks : slot => merge(nic, { bridge = "vmbr0" }) }}'
        outputs: { warnings: '${data.ova.app.warnings}' }"#,
    );
    lab.converge();
    let options = ["name", "cores", "memory", "ostype", "bios", "boot"].map(|option| lab.config(104, option));
    assert_eq!(options, ["My-App", "4", "3072", "l26", "ovmf", "order=sata1"]);
    assert_eq!([lab.property(104, "sata1", "size"), lab.node(104)], ["6G", "pve2"]);
    assert!(lab.config(104, "net0").starts_with("vmxnet3="));
    assert_eq!(lab.outputs()["warnings"], json!(["ova-needs-extracting", "efi-state-lost"]));
}

#[test]
fn a_disk_waits_for_its_ova_and_goes_where_that_is() {
    let disk = "disks: { scsi0: { storage: local-lvm, import_from: 'local:import/app.ova/app-disk1.vmdk' } }";
    let lab = with_ova(&block("vm", "web", &["vmid: 104", disk]));
    lab.converge();
    assert_eq!([lab.property(104, "scsi0", "size"), lab.node(104)], ["6G", "pve2"]);
}

#[test]
fn a_missing_ova_or_disk_does_not_pass_a_plan() {
    let lab = with_ova("");
    lab.converge();
    for (image, message) in
        [("app.ova/disk.vmdk", "app.ova/app-disk1.vmdk"), ("ap.ova/disk.vmdk", "is not on node pve2")]
    {
        let disk = format!("disks: {{ scsi0: {{ storage: local-lvm, import_from: 'local:import/{image}' }} }}");
        lab.manifest(FILE.to_owned() + &block("vm", "web", &["node: pve2", &disk]));
        lab.rejects_at("import_from").says(message);
    }
    lab.manifest(FILE.to_owned() + "data: { ova: { x: { node: pve1, volid: 'local:import/app.ova' } } }");
    lab.rejects_at("volid").says("node pve1 cannot read an OVA");
}

#[test]
fn a_node_tells_the_name_and_size_behind_a_url() {
    let lab = Lab::new();
    let ask = |url: &str| lab.admin_with("GET /nodes/pve1/query-url-metadata", &[("url", url)]);
    assert_eq!(ask(&(publish("a.iso", b"content") + "?b=c/d")), json!({ "filename": "a.iso", "size": 7 }));
    lab.add_file("iso", "b.iso");
    assert_eq!(ask("https://files.example/b.iso")["size"], lab.dump()["files"][0]["size"]);
}
