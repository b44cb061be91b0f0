//! The DNS servers and IPAMs that zones can register with. None is ever contacted, and their keys read back in clear.
//!
//! They are not staged, and yet a write has to present the SDN lock. Nothing checks for a zone that uses a deleted one.

use super::check_lock;
use crate::sandbox::api::Call;
use crate::sandbox::api::sections::{BuiltIn, Edit, Endpoint, Section, Shape, Variant};
use crate::sandbox::error::{Result, failure};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;

const DNS_WRITE: Endpoint = Endpoint::needs("/sdn/dns", "SDN.Allocate");
const IPAM_WRITE: Endpoint = Endpoint::needs("/sdn/ipams", "SDN.Allocate");

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    check_lock(cluster, edit.call)?;
    edit.merge()?;
    edit.store(cluster);
    Ok(())
}

fn before_delete(cluster: &mut Cluster, call: &Call, _: &str) -> Result<()> {
    check_lock(cluster, call)
}

pub static DNS_SERVERS: Section = Section {
    options: "fingerprint key reversemaskv6:int ttl:int url",
    create_only: "!type:powerdns|",
    variants: &[Variant {
        name: "powerdns",
        required: "key url",
        optional: &["fingerprint reversemaskv6 ttl"],
        fixed: "",
    }],
    list: Endpoint::OPEN.takes("type:powerdns|"),
    is_listed: |view| view.caller_may("/sdn/dns", "SDN.Audit|SDN.Allocate"),
    read: Endpoint::needs("/sdn/dns/{dns}", "SDN.Allocate").refuses(|id| failure!("sdn '{id}' does not exist")),
    create: DNS_WRITE
        .takes("!dns:re([a-zA-Z][a-zA-Z0-9]*[a-zA-Z0-9]) !key !url lock-token@9")
        .fails_as("create sdn dns object")
        .refuses(|id| failure!("sdn dns object ID '{id}' already defined")),
    update: DNS_WRITE
        .takes("+edit lock-token@9")
        .fails_as("update sdn dns object")
        .refuses(|id| failure!("sdn '{id}' does not exist")),
    delete: DNS_WRITE
        .takes("lock-token@9")
        .fails_as("delete sdn dns object")
        .refuses(|id| failure!("sdn '{id}' does not exist")),
    save,
    before_delete,
    ..Section::new("/cluster/sdn/dns", Shape::Collection { id: "dns" }, Store::Named("dns_servers"))
};

pub static IPAMS: Section = Section {
    options: "fingerprint section:int token url",
    create_only: "!type:netbox|phpipam|pve",
    variants: &[
        Variant { name: "netbox", required: "token url", optional: &["fingerprint"], fixed: "" },
        Variant { name: "phpipam", required: "section token url", optional: &["fingerprint"], fixed: "" },
        Variant { name: "pve", required: "", optional: &[], fixed: "" },
    ],
    built_in: &[BuiltIn { id: "pve", options: &[("type", "pve")] }],
    list: Endpoint::OPEN.takes("type:netbox|phpipam|pve"),
    is_listed: |view| view.caller_may("/sdn/ipams", "SDN.Audit|SDN.Allocate"),
    read: Endpoint::needs("/sdn/ipams/{ipam}", "SDN.Allocate").refuses(|id| failure!("sdn '{id}' does not exist")),
    create: IPAM_WRITE
        .takes("!ipam:re([a-zA-Z][a-zA-Z0-9]*[a-zA-Z0-9]) lock-token@9")
        .fails_as("create sdn ipam object")
        .refuses(|id| failure!("sdn ipam object ID '{id}' already defined")),
    update: IPAM_WRITE
        .takes("+edit lock-token@9")
        .fails_as("update sdn ipam object")
        .refuses(|id| failure!("sdn '{id}' does not exist")),
    delete: IPAM_WRITE
        .takes("lock-token@9")
        .fails_as("delete sdn zone object")
        .refuses(|id| failure!("sdn '{id}' does not exist")),
    save,
    before_delete,
    ..Section::new("/cluster/sdn/ipams", Shape::Collection { id: "ipam" }, Store::Named("ipams"))
};
