//! The DNS servers that zones can register names with. None is ever contacted.

use crate::sandbox::api::sections::{Endpoint, Section, Shape};
use crate::sandbox::error::failure;
use crate::sandbox::state::sections::Store;

const WRITE: Endpoint = Endpoint::needs("/sdn/dns", "SDN.Allocate");

pub static SERVERS: Section = Section {
    options: "fingerprint key reversemaskv6:int ttl:int url",
    create_only: "!type:powerdns|",
    write_only: &["key"],
    list: Endpoint::OPEN.takes("type:powerdns|"),
    is_listed: |view| view.caller_may("/sdn/dns", "SDN.Audit|SDN.Allocate"),
    read: Endpoint::needs("/sdn/dns/{dns}", "SDN.Allocate").refuses(|id| failure!("sdn '{id}' does not exist")),
    create: WRITE
        .takes("!dns:re([a-zA-Z][a-zA-Z0-9]*[a-zA-Z0-9]) !key !url")
        .fails_as("create sdn dns object")
        .refuses(|id| failure!("sdn dns object ID '{id}' already defined")),
    update: WRITE.takes("+edit").fails_as("update sdn dns object").refuses(|id| failure!("sdn '{id}' does not exist")),
    delete: WRITE.fails_as("delete sdn dns object").refuses(|id| failure!("sdn '{id}' does not exist")),
    ..Section::new("/cluster/sdn/dns", Shape::Collection { id: "dns" }, Store::Named("dns_servers"))
};
