//! IPAMs and DNS servers: their keys read back in clear, and Proxmox deletes one from under its zones.

use crate::sdn::{applies, in_force};
use crate::support::*;

const SERVERS: &str = "sdn_ipam:
  netbox: { type: netbox, url: 'https://netbox.example/api', token: '${var.token}' }
sdn_dns:
  names: { type: powerdns, url: 'https://dns.example/api', key: '${var.key}' }
variables:
  token: { sensitive: true }
  key: { sensitive: true }
";
const ZONE: &str = "sdn_zone:\n  lan: { type: simple, ipam: netbox, dns: names, dnszone: lan.example }\n";

fn lab_on(major: u8, more: &str) -> Lab {
    let lab = Lab::on(major);
    lab.set_env("PXCTL_VAR_token", "first-ipam-token");
    lab.set_env("PXCTL_VAR_key", "first-dns-key");
    lab.manifest(format!("{SERVERS}{more}"));
    lab
}

#[test]
fn a_zone_waits_for_its_servers_and_goes_before_them() {
    for major in [8, 9] {
        let lab = lab_on(major, ZONE);
        let before = lab.dump();
        assert_eq!(applies(&lab.converge()), 1);
        assert_eq!(in_force(&lab)["zones"]["lan"]["ipam"], "netbox");
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), before);
    }
}

#[test]
fn keys_never_leak_whoever_set_them() {
    let lab = lab_on(9, "");
    lab.admin("POST /cluster/sdn/ipams ipam=theirs type=netbox url=https://a.example token=their-ipam-token");
    lab.admin("POST /cluster/sdn/dns dns=theirs type=powerdns url=https://a.example key=their-dns-key");
    assert_eq!(applies(&lab.converge_with("-vv")), 0);
    lab.set_env("PXCTL_VAR_token", "second-ipam-token");
    lab.set_env("PXCTL_VAR_key", "second-dns-key");
    lab.plan_with("-vv").is(&["update sdn_dns.names", "update sdn_ipam.netbox"]);
    lab.converge_with("-vv");
    assert_eq!(lab.admin("GET /cluster/sdn/ipams/netbox")["token"], "second-ipam-token");
    assert_eq!(lab.admin("GET /cluster/sdn/dns/names")["key"], "second-dns-key");
    lab.admin("PUT /cluster/sdn/dns/names key=their-dns-key");
    assert_eq!(lab.plan().attribute("sdn_dns.names", "key")["drift"], true);
    lab.converge_with("-vv");
    for command in
        ["export sdn_ipam -vv", "export sdn_dns -vv", "import sdn_ipam theirs -vv", "import sdn_dns theirs -vv"]
    {
        lab.pxctl(command).succeeds();
    }
    lab.assert_settled();
    for owner in ["first", "second", "their"] {
        lab.assert_never_leaked(&format!("{owner}-ipam-token"));
        lab.assert_never_leaked(&format!("{owner}-dns-key"));
    }
}

#[test]
fn a_server_is_not_deleted_under_a_zone_that_is_staged_or_in_force() {
    let lab = lab_on(9, "");
    lab.converge();
    lab.manifest(NOTHING);
    let refused = || {
        let run = lab.refuses("--allow-destroy sdn_ipam.netbox --allow-destroy sdn_dns.names");
        run.says("sdn_zone theirs");
        lab.plan().is(&["conflict sdn_dns.names", "conflict sdn_ipam.netbox"]);
    };
    lab.admin("POST /cluster/sdn/zones zone=theirs type=simple ipam=netbox reversedns=names");
    refused();
    lab.admin("PUT /cluster/sdn");
    lab.admin("DELETE /cluster/sdn/zones/theirs");
    refused();
    lab.admin("PUT /cluster/sdn");
    lab.converge_with("--allow-destroy sdn_ipam.netbox --allow-destroy sdn_dns.names");
    assert_eq!(lab.dump()["dns_servers"], json!({}));
}

#[test]
fn a_server_is_not_deleted_by_a_token_that_cannot_see_the_zones() {
    let lab = lab_on(9, "");
    lab.converge();
    let grants = [("/sdn/ipams", "PVESDNAdmin"), ("/sdn/dns", "PVESDNAdmin")];
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&grants));
    lab.pxctl("destroy --yes").exits(1).writes_nothing().says("on /sdn/zones");
}

#[test]
fn a_server_is_written_under_the_lock_that_the_same_run_holds() {
    let lab = lab_on(9, &format!("{ZONE}  early: {{ type: simple }}\n"));
    lab.edit("token: '${var.token}'", "token: '${var.token}', depends_on: [pool.gate]");
    lab.edit("variables:", "pool: { gate: {} }\nvariables:");
    let (gate, staged) = (lab.hold("POST /pools", "before"), lab.hold("POST /zones$", "after"));
    let apply = lab.start_apply("").until(&staged);
    staged.release();
    let apply = apply.until(&gate);
    gate.release();
    let run = apply.finish();
    assert!(run.succeeds().writes_to("/ipams")[0].param("lock-token").is_some());
    lab.assert_settled();
}

#[test]
fn someone_elses_lock_stops_a_write_and_a_new_server_needs_its_key() {
    let lab = lab_on(9, "");
    lab.admin("POST /cluster/sdn/lock");
    lab.apply("").exits(3).says("someone else holds the SDN lock");
    lab.admin("DELETE /cluster/sdn/lock force=1");
    lab.edit(", key: '${var.key}'", "");
    lab.rejects_at("names:").says("needs its `key`");
    lab.manifest("sdn_ipam: { pve: { type: netbox, url: 'https://a.example', token: a-long-token } }");
    lab.refuses("").says("built into Proxmox");
}
