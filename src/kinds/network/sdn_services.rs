//! `sdn_ipam` and `sdn_dns`: the outside servers that zones register addresses and names with. Neither is staged.

use async_trait::async_trait;

use super::sdn_apply::Applies;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::compare::compare_shown_secret;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Table};
use crate::resource::{Diff, Lifecycle, RequiredPrivileges, ResourceContext, Stage};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type, Variant};

const PRIVILEGES: Privileges = Privileges { see: "SDN.Audit", change: "SDN.Allocate" };
const ZONES: &str = "/sdn/zones";

fn name() -> Field {
    let id = Type::pattern("[A-Za-z][A-Za-z0-9]+", "at least 2 letters and digits, starting with a letter");
    Field::new("name", id, "Its ID, by which zones name it.").identity()
}

fn url(doc: &'static str) -> Field {
    Field::new("url", Type::pattern("https?://[!-~]+", "an http:// or https:// URL"), doc).required().kept()
}

fn credential(name: &'static str) -> Field {
    let ty = Type::Text(Format::Pattern("[!-~]+", "a key of ASCII characters, without spaces"));
    Field::new(name, ty, "The key of its API. Without it, only an existing one can be managed.").write_only().kept()
}

fn fingerprint() -> Field {
    let ty = Type::pattern("([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2}", "32 pairs of hexadecimal digits, with colons");
    Field::new("fingerprint", ty, "The SHA-256 fingerprint of its certificate, if no known authority has signed that.")
        .since(8, 4)
}

/// Writes are granted for a whole collection. Proxmox deletes a server from under its zones, so all have to be visible.
fn check_write(preflight: &mut Preflight, resource: &ResourceContext, diff: &Diff, collection: &str, secret: &str) {
    if resource.live().is_none() || resource.goal.destroys() || !diff.is_empty() {
        preflight.privilege("", &[collection], &[PRIVILEGES.change]);
    }
    if resource.goal.destroys() {
        preflight.privilege("", &[ZONES], &[PRIVILEGES.see, PRIVILEGES.change]);
    } else if resource.live().is_none() && !diff.touches(secret) {
        preflight.problems.push(Problem::new("", format!("a new one needs its `{secret}`")));
    }
}

/// Proxmox returns the secret in clear, so that decides whether it differs, and not the record.
fn compare_secret(resource: &RestContext, path: &str, diff: &mut Diff) {
    if let Some(shown) = resource.observed.json.text(path) {
        compare_shown_secret(resource, path, shown, diff);
    }
}

fn add_needs(needs: &mut RequiredPrivileges<'_>, collection: &str) {
    needs.on(collection, &[PRIVILEGES.change]);
    needs.on(ZONES, &[PRIVILEGES.see]);
}

pub struct Ipams;

#[async_trait]
impl Table for Ipams {
    const ENDPOINT: Endpoint =
        Endpoint { privileges: PRIVILEGES, acl: "/sdn/ipams/{id}", ..Endpoint::new("/cluster/sdn/ipams", "ipam") };
    const SHARES_LOCK_OF: Option<&'static dyn Stage> = Some(&Applies);

    fn schema() -> Schema {
        let fields = vec![
            name(),
            Field::variant(&["netbox", "phpipam"], "What the server runs."),
            url("Its API, such as `https://netbox.example.net/api`."),
            credential("token"),
            Field::new("section", Type::POSITIVE, "The ID of the section that gets the subnets.").kept(),
            fingerprint(),
            Lifecycle::field(),
        ];
        let doc = "A server that keeps track of the addresses in SDN zones. Proxmox connects to it at each write, so it \
                   has to be up. The IPAM `pve` is built in.";
        let variants = vec![Variant::new("netbox", "", &[]), Variant::new("phpipam", "section", &[])];
        Schema::new("sdn_ipam", doc, fields).variants(variants)
    }

    fn is_built_in(row: &Json) -> bool {
        row.text("ipam") == Some("pve")
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        check_write(preflight, resource, diff, "/sdn/ipams", "token");
        Ok(())
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        compare_secret(resource, "token", diff);
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        add_needs(needs, "/sdn/ipams");
    }
}

pub struct DnsServers;

#[async_trait]
impl Table for DnsServers {
    const ENDPOINT: Endpoint =
        Endpoint { privileges: PRIVILEGES, acl: "/sdn/dns/{id}", ..Endpoint::new("/cluster/sdn/dns", "dns") };
    const SHARES_LOCK_OF: Option<&'static dyn Stage> = Some(&Applies);

    fn schema() -> Schema {
        let fields = vec![
            name(),
            Field::variant(&["powerdns"], "What the server runs."),
            url("Its API, such as `https://dns.example.net:8081/api/v1/servers/localhost`."),
            credential("key"),
            Field::new("ttl", Type::POSITIVE, "How long its records may be cached, in seconds."),
            Field::new("reversemaskv6", Type::Int(1, 128), "The prefix length that names an IPv6 reverse zone."),
            fingerprint(),
            Lifecycle::field(),
        ];
        let doc = "A DNS server that SDN zones register their guests with. Proxmox connects to it at each write, so it \
                   has to be up.";
        Schema::new("sdn_dns", doc, fields).variants(vec![Variant::new("powerdns", "", &[])])
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        check_write(preflight, resource, diff, "/sdn/dns", "key");
        Ok(())
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        compare_secret(resource, "key", diff);
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        add_needs(needs, "/sdn/dns");
    }
}
