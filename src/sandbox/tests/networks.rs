//! Staged interfaces and SDN across nodes, and firewalls beyond a guest's.

use serde_json::json;

use super::{Options, Sandbox};

#[tokio::test]
async fn an_sdn_apply_also_applies_what_online_nodes_have_staged() {
    let sandbox = Sandbox::new().await;
    for node in ["pve1", "pve3"] {
        sandbox.ok(&format!("POST /nodes/{node}/network iface=vmbr1 type=bridge bridge_ports=eno2")).await;
    }
    sandbox.ok("POST /cluster/sdn/zones zone=lab type=simple nodes=pve1").await;
    sandbox.ok("POST /cluster/sdn/vnets vnet=inner zone=lab").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 net0=virtio,bridge=vmbr1 net1=virtio,bridge=inner").await;
    sandbox.fails("POST /nodes/pve1/qemu/100/status/start", "bridge 'vmbr1' does not exist").await;
    sandbox.hook("cluster", json!({ "online": { "pve3": false } })).await;
    sandbox.ok("PUT /cluster/sdn").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/start").await;
    assert!(sandbox.inspect("dump").await["networks"]["pve3"]["staged"]["vmbr1"].is_object());
    sandbox.ok("POST /nodes/pve2/qemu vmid=101 net0=virtio,bridge=inner").await;
    sandbox.fails("POST /nodes/pve2/qemu/101/status/start", "bridge 'inner' does not exist").await;
}

#[tokio::test]
async fn an_interface_needs_those_that_it_is_built_on() {
    let sandbox = Sandbox::new().await;
    sandbox.fails("POST /nodes/pve1/network iface=vmbr1 type=bridge bridge_ports=bond0", "unable to find").await;
    sandbox.ok("POST /nodes/pve1/network iface=bond0 type=bond slaves=eno2").await;
    sandbox.ok("POST /nodes/pve1/network iface=vmbr1 type=bridge bridge_ports=bond0 cidr6=fd00::2/64").await;
    assert_eq!(sandbox.get("/nodes/pve1/network/vmbr1").await["families"], json!(["inet6"]));
    sandbox.fails("DELETE /nodes/pve1/network/bond0", "unable to find bridge port").await;
}

#[tokio::test]
async fn version_8_has_subnets_but_no_lock() {
    let sandbox = Sandbox::with(Options { major: 8, ..Options::default() }).await;
    sandbox.fails("POST /cluster/sdn/lock", "501").await;
    sandbox.fails("POST /cluster/sdn/zones zone=far type=vxlan", "required option 'peers'").await;
    sandbox.ok("POST /cluster/sdn/zones zone=lab type=simple dhcp=dnsmasq ipam=pve").await;
    sandbox.ok("POST /cluster/sdn/vnets vnet=inner zone=lab").await;
    let range = |first, last| format!("dhcp-range=start-address=10.0.0.{first},end-address=10.0.0.{last}");
    let add = format!("POST /cluster/sdn/vnets/inner/subnets subnet=10.0.0.0/24 type=subnet {}", range(10, 20));
    sandbox.fails(&format!("{add} {}", range(20, 30)), "must not overlap").await;
    sandbox.ok(&format!("{add} {}", range(21, 30))).await;
    let subnet = sandbox.get("/cluster/sdn/vnets/inner/subnets/lab-10.0.0.0-24").await;
    assert_eq!(subnet["dhcp-range"][1], json!({ "start-address": "10.0.0.21", "end-address": "10.0.0.30" }));
}

#[tokio::test]
async fn each_firewall_is_its_own_and_sees_the_clusters_names() {
    let sandbox = Sandbox::new().await;
    sandbox.ok("POST /cluster/firewall/aliases name=office cidr=fd00::/32").await;
    sandbox.ok("POST /nodes/pve2/firewall/rules type=in action=ACCEPT source=dc/office").await;
    sandbox.fails("POST /nodes/pve2/firewall/rules type=in action=ACCEPT source=office proto=icmp", "400").await;
    assert_eq!(sandbox.get("/nodes/pve2/firewall/rules/0").await["ipversion"], 6);
    assert_eq!(sandbox.get("/nodes/pve2/firewall/rules/0").await["pos"], "0");
    assert_eq!(sandbox.get("/nodes/pve2/firewall/rules").await[0]["pos"], 0);
    assert_eq!(sandbox.get("/nodes/pve1/firewall/rules").await, json!([]));

    sandbox.ok("POST /cluster/firewall/ipset name=admins").await;
    sandbox.ok("POST /cluster/firewall/ipset/admins cidr=10.0.0.0/8").await;
    sandbox.ok("POST /cluster/firewall/ipset name=admins rename=admins comment=new").await;
    sandbox.ok("PUT /cluster/firewall/ipset/admins/10.0.0.0%2F8 nomatch=1").await;
    assert_eq!(sandbox.get("/cluster/firewall/ipset/admins").await[0]["nomatch"], 1);
    sandbox.ok("DELETE /cluster/firewall/ipset/admins/10.0.0.0/8").await;
    sandbox.ok("DELETE /cluster/firewall/ipset/admins").await;
}

#[tokio::test]
async fn every_write_checks_the_mtus_and_a_bond_is_known_by_its_name() {
    let sandbox = Sandbox::new().await;
    let network = "/nodes/pve1/network";
    sandbox
        .fails(&format!("POST {network} iface=vmbr1 type=bridge bridge_ports=eno2 mtu=9000"), "mtu 1500 is lower")
        .await;
    sandbox.ok(&format!("POST {network} iface=bond0 type=bond slaves=eno2 mtu=9000")).await;
    sandbox.ok(&format!("POST {network} iface=vmbr1 type=bridge bridge_ports=bond0 mtu=9000")).await;
    sandbox.fails(&format!("PUT {network}/bond0 type=bond mtu=1500"), "is lower than 'vmbr1'").await;
    sandbox.ok(&format!("PUT {network}/vmbr1 type=bridge mtu=1500")).await;
    sandbox.ok(&format!("PUT {network}/bond0 type=bond mtu=1500")).await;
    sandbox.fails(&format!("PUT {network}/vmbr1 type=bridge cidr6=2001:db8::1/64"), "400").await;

    sandbox.ok("POST /nodes/pve2/network iface=uplink type=bond slaves=eno2").await;
    assert_eq!(sandbox.get("/nodes/pve2/network/uplink").await["type"], "unknown");
}

#[tokio::test]
async fn a_zone_needs_its_dns_server_and_a_subnet_outlasts_its_guests() {
    let sandbox = Sandbox::new().await;
    let zone = "POST /cluster/sdn/zones zone=lab type=simple ipam=pve dhcp=dnsmasq dnszone=lab.example";
    sandbox.fails(zone, "missing dns server").await;
    sandbox.fails(&format!("{zone} dns=names"), "names don't exist").await;
    sandbox.ok("POST /cluster/sdn/dns dns=names type=powerdns key=k url=https://dns.invalid").await;
    sandbox.ok(&format!("{zone} dns=names")).await;
    sandbox.ok("POST /cluster/sdn/vnets vnet=inner zone=lab").await;
    sandbox.ok("POST /cluster/sdn/vnets/inner/subnets type=subnet subnet=10.0.0.0/24 gateway=10.0.0.1").await;
    sandbox.ok("PUT /cluster/sdn").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 net0=virtio,bridge=inner").await;
    assert_eq!(sandbox.get("/cluster/sdn/ipams/pve/status").await[1]["ip"], "10.0.0.2");
    sandbox.fails("PUT /cluster/sdn/zones/lab delete=ipam", "can't change ipam").await;
    let delete = "DELETE /cluster/sdn/vnets/inner/subnets/lab-10.0.0.0-24";
    sandbox.fails(delete, "not empty").await;
    sandbox.ok("DELETE /nodes/pve1/qemu/100").await;
    sandbox.ok(delete).await;
}

#[tokio::test]
async fn a_rule_needs_known_names_and_may_not_contradict_its_macro() {
    let sandbox = Sandbox::new().await;
    let plain = "POST /cluster/firewall/rules type=in action=ACCEPT";
    for unknown in ["proto=nope", "proto=tcp dport=nope", "proto=tcp sport=9:1", "proto=icmp icmp-type=no-route"] {
        sandbox.fails(&format!("{plain} {unknown}"), "400").await;
    }
    sandbox.ok(&format!("{plain} proto=6 dport=https,80,8000:8080")).await;
    let rule = "POST /cluster/firewall/rules type=in action=ACCEPT macro=SSH proto=tcp";
    sandbox.fails(&format!("{rule} dport=2222"), "400").await;
    sandbox.ok(&format!("{rule} dport=22")).await;
}
