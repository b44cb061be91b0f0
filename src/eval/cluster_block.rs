//! The `cluster` block.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::graph::{CLUSTER, Item};
use super::{Result, Values, stop_on_errors};
use crate::ephemeral::Leases;
use crate::pve::parse_fingerprint;
use crate::schema::{Attributes, Field, Problem, Schema, Type, decode};

pub static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let credential = |name, doc| Field::new(name, Type::Text(crate::schema::Format::Exact), doc).write_only();
    let fields = vec![
        Field::new("endpoint", Type::list(Type::TEXT, ','), "The URL of a node, or of several to try in turn."),
        Field::new("fingerprint", Type::list(Type::TEXT, ','), "The SHA-256 fingerprints of their certificates."),
        Field::new("ca_file", Type::TEXT, "A PEM file with the authority that signed them.").local_path(),
        Field::new("insecure", Type::Bool, "Accept any certificate."),
        credential("token", "An API token: user@realm!name=secret."),
        credential("username", "A user with its realm, such as root@pam."),
        credential("password", "That user's password."),
        Field::new("vmid_range", Type::TEXT, "Where undeclared VMIDs come from, such as 400-499."),
    ];
    Schema::new("cluster", "How to reach the cluster.", fields)
});

pub fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-')?;
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    (*range.start() >= 100 && !range.is_empty() && *range.end() <= 999_999_999).then_some(range)
}

pub fn faults(attributes: &Attributes) -> Vec<Problem> {
    let token = attributes.text("token").filter(|token| crate::pve::Credentials::token(token).is_none());
    let bad_fingerprint = attributes.texts("fingerprint").iter().any(|text| parse_fingerprint(text).is_none());
    let trusts = ["fingerprint", "ca_file"].into_iter().filter(|path| attributes.has(path)).count()
        + usize::from(attributes.flag("insecure") == Some(true));
    [
        (token.is_some(), "token", "a token has the form user@realm!name=secret"),
        (bad_fingerprint, "fingerprint", "expected a SHA-256 fingerprint: 32 pairs of hexadecimal digits"),
        (trusts > 1, "", "state only one of `fingerprint`, `ca_file` and `insecure`"),
        (
            attributes.has("token") && attributes.has("password"),
            "password",
            "state either a `token`, or a `username` and `password`",
        ),
        (
            attributes.text("vmid_range").is_some_and(|text| parse_range(text).is_none()),
            "vmid_range",
            "expected a range of VMIDs such as 400-499",
        ),
    ]
    .into_iter()
    .filter(|(applies, ..)| *applies)
    .map(|(_, path, message)| Problem::new(path, message))
    .collect()
}

impl Values<'_> {
    /// The attributes of the `cluster` block, from the values so far.
    pub fn cluster(&mut self) -> Attributes {
        let stack = self.stack;
        let Item::Cluster(Some(expr)) = &stack.graph.nodes[CLUSTER].item else { return Attributes::default() };
        let (mut attributes, mut problems) = decode(&SCHEMA, &self.evaluate(expr, 0, None));
        problems.extend(super::home::expand(&SCHEMA, &stack.files_read, &mut attributes));
        problems.extend(faults(&attributes));
        problems.into_iter().for_each(|problem| self.report_problem(CLUSTER, 0, expr, problem));
        attributes
            .iter()
            .filter(|(path, _)| *path != "username")
            .for_each(|(_, value)| stack.secrets.add_marked(value));
        let folder = stack.sources.get(expr.span.file).and_then(|file| file.path.parent());
        if let Some(path) = attributes.text("ca_file").zip(folder).map(|(path, folder)| folder.join(path)) {
            attributes.set("ca_file", path.to_string_lossy().as_ref());
        }
        attributes
    }

    /// Evaluates only what the `cluster` block needs, opening the ephemerals among that. A sandbox needs none.
    ///
    /// An `api_token` is made on the very cluster that the block describes, so `leases` first learns the rest of it.
    pub async fn connection(&mut self, leases: &Leases) -> Result<Attributes> {
        let (graph, sandbox) = (&self.stack.graph, self.stack.sandbox.is_some());
        let needed = graph.ancestry([CLUSTER]);
        for mints in [false, true] {
            for node in graph.waves.iter().flatten().copied().filter(|node| needed[*node]) {
                match &graph.nodes[node].item {
                    Item::Ephemeral(_, source)
                        if sandbox
                            || leases.only_read() && !source.only_reads()
                            || source.needs_cluster() && !mints =>
                    {
                        self.expand(node).iter().for_each(|group| self.publish_unknown(group));
                    }
                    Item::Ephemeral(..) => self.open(node, leases).await,
                    Item::Resource(..) | Item::Data(..) => {}
                    _ => self.compute(node),
                }
            }
            leases.describe_cluster(leases.note_borrowing(self.cluster()));
            stop_on_errors(std::mem::take(&mut self.diagnostics))?;
        }
        Ok(leases.note_borrowing(self.cluster()))
    }
}
