//! `node`: a node's DNS, time zone, hosts and options. Each of the four has a call of its own.

use std::collections::BTreeSet;
use std::net::IpAddr;

use async_trait::async_trait;

use super::hosts::{self, Hosts};
use super::{config_lock, node_field, read_on};
use crate::kinds::names::NODE_SETTINGS;
use crate::kinds::text::{latin1, time_zones};
use crate::model::{Address, Key, KindName, Record, Value};
use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::compare::{compare, worth_declaring};
use crate::resource::export::{Omission, unknown_options};
use crate::resource::preflight::{Preflight, choices};
use crate::resource::row::{self, Reset};
use crate::resource::{
    AttributeDiff, Capabilities, ContextOf, Desired, Diff, ImportPolicy, Kind, KindObservation, KindQuery, Lifecycle,
    Live, Next, Reader, RequiredPrivileges, Step, outside_edits, rest,
};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type, is_blank, is_within};

const SERVERS: [&str; 3] = ["dns1", "dns2", "dns3"];
const UTC: [&str; 2] = ["UTC", "Etc/UTC"];
const HOSTS: &str = "hosts.";

pub struct Nodes {
    schema: Schema,
    /// The fields that are in the node's config, which only Sys.Modify on `/` may write.
    options: Vec<Field>,
}

/// The replies that a write has to send back in part.
#[derive(Default)]
pub struct Observed {
    config: Json,
    /// The node's attributes, even while no block has claimed them.
    present: Attributes,
    hosts: Hosts,
    hosts_digest: Option<String>,
}

fn options() -> Vec<Field> {
    let interface = Type::pattern(r"[A-Za-z]\w{1,14}([:.]\d+)?", "an interface, such as eno1");
    let wake = vec![
        Field::new("mac", Type::Text(Format::Mac), "The MAC that wakes it.").bare().required(),
        Field::new("bind_interface", interface, "What other nodes send the packet through.").wire("bind-interface"),
        Field::new("broadcast_address", Type::Text(Format::Ipv4), "Where they send it.").wire("broadcast-address"),
    ];
    let location = vec![
        Field::new("latitude", Type::Number(-90.0, 90.0), "In degrees.").required(),
        Field::new("longitude", Type::Number(-180.0, 180.0), "In degrees.").required(),
        Field::new("name", latin1(128), "What the place is called."),
    ];
    vec![
        Field::new("description", Type::Text(Format::Notes(64 * 1024)), "The node's notes."),
        Field::new("startall_onboot_delay", Type::Int(0, 300), "Seconds to wait at boot before guests start.")
            .wire("startall-onboot-delay")
            .default("0"),
        Field::new("ballooning_target", Type::Int(0, 100), "The use of memory that ballooning aims at, in percent.")
            .wire("ballooning-target")
            .default("80")
            .since(8, 4),
        Field::new("wakeonlan", Type::Props(wake), "Wake-on-LAN."),
        Field::new("location", Type::Props(location), "Where it stands.").since(9, 2),
    ]
}

/// The address of the entry of `hosts` at this path.
fn address_at(path: &str) -> Option<IpAddr> {
    path.strip_prefix(HOSTS)?.parse().ok()
}

/// Gives each entry of `hosts` the spelling in which it reads back.
fn complete_hosts(attributes: &mut Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    let paths: Vec<String> = attributes.below("hosts").map(|(path, _)| path.clone()).collect();
    let mut respelt = Attributes::default();
    for path in paths {
        let Some(mut value) = attributes.remove(&path) else { continue };
        let Some(address) = address_at(&path) else {
            let problem = Problem::new(path, "a key of `hosts` has to be an IP address").in_key();
            problems.push(problem.hint("its value has the names, as in `192.0.2.9: nas.example.net nas`"));
            continue;
        };
        if let Some(names) = value.as_str().map(|text| text.split_whitespace().collect::<Vec<_>>()) {
            if !names.iter().copied().all(hosts::is_name) {
                let message = "expected names of letters, digits, `-` and `.`, with spaces between them";
                problems.push(Problem::new(&path, message));
            }
            value = Value::from(names.join(" ")).marked(value.marks);
        }
        if respelt.insert(format!("{HOSTS}{address}"), value).is_some() {
            problems.push(Problem::new(path, format!("`hosts` has {address} twice")).in_key());
        }
    }
    attributes.overlay(&respelt);
    problems
}

/// Proxmox silently leaves out a server that is 0.0.0.0 or comes twice.
fn check_servers(attributes: &Attributes) -> Option<Problem> {
    let servers: Vec<IpAddr> = attributes.texts("dns.servers").iter().filter_map(|it| it.parse().ok()).collect();
    let usable: BTreeSet<&IpAddr> = servers.iter().filter(|server| !server.is_unspecified()).collect();
    let fits = usable.len() == servers.len() && servers.len() <= SERVERS.len();
    (!fits).then(|| Problem::new("dns.servers", "`dns.servers` takes up to three different addresses"))
}

impl Observed {
    /// The file as it will be. An entry that is not known yet counts as unchanged.
    fn hosts_after(&self, diff: &Diff) -> Hosts {
        let mut hosts = self.hosts.clone();
        for change in diff.attributes.iter().filter(|change| !change.is_unknown()) {
            if let Some(address) = address_at(&change.path) {
                hosts.set(address, change.after.as_ref().and_then(Value::as_str));
            }
        }
        hosts
    }

    /// A node's cluster file system does not start unless the node's name leads to an address of its own.
    fn guard_hosts(&self, node: &str, desired: &Desired, diff: &mut Diff) {
        let own = self.hosts.address_of(node);
        diff.attributes.retain(|change| {
            let is_vital = address_at(&change.path).is_some_and(|it| Some(it) == own || it.is_loopback());
            !is_vital || desired.attributes.contains_key(&change.path)
        });
        if !diff.touches("hosts") {
            return;
        }
        let after = self.hosts_after(diff);
        match (own, after.address_of(node)) {
            (Some(address), None) => {
                let message = format!("`hosts` would no longer give {node} its address, which Proxmox needs to start");
                let problem = Problem::new(format!("{HOSTS}{address}"), message);
                diff.problems.push(problem.hint(format!("keep `{node}` among the names")));
            }
            (Some(old), Some(new)) if old != new => {
                diff.interruption = Some(format!("the other nodes would look for {node} at {new}, and not at {old}"));
            }
            _ => {}
        }
        if let Some(line) = after.refused_line() {
            let problem = Problem::new("hosts", format!("Proxmox refuses to write line {line} of the hosts of {node}"));
            let hint = "fix it on the node: no indentation, no comment after an entry, and no `_` in a name";
            diff.problems.push(problem.hint(hint).in_key());
        }
    }
}

impl Nodes {
    pub fn new() -> Self {
        let domain = Type::pattern(r"[A-Za-z1-9]|\w[\w.-]+", "one domain, such as example.net");
        let dns = vec![
            Field::new("search", domain, "The domain in which short names are looked up.").kept(),
            Field::new("servers", Type::list(Type::Text(Format::Ip), ','), "Up to three, in order.").kept(),
        ];
        let mut fields = vec![
            node_field("name", "The node's name."),
            Field::new("dns", Type::Object(dns), "Its `/etc/resolv.conf`."),
            Field::new("timezone", Type::TEXT, "Such as Europe/Oslo or UTC.").kept(),
            Field::new("hosts", Type::Open, "Entries of its `/etc/hosts`: by address, names with spaces between them."),
        ];
        fields.extend(options());
        fields.push(Lifecycle::field());
        let doc = "A node's settings. Those that are not declared stay, and removing the block changes nothing.";
        Self { schema: Schema::new("node", doc, fields).singleton(), options: options() }
    }

    fn is_option(&self, path: &str) -> bool {
        self.options.iter().any(|field| is_within(path, field.name))
    }

    /// An option with parts cannot lose a required part while it keeps one that someone else has set.
    fn keep_required_parts(&self, present: &Attributes, diff: &mut Diff) {
        let after = diff.outcome(present);
        diff.attributes.retain(|change| {
            let is_required = self.schema.field(&change.path).is_some_and(|field| field.required);
            let stays = change.path.split_once('.').is_some_and(|(option, _)| after.has(option));
            !(change.after.is_none() && is_required && stays)
        });
    }

    fn step(&self, node: &str, observed: &Observed, diff: &Diff) -> Option<Step> {
        let after = diff.outcome(&observed.present);
        let writing = |part: &str, request: Request| {
            let changes = diff.attributes.iter().filter(|change| change.is_within(part));
            let writes = changes.map(|change| change.path.clone()).collect();
            Some(Step { writes, ..Step::new(format!("setting its {part}"), request) })
        };
        if diff.touches("dns") {
            // A server that is not sent is dropped.
            let servers = SERVERS.iter().zip(after.texts("dns.servers"));
            let request = Request::put(route!("/nodes/{}/dns", node))
                .with("search", after.text("dns.search").unwrap_or_default())
                .with_all(servers.map(|(name, server)| ((*name).to_owned(), server.to_owned())));
            return writing("dns", request);
        }
        if diff.touches("timezone") {
            let request = Request::put(route!("/nodes/{}/time", node)).with_some("timezone", after.text("timezone"));
            return writing("timezone", request);
        }
        if diff.touches("hosts") {
            let request = Request::post(route!("/nodes/{}/hosts", node)).with("data", observed.hosts_after(diff).0);
            return writing("hosts", request.with_some("digest", observed.hosts_digest.as_ref()));
        }
        let request =
            Request::put(route!("/nodes/{}/config", node)).with_some("digest", observed.config.text("digest"));
        let mut step = Step::new("setting its options", request);
        row::carry(&mut step, ("", &self.options), &observed.config, &diff.attributes, Reset::Delete);
        Some(step).filter(|step| !step.writes.is_empty())
    }
}

#[async_trait]
impl Kind for Nodes {
    type Observed = Observed;
    type Memory = ();

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { import: ImportPolicy::OnRequest, ..Capabilities::default() }
    }

    /// What names a node does not depend on this block, which may well read that object's address.
    fn key_kind(&self) -> KindName {
        NODE_SETTINGS
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = rest::default_name(&self.schema, address, attributes);
        problems.extend(complete_hosts(attributes));
        problems.extend(check_servers(attributes));
        problems
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        Ok(reader.cluster().online_nodes().map(|node| Key::new(NODE_SETTINGS, node)).collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Observed>> {
        let node = query.key.id();
        let get = |part: &str| reader.get(route!("/nodes/{}/{}", node, part));
        let read = async { tokio::try_join!(get("config"), get("dns"), get("time"), get("hosts")) };
        let (config, dns, time, hosts) = match read_on(reader, node, query.key, read).await? {
            Ok(replies) => replies,
            Err(observation) => return Ok(observation.into()),
        };
        let mut present = Attributes::default();
        present.set("name", node);
        row::read(&mut present, "", &self.options, &config);
        let servers = Value::list(SERVERS.iter().filter_map(|name| dns.text(name)).map(Value::from));
        let text = |json: &Json, name| Value::from(json.text(name).unwrap_or_default());
        present.set("dns.servers", servers);
        present.set("dns.search", text(&dns, "search"));
        present.set("timezone", text(&time, "timezone"));
        present.retain(|_, value| !is_blank(value));
        let file = Hosts(hosts.text("data").unwrap_or_default().to_owned());
        for (address, names) in file.entries() {
            present.set(format!("{HOSTS}{address}"), names.join(" "));
        }
        let live =
            Live { title: format!("the configuration of {node}"), attributes: present.clone(), ..Live::default() };
        let observed = Observed { config, present, hosts: file, hosts_digest: hosts.text("digest").map(str::to_owned) };
        // A block that has nothing to write can only adopt the node.
        let declared = query.goal.desired().into_iter().flat_map(|desired| desired.attributes.iter());
        let mut settings = declared.filter(|(path, _)| *path != "name" && !is_within(path, "lifecycle"));
        if settings.any(|(_, value)| !is_blank(value)) && rest::is_unclaimed(&self.schema, query, &live) {
            return Ok(KindObservation::absent(observed));
        }
        Ok(KindObservation::present(live, observed))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let (Some(desired), Some(key)) = (resource.goal.desired(), resource.key) else { return Diff::default() };
        let mut diff = compare(&self.schema, resource, desired);
        let is_utc = |zone: Option<&Value>| zone.and_then(Value::as_str).is_some_and(|zone| UTC.contains(&zone));
        if diff.attribute("timezone").is_some_and(|it| is_utc(it.before.as_ref()) && is_utc(it.after.as_ref())) {
            diff.take("timezone");
        }
        self.keep_required_parts(&resource.observed.present, &mut diff);
        resource.observed.guard_hosts(key.id(), desired, &mut diff);
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let own_path = format!("/nodes/{}", resource.key.map_or("", Key::id));
        for AttributeDiff { path, .. } in diff.attributes.iter().filter(|it| !it.is_within("lifecycle")) {
            preflight.privilege(path, &[if self.is_option(path) { "/" } else { &own_path }], &["Sys.Modify"]);
        }
        let zones = || time_zones().chain(UTC);
        if let Some(zone) = diff.attribute("timezone").and_then(|change| change.after.as_ref()?.as_str())
            && !zones().any(|known| known == zone)
        {
            let problem = Problem::new("timezone", "expected UTC or a zone of zone.tab, such as Europe/Oslo");
            preflight.problems.push(problem.hint(choices(zone, "zones", zones())));
        }
        preflight.irreplaceable(&self.schema, resource.goal);
        preflight.versions(&self.schema, diff);
        preflight.finish(diff);
        Ok(())
    }

    /// The entries of `hosts` count too, which no field stands for.
    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let mut entries = record.requested.iter().filter(|(path, _)| address_at(path).is_some());
        entries.all(|(path, sent)| resource.digests.matches(sent, live.attributes.value(path)))
            && outside_edits::is_as_requested(&self.schema, resource, record, live, &live.attributes)
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/", &["Sys.Audit"]);
        needs.below("/nodes", (&desired.attributes, "name"), &["Sys.Audit", "Sys.Modify"]);
        if desired.attributes.keys().any(|path| self.is_option(path)) {
            needs.on("/", &["Sys.Modify"]);
        }
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let node = resource.key.map_or("", Key::id);
        let Some(step) = self.step(node, resource.observed, diff) else { return Ok(Next::Done) };
        Ok(Step { overwrites: true, ..step }.lock(config_lock(node)).into())
    }

    fn export(&self, live: &Live, _: &Observed) -> Attributes {
        let mut attributes = worth_declaring(&self.schema, &live.attributes);
        attributes.retain(|path, _| !address_at(path).is_some_and(hosts::is_standard));
        attributes
    }

    async fn omissions(&self, _: &Reader, _: &Key, _: &Live, observed: &Observed) -> Result<Vec<Omission>> {
        let mut omissions = unknown_options(&self.options, &observed.config, &[]);
        // These are the certificate's.
        omissions.retain(|omission| !omission.name.starts_with("acme"));
        Ok(omissions)
    }
}
