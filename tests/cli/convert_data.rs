//! The conversion of bpg's data sources.

use crate::support::*;

/// Converts and applies this code, in which `P_` stands for the provider's prefix.
fn converted(lab: &Lab, code: &str) -> Run {
    lab.write("old/main.tf", code.replace("P_", "proxmox_virtual_environment_"));
    lab.select("-f new");
    let run = lab.run("convert old --out new");
    run.succeeds();
    run
}

#[test]
fn references_to_data_sources_give_what_they_gave() {
    let lab = Lab::new();
    lab.add_template("local-lvm", "tags=base");
    lab.create_vm(200, "tags=base");
    lab.add_ostemplate();
    lab.create_container(110, "hostname=dns");
    for call in [
        "POST /pools poolid=team comment=ours",
        "POST /access/groups groupid=ops comment=admins",
        "POST /access/users userid=ann@pve firstname=Ann groups=ops",
        "POST /cluster/sdn/zones zone=lan type=simple mtu=1400",
        "POST /cluster/sdn/vnets vnet=dmz zone=lan vlanaware=0",
        "POST /cluster/sdn/vnets/dmz/subnets type=subnet subnet=192.0.2.0/24 gateway=192.0.2.1",
        "PUT /cluster/sdn",
        "PUT /nodes/pve1/dns search=example.net dns1=192.0.2.53",
        "PUT /nodes/pve1/time timezone=Europe/Oslo",
        "PUT /nodes/pve1/config description=rack",
        "POST /cluster/acme/plugins id=cloud type=dns api=cf",
        "POST /cluster/backup id=nightly schedule=daily storage=shared vmid=200",
        "POST /cluster/mapping/pci id=gpu map=node=pve1,path=0000:01:00.0,id=10de:2204",
        "POST /cluster/metrics/server/carbon type=graphite server=carbon.example port=2003 disable=1",
    ] {
        lab.admin(call);
    }
    let templates = "tags = [\"base\"]\nfilter {\nname = \"template\"\nvalues = [true]\n}";
    let named = "filter {\nname = \"name\"\nvalues = [\"dns\"]\n}";
    let cases = [
        ("nodes", "", "cpu_count[0] > 0", json!(true)),
        ("dns", "node_name = \"pve1\"", "servers", json!(["192.0.2.53"])),
        ("time", "node_name = \"pve1\"", "time_zone", json!("Europe/Oslo")),
        ("hosts", "node_name = \"pve1\"", "addresses[0]", json!("127.0.0.1")),
        ("node_config", "node_name = \"pve1\"", "description", json!("rack")),
        ("acme_plugins", "", "plugins[0].plugin", json!("cloud")),
        ("acme_plugin", "plugin = \"cloud\"", "api", json!("cf")),
        ("version", "", "release", json!("9.2")),
        ("hardware_pci", "node_name = \"pve1\"\nfilters = { class = \"03\" }", "devices[*].vendor", json!(["0x10de"])),
        ("vm", "node_name = \"pve1\"\nvm_id = 9000", "template", json!(true)),
        ("vm2", "node_name = \"pve1\"\nid = 9000", "name", json!("golden")),
        ("container", "node_name = \"pve1\"\nvm_id = 110", "status", json!("stopped")),
        ("vms", templates, "vms[*].vm_id", json!([9000])),
        ("containers", named, "containers[0].name", json!("dns")),
        ("datastores", "node_name = \"pve1\"", "datastores[*].id", json!(["local", "local-lvm", "shared"])),
        ("files", "node_name = \"pve2\"\ndatastore_id = \"shared\"", "files[*].id", json!([OSTEMPLATE])),
        ("pool", "pool_id = \"team\"", "comment", json!("ours")),
        ("pools", "", "pool_ids", json!(["team"])),
        ("role", "role_id = \"PVEPoolUser\"", "privileges", json!(["Pool.Audit"])),
        ("group", "group_id = \"ops\"", "comment", json!("admins")),
        ("groups", "", "group_ids", json!(["ops"])),
        ("user", "user_id = \"ann@pve\"", "first_name", json!("Ann")),
        ("users", "", "user_ids", json!(["ann@pve", "root@pam"])),
        ("roles", "", "role_ids[0]", json!("Administrator")),
        ("sdn_zone_simple", "id = \"lan\"", "mtu", json!(1400)),
        ("sdn_zones", "type = \"simple\"", "zones[*].id", json!(["lan"])),
        ("sdn_vnet", "id = \"dmz\"", "zone", json!("lan")),
        ("sdn_vnets", "", "vnets[*].vlan_aware", json!([false])),
        ("sdn_subnet", "vnet = \"dmz\"\ncidr = \"192.0.2.0/24\"", "gateway", json!("192.0.2.1")),
        ("backup_jobs", "", "jobs[0].vmid", json!(["200"])),
        ("hardware_mapping_pci", "name = \"gpu\"", "map[0].id", json!("10de:2204")),
        ("hardware_mappings", "type = \"pci\"", "ids", json!(["gpu"])),
        ("metrics_server", "name = \"carbon\"", "port", json!(2003)),
    ];
    let code = cases.iter().map(|(name, body, read, _)| {
        format!("data \"P_{name}\" \"it\" {{\n{body}\n}}\noutput \"{name}\" {{\nvalue = data.P_{name}.it.{read}\n}}\n")
    });
    converted(&lab, &code.collect::<String>()).never_says("Not converted");
    lab.converge().writes_nothing();
    let outputs = lab.outputs();
    for (name, _, _, expected) in cases {
        assert_eq!(outputs[name], expected, "{name}");
    }
}

#[test]
fn a_list_is_never_converted_without_one_of_its_filters() {
    for filter in ["values = [\"a\", \"b\"]", "values = [\"^a\"]\nregex = true"] {
        let lab = Lab::new();
        let code = format!("data \"P_vms\" \"it\" {{\nfilter {{\nname = \"name\"\n{filter}\n}}\n}}\n");
        converted(&lab, &code).says("Not converted").says("`for` expression");
        assert!(!lab.read("new/main.hcl").contains("data \"list\""));
    }
}

#[test]
fn a_type_without_a_counterpart_says_why() {
    converted(&Lab::new(), "data \"proxmox_ceph_status\" \"it\" {}").says("Ceph's health is no setting");
}
