//! `convert`, and what else eases the way from Terraform.

use std::path::Path;

use crate::support::*;

const VM: &str = "proxmox_virtual_environment_vm";
const CONVERT: &str = "convert old --out new";

fn with_sample_on(name: &str, lab: Lab) -> Lab {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/terraform").join(name);
    for entry in walkdir::WalkDir::new(&folder).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let name = entry.path().strip_prefix(&folder).unwrap().display();
        lab.write(&format!("old/{name}"), std::fs::read(entry.path()).unwrap());
    }
    lab.select("-f new");
    lab
}

/// The same, on a cluster that has what the sample refers to and cannot make.
fn with_prepared_sample(name: &str, major: u8) -> Lab {
    let lab = with_sample_on(name, Lab::on(major));
    let calls = lab.read("old/before.txt");
    calls.lines().filter(|line| !line.starts_with('#')).for_each(|call| _ = lab.admin(call));
    lab.log_in_as_root();
    lab
}

/// A lab with this code in `old/main.tf`. `VM` stands for bpg's type.
fn with_code(code: &str) -> Lab {
    let lab = Lab::new();
    lab.write("old/main.tf", code.replace("\"VM\"", &format!("\"{VM}\"")).replace("VM.", &format!("{VM}.")));
    lab.select("-f new");
    lab
}

fn convert(lab: &Lab) -> Run {
    let run = lab.run(CONVERT);
    run.succeeds();
    run
}

fn write_state(lab: &Lab, resources: &[(&str, &str, &str, Value)]) {
    let resource = |(module, kind, name, attributes): &(&str, &str, &str, Value)| {
        let module = Some(module).filter(|module| !module.is_empty());
        json!({ "mode": "managed", "module": module, "type": kind, "name": name, "instances": [{ "attributes": attributes }] })
    };
    let resources: Vec<Value> = resources.iter().map(resource).collect();
    lab.write("old.tfstate", json!({ "version": 4, "resources": resources }).to_string());
}

#[test]
fn bpgs_attributes_mean_the_same_after_conversion() {
    let lab = with_prepared_sample("bpg", 9);
    convert(&lab).never_says("Not converted").never_says("New variables");
    // A node has its DNS, time zone and hosts from the start.
    lab.converge_with("--overwrite node.pve3");
    let settings = lab.dump()["node_settings"].take();
    assert!(settings["pve3"]["hosts"].as_str().unwrap().ends_with("192.0.2.9 nas.example.net nas\n"));
    assert_eq!(settings["pve2"]["certificate"]["chain"], 2);
    // What the provider sends without being told.
    for (option, value) in [("cpu", "qemu64"), ("scsihw", "virtio-scsi-pci"), ("onboot", "1"), ("serial0", "socket")] {
        assert_eq!(lab.config(100, option), value);
    }
    assert_eq!([lab.property(100, "scsi0", "size"), lab.property(100, "efidisk0", "efitype")], ["8G", "2m"]);
    assert_eq!((lab.status(100), lab.status(101)), ("running".into(), "stopped".into()));
    assert_eq!((lab.config(110, "swap"), lab.config(110, "cores")), ("0".into(), "1".into()));

    assert_eq!((lab.config(101, "memory"), lab.config(101, "balloon")), ("4096".into(), "2048".into()));
    assert_eq!(lab.property(101, "scsi0", "mbps_wr_max"), "40");
    assert_eq!(lab.property(101, "ipconfig0", "gw6"), "2001:db8::1");
    assert!(!lab.config(101, "net1").contains("tag") && !lab.config(101, "startup").contains("down"));
    assert!(lab.config(101, "scsi1").starts_with("/dev/disk/by-id/data"));
    assert!(lab.config(111, "mp1").starts_with("/srv/media"));
    assert_eq!(lab.admin("GET /cluster/ha/resources/vm:103")["max_restart"], 2);
    assert_eq!(lab.outputs(), json!({ "addresses": { "a": "app-a", "b": "app-b" }, "nodes": ["pve1", "pve1"] }));

    let named = |name: &str| lab.vmids().into_iter().find(|vmid| lab.guest(*vmid)["config"]["name"] == name).unwrap();
    let (a, b) = (named("app-a"), named("app-b"));
    assert_eq!([lab.property(a, "virtio0", "size"), lab.property(a, "sata1", "ssd")], ["2G", "1"]);
    assert!(!lab.config(a, "net0").contains("tag"));
    assert_eq!([lab.property(b, "net1", "tag"), lab.property(b, "ipconfig0", "ip")], ["20", "192.0.2.20/24"]);
    assert_eq!(lab.admin(&format!("GET /nodes/pve1/qemu/{b}/firewall/rules"))[0]["action"], "web");

    let dump = lab.dump();
    assert_eq!(dump["sdn"]["running"]["fabric_nodes"]["mesh_pve3"]["ip6"], "fd00:20::3");
    assert_eq!(dump["sdn"]["running"]["fabric_nodes"]["core_pve3"]["interfaces"], "name=eno2.21");
    assert_eq!(dump["firewalls"]["vms/111"]["aliases"]["upstream"]["cidr"], "192.0.2.53");
    assert_eq!(dump["firewalls"]["vms/111"]["ipsets"]["ipfilter-net0"]["entries"][0]["cidr"], "192.0.2.111");
}

#[test]
fn telmates_spellings_mean_the_same_after_conversion() {
    let lab = with_sample_on("telmate", Lab::new());
    lab.add_template("local-lvm", "");
    lab.add_ostemplate();
    convert(&lab).says("Converted 4 of 4").says("the addresses for net1 are left out");
    assert!(lab.read("new/main.hcl").contains("# The system."));
    lab.converge();
    for (option, key, value) in [
        ("scsi0", "size", "10G"),
        ("scsi0", "replicate", "0"),
        ("scsi0", "ssd", "1"),
        ("ipconfig0", "gw", "192.0.2.1"),
        ("ipconfig1", "ip", "192.0.2.8/24"),
        ("usb1", "usb3", "1"),
    ] {
        assert_eq!(lab.property(101, option, key), value);
    }
    assert_eq!([lab.config(101, "cpu"), lab.config(101, "ciupgrade")], ["host", "0"]);
    assert!(lab.config(101, "ide3").starts_with("shared:") && lab.config(101, "ide0").starts_with("none"));
    assert!(!lab.config(101, "net0").contains("tag"));
    assert_eq!(["virtio0", "scsi1", "scsi2"].map(|slot| lab.property(102, slot, "size")), ["4G", "2G", "3G"]);
    assert!(!lab.config(102, "virtio0").contains("replicate"));
    assert_eq!(lab.property(110, "mp1", "mp"), "/data");
    assert_eq!(lab.outputs(), json!({ "address": "192.0.2.7", "id": "pve1/lxc/110" }));

    // What is only passed through, and is blank, makes no NIC and no HA resource.
    assert_eq!((lab.status(102), lab.config(102, "net1")), ("stopped".into(), String::new()));
    assert_eq!(lab.admin("GET /cluster/ha/resources"), json!([]));

    lab.power(102, "start");
    lab.write("new/vlan.auto.tfvars", "vlan = 30");
    lab.converge_with("--restart 101");
    assert_eq!(lab.status(102), "running");
    assert_eq!([lab.property(101, "net0", "tag"), lab.property(101, "scsi1", "size")], ["30", "1G"]);
}

#[test]
fn what_cannot_be_converted_stays_as_a_comment_and_is_listed() {
    let lab = with_code(
        r#"
# Holds the gateway.
data "vault_secret" "net" { path = "net" }
resource "dns_record" "web" { address = VM.web.ipv4_addresses[1][0] }
locals {
  gateway = data.vault_secret.net.gateway
  zone    = dns_record.web.zone
}
output "zone" { value = upper(local.zone) }
module "far" { source = "git::https://git.example/far" }
provider "proxmox" { endpoint = "https://one.example:8006" }
provider "proxmox" {
  alias    = "other"
  endpoint = "https://other.example:8006"
}
resource "VM" "elsewhere" {
  provider  = proxmox.other
  node_name = "pve1"
}
resource "VM" "web" {
  vm_id       = 104
  node_name   = "pve1"
  description = timestamp()
  bios        = "coreboot" # Not one of Proxmox's.
  colour      = "red"
  network_device {}
  initialization {
    ip_config {
      ipv4 {
        address = "192.0.2.4/24"
        gateway = local.gateway
      }
    }
  }
  lifecycle { prevent_destroy = true }
}
resource "proxmox_virtual_environment_firewall_rules" "web" {
  node_name = "pve1"
  vm_id     = VM.web.vm_id
  rule {
    type   = "in"
    action = "ACCEPT"
    source = "not an address"
  }
}"#,
    );
    let run = convert(&lab);
    for phrase in [
        "Converted 1 of 3",
        "main.tf:4  dns_record.web",
        "it needs local.zone",
        "not a local folder",
        "may be another cluster",
        "`timestamp()`",
        "coreboot",
        "web: colour",
        "var.vault_secret_net_gateway",
    ] {
        run.says(phrase);
    }
    let manifest = lab.read("new/main.hcl");
    for kept in
        ["# Holds the gateway.", "# colour      = \"red\"", "# Not one of Proxmox's.", "#     action = \"ACCEPT\""]
    {
        assert!(manifest.contains(kept), "{kept}\n{manifest}");
    }
    lab.write("new/main.hcl", manifest.replace("endpoint = \"https://one.example:8006\"", ""));
    lab.write("new/given.auto.tfvars", "vault_secret_net_gateway = \"192.0.2.1\"");
    lab.converge();
    assert_eq!((lab.vmids(), lab.property(104, "ipconfig0", "gw")), (vec![104], "192.0.2.1".into()));
    assert_eq!(lab.marker(104, "protect").as_deref(), Some("1"));
    // A rule without its source would let everyone in.
    assert_eq!(lab.admin("GET /nodes/pve1/qemu/104/firewall/rules"), json!([]));
}

const FINISHED: &str = r##"
variable "name" {}
resource "random_password" "login" { length = 12 }
resource "proxmox_virtual_environment_file" "setup" {
  content_type = "snippets"
  datastore_id = "local"
  node_name    = "pve1"
  source_raw {
    data      = <<-EOT
      #cloud-config
      hostname: ${var.name}
      motd: ${trimspace(file("motd.yaml"))}
    EOT
    file_name = "${var.name}.yaml"
  }
}
resource "proxmox_virtual_environment_vm" "this" {
  name      = var.name
  node_name = "pve1"
  agent { enabled = true }
  disk { interface = "scsi0" }
  initialization { user_data_file_id = proxmox_virtual_environment_file.setup.id }
  connection {
    user = "ops"
    host = self.ipv4_addresses[1][0]
  }
  provisioner "remote-exec" { inline = ["join ${random_password.login.result}", "reboot"] }
  provisioner "local-exec" { command = "echo ${self.name} >> ran" }
}
resource "local_file" "login" {
  filename = "${var.name}.yaml"
  content  = random_password.login.result
}"##;

/// A configuration whose module, which is outside its folder, does more than make a VM.
fn with_finishing_module(names: &[&str]) -> Lab {
    let call = |name: &&str| format!("module \"{name}\" {{\n source = \"../common\"\n name = \"{name}\"\n}}\n");
    let lab = with_code(&names.iter().map(call).collect::<String>());
    lab.write("common/main.tf", format!("\u{feff}{}", FINISHED.replace('\n', "\r\n")));
    lab.write("old/motd.yaml", "Welcome");
    convert(&lab).never_says("Not converted");
    lab
}

#[test]
fn snippets_provisioners_and_passwords_work_in_each_instance_of_a_module() {
    let lab = with_finishing_module(&["a", "b"]);
    lab.converge();
    let mut ran: Vec<String> = lab.read("new/ran").lines().map(str::to_owned).collect();
    ran.sort();
    assert_eq!(ran, ["a", "b"]);
    let passwords = ["a", "b"].map(|name| lab.read(&format!("new/{name}.yaml")));
    assert!(passwords[0].len() == 12 && passwords[0] != passwords[1]);
    assert_eq!(lab.read("new/secrets/a.login").trim_end(), passwords[0]);
    for vmid in lab.vmids() {
        let iso = lab.iso("pve1", &lab.volume(vmid, "ide2"));
        let expected = format!("#cloud-config\nhostname: {}\nmotd: Welcome\n", lab.config(vmid, "name"));
        assert!(String::from_utf8_lossy(&iso).contains(&expected));
    }
}

#[test]
fn an_import_binds_to_the_converted_addresses_and_the_first_apply_changes_nothing() {
    let lab = with_finishing_module(&["a"]);
    let options =
        "name=a agent=1 scsi0=local-lvm:8 cpu=qemu64 scsihw=virtio-scsi-pci onboot=1 balloon=0 keyboard=en-us";
    lab.create_vm(104, &format!("{options} ide2=local-lvm:cloudinit cicustom=user=local:snippets/a.yaml start=1"));
    lab.write("new/a.yaml", "earlier-zq7k");
    std::fs::set_permissions(lab.path("new/a.yaml"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    write_state(
        &lab,
        &[
            ("module.a", VM, "this", json!({ "id": "104", "name": "a" })),
            ("module.a", "random_password", "login", json!({ "result": "earlier-zq7k" })),
            ("module.a", "local_file", "login", json!({ "content": "earlier-zq7k" })),
        ],
    );
    lab.pxctl("import --from-tfstate old.tfstate").succeeds().says("module.a.vm.this");
    lab.assert_settled();
    lab.converge().writes_nothing();
    assert!(!lab.path("new/ran").exists());
    assert_eq!(lab.read("new/secrets/a.login").trim_end(), "earlier-zq7k");
}

#[test]
fn an_import_takes_the_grants_and_firewalls_that_became_blocks_and_knows_the_passwords() {
    let lab = with_code(
        r#"
variable "password" { default = "earlier-zq7k" }
variable "guest" { default = 104 }
resource "proxmox_virtual_environment_user" "ci" {
  user_id  = "ci@pve"
  password = var.password
  acl {
    path    = "/vms"
    role_id = "PVEAuditor"
  }
}
resource "proxmox_vm_qemu" "web" {
  target_node = "pve1"
  cipassword  = var.password
}
resource "random_password" "db" { length = 12 }
resource "VM" "db" {
  node_name = "pve1"
  started   = false
  on_boot   = false
  clone { vm_id = 9000 }
  initialization {
    user_account { password = random_password.db.result }
  }
}
resource "proxmox_virtual_environment_firewall_rules" "web" {
  node_name = "pve1"
  vm_id     = var.guest
  rule {
    type   = "in"
    action = "DROP"
  }
}"#,
    );
    lab.admin("POST /access/users userid=ci@pve password=earlier-zq7k");
    lab.admin("PUT /access/acl path=/vms roles=PVEAuditor users=ci@pve propagate=0");
    lab.create_vm(104, "cpu=host balloon=0 ciupgrade=0 cipassword=earlier-zq7k ide2=local-lvm:cloudinit");
    lab.create_vm(105, "cipassword=earlier-zq7k ide2=local-lvm:cloudinit");
    let masked = json!({ "id": "105", "initialization": [{ "user_account": [{ "password": "**********" }] }] });
    lab.admin("POST /nodes/pve1/qemu/104/firewall/rules type=in action=DROP enable=1");
    let user = json!({ "user_id": "ci@pve", "password": "earlier-zq7k", "acl": [{ "path": "/vms", "role_id": "PVEAuditor" }] });
    write_state(
        &lab,
        &[
            ("", "proxmox_virtual_environment_user", "ci", user),
            ("", VM, "db", masked),
            ("", "random_password", "db", json!({ "result": "earlier-zq7k" })),
            ("", "proxmox_vm_qemu", "web", json!({ "id": "pve1/qemu/104", "cipassword": "earlier-zq7k" })),
            ("", "proxmox_virtual_environment_firewall_rules", "web", json!({ "node_name": "pve1", "vm_id": 104 })),
        ],
    );
    convert(&lab);
    let manifest = lab.read("new/main.hcl");
    let run = lab.pxctl("import --from-tfstate old.tfstate");
    run.succeeds().says("acl.ci").says("state rm proxmox_virtual_environment_firewall_rules.web");
    lab.assert_settled();
    run.never_says("differs");
    assert_eq!(lab.read("new/main.hcl"), manifest);
    lab.converge().writes_nothing();
    lab.plan_with("--replace secret.db").attribute("vm.db", "cloud_init.password");
    lab.log_in_as_root();
    lab.plan_with("--var password=another-one").attribute("vm.web", "cloud_init.password");
}

#[test]
fn an_empty_heredoc_ends_where_it_begins() {
    let code = "output \"a\" {\n value = <<EOF\nEOF\n}\noutput \"b\" {\n value = <<EOF\nb\nEOF\n}\n";
    let lab = with_code(code);
    convert(&lab);
    lab.write("new/more.hcl", code.replace("\"a\"", "\"c\"").replace("\"b\"", "\"d\""));
    lab.converge();
    assert_eq!(lab.outputs(), json!({ "a": "", "b": "b\n", "c": "", "d": "b\n" }));
}

#[test]
fn an_import_binds_to_a_group_whose_keys_only_a_plan_can_tell() {
    let lab = with_code(
        r#"
data "proxmox_virtual_environment_nodes" "all" {}
resource "proxmox_vm_qemu" "each" {
  for_each    = toset(slice(data.proxmox_virtual_environment_nodes.all.names, 0, 1))
  target_node = each.key
  name        = "on-${each.key}"
}"#,
    );
    convert(&lab);
    lab.create_vm(104, "name=on-pve1 cpu=host balloon=0");
    let instances = json!([{ "index_key": "pve1", "attributes": { "id": "pve1/qemu/104" } }]);
    let resource = json!({ "mode": "managed", "type": "proxmox_vm_qemu", "name": "each", "instances": instances });
    lab.write("old.tfstate", json!({ "version": 4, "resources": [resource] }).to_string());
    lab.pxctl("import --from-tfstate old.tfstate").succeeds().says("vm.each[\"pve1\"]").never_says("new blocks");
    lab.converge().writes_nothing();
}

#[test]
fn a_move_is_kept() {
    let lab = with_code(
        "resource \"VM\" \"after\" {\n node_name = \"pve1\"\n}\nmoved {\n from = VM.before\n to = VM.after\n}",
    );
    convert(&lab);
    let converted = lab.read("new/main.hcl");
    lab.write("new/main.hcl", "stack = \"new\"\nvm \"before\" {}");
    lab.converge();
    let before = lab.vmids();
    lab.write("new/main.hcl", converted);
    lab.converge();
    assert_eq!(lab.vmids(), before);
    lab.pxctl("state list").says("vm.after");
}

#[test]
fn bad_input_is_refused_and_nothing_is_overwritten() {
    let lab = with_code("locals {\n a = = 1\n}");
    lab.run(CONVERT).exits(1).says("main.tf:2");
    lab.run("convert . --out new").exits(1).says("holds no *.tf").says("such as ./old");
    assert!(!lab.path("new").exists());
    lab.write("old/main.tf", "module \"again\" { source = \"./\" }");
    lab.run(CONVERT).exits(1).says("includes itself");
    lab.write("old/main.tf", "");
    lab.write("new/main.hcl", "mine");
    lab.run(CONVERT).exits(1).says("is not empty");
    assert_eq!(lab.read("new/main.hcl"), "mine");
}

#[test]
fn terraforms_files_and_names_get_a_hint() {
    let lab = with_code("");
    for arguments in ["validate -f old", "validate -f old/main.tf"] {
        lab.run(arguments).exits(1).says("pxctl convert old --out");
    }
    lab.write("new/main.hcl", "vm \"a\" {\n node_name = \"pve1\"\n memory { dedicated = 1 }\n}");
    lab.pxctl("validate").exits(1).says("provider's name for `node`").says("`memory.dedicated` is `memory`");
    lab.cd("project/old");
    lab.run("plan").exits(1).says("pxctl convert . --out");
}

#[test]
fn automatic_variable_files_are_read_in_terraforms_order() {
    let names = ["a", "b", "c", "d"];
    let variable = |name: &&str| format!("variable \"{name}\" {{}}\noutput \"{name}\" {{ value = var.{name} }}\n");
    let lab = with_code(&names.iter().map(variable).collect::<String>());
    lab.write("old/terraform.tfvars", "a = 1\nb = 1\nc = 1\nd = 1\nonly_terraforms = 1");
    lab.write("old/b.auto.tfvars", "b = 2\nc = 2");
    lab.write("old/c.auto.tfvars.json", r#"{ "c": 3 }"#);
    convert(&lab);
    lab.set_env("PXCTL_VAR_a", "0");
    lab.converge_with("--var d=4");
    assert_eq!(lab.outputs(), json!({ "a": 1, "b": 2, "c": 3, "d": "4" }));
}

#[test]
fn a_tilde_is_the_home_folder() {
    let lab = Lab::with(
        "ephemeral: { file: { login: { path: ~/login } } }
file: { it: { node: pve1, storage: local, content: iso, source: ~/tools.iso } }
user: { ci: { name: ci@pve, comment: '${file(\"~/tools.iso\")}', password: '${ephemeral.file.login.value}' } }
outputs: { key: '${pathexpand(\"~/key\")}' }",
    );
    lab.write("home/login", "from-home");
    lab.write("home/tools.iso", "tools");
    lab.set_env("HOME", lab.path("home").to_str().unwrap());
    lab.converge();
    assert_eq!(lab.admin("GET /access/users/ci@pve")["comment"], "tools");
    assert_eq!(lab.iso("pve1", "local:iso/tools.iso"), b"tools");
    assert_eq!(lab.outputs()["key"], lab.path("home/key").to_str().unwrap());
}

#[test]
fn a_firewall_block_sets_only_the_firewall_of_the_stacks_own_guest_and_follows_its_replacement() {
    let firewall = "firewall: { web: { guest: 104, enable: true, rules: [{ type: in, action: ACCEPT, macro: SSH }] } }";
    let lab = Lab::with(firewall);
    lab.create_vm(104, "");
    lab.apply("").exits(1).says("no guest with VMID 104").writes_nothing();
    lab.delete(104);

    lab.manifest(format!("vm: {{ web: {{ vmid: 104, firewall: {{ enable: true }} }} }}\n{firewall}"));
    lab.pxctl("validate").exits(1).says("the firewall of VMID 104");
    lab.manifest(format!("vm: {{ web: {{ vmid: 104, node: pve1 }} }}\n{firewall}"));
    let rules = || lab.admin("GET /nodes/pve1/qemu/104/firewall/rules");
    lab.converge();
    assert_eq!(rules()[0]["macro"], "SSH");
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(rules()[0]["macro"], "SSH");

    lab.edit(firewall, "");
    lab.needs_consent(&["--allow-destroy firewall.web"]);
    assert_eq!(rules(), json!([]));
}

#[test]
#[ignore = "needs OpenTofu and the bpg provider"]
fn what_opentofu_wrote_converts_and_imports_to_an_empty_plan() {
    for (sample, major) in [("bpg-8", 8), ("bpg", 9)] {
        let lab = with_prepared_sample(sample, major);
        lab.expect_invalid_traffic();
        let tofu = crate::import_tfstate::opentofu(&lab, "old");
        tofu("get");
        tofu("apply -auto-approve -no-color");
        convert(&lab).never_says("Not converted");
        let imported = lab.pxctl("import --from-tfstate old/terraform.tfstate");
        imported.succeeds().disturbs_nothing().never_says("new blocks").never_says("differs");
        lab.assert_settled();
        imported.stdout.lines().filter_map(|line| line.strip_prefix("  tofu ")).for_each(|command| _ = tofu(command));
        let left = tofu("state list");
        assert!(left.lines().all(|address| address.starts_with("proxmox_sdn_applier.")), "{left}");
    }
}
