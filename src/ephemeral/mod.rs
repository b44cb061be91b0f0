//! Ephemerals: secrets that are opened when first needed, live for one run, and are never stored.

mod local;
mod login;
mod token;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

pub use login::settings;

use crate::eval::{GraphNodeId, Item, Values, sandboxed};
use crate::model::{Address, Marks, Value};
use crate::pve::{self, Client};
use crate::resource::Desired;
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

static SCHEMAS: LazyLock<Vec<Schema>> = LazyLock::new(|| {
    let text = |name, doc| Field::new(name, Type::TEXT, doc);
    let value = |doc| text("value", doc).mode(FieldMode::Computed);
    let path = || text("path", "Relative to the manifest.").required();
    let timeout = || text("timeout", "How long it may take.").default("30s");
    let arguments = Field::new("args", Type::Any, "The program and its arguments. No shell reads them.").required();
    let data = Field::new("data", Type::Any, "The decrypted document.").mode(FieldMode::Computed);
    let token = vec![
        Field::new("user", Type::pattern(r"[^\s/:!]+@[\w.-]+", "a user such as ci@pve"), "Whose token it is.")
            .required(),
        Field::new("privsep", Type::Bool, "Give it only the rights granted to itself, which are none.").default("0"),
        text("ttl", "How long it outlives a run that is killed.").default("10m"),
        value("user@realm!name=secret"),
    ];
    vec![
        Schema::new("env", "An environment variable.", vec![text("name", "Its name.").required(), value("Its value.")]),
        Schema::new("file", "A local file.", vec![path(), value("Its text, without a final line end.")]),
        Schema::new(
            "command",
            "What a program prints.",
            vec![arguments, timeout(), value("Its output, without a final line end.")],
        ),
        Schema::new("sops", "A file that the `sops` program decrypts.", vec![path(), timeout(), data]),
        Schema::new("api_token", "A Proxmox token that is made, kept alive and deleted.", token),
    ]
});

pub fn schemas() -> impl Iterator<Item = &'static Schema> {
    SCHEMAS.iter()
}

/// The faults in an ephemeral's settings that its schema cannot express. Nothing is opened to find them.
pub fn faults(kind: &str, attributes: &Attributes) -> Vec<Problem> {
    let own = match kind {
        "command" if attributes.value("args").awaits().is_none() => {
            local::arguments(attributes).err().into_iter().collect()
        }
        "api_token" => token::faults(attributes),
        _ => Vec::new(),
    };
    own.into_iter().chain(duration(attributes, "timeout", 30).err()).collect()
}

/// Makes a client from the attributes of the `cluster` block. Credentials that are unknown come from the environment.
pub type Connector = Arc<dyn Fn(&Attributes) -> pve::Result<Client> + Send + Sync>;

/// What a front end lends to ephemerals.
pub struct Environment {
    pub environment: HashMap<String, String>,
    /// Where open tokens are noted, so that the next run can close what a killed one left.
    pub folder: PathBuf,
    pub connect: Connector,
}

/// The ephemerals that are open.
pub struct Leases {
    surroundings: Environment,
    cluster: Mutex<Option<Attributes>>,
    values: Mutex<HashMap<Address, (Attributes, Value)>>,
    tokens: Mutex<Vec<token::Lease>>,
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn reads_login(address: &Address, attributes: &Attributes) -> bool {
    address.kind == "env" && attributes.text("name").is_some_and(login::is_login_secret)
}

/// An ephemeral as references see it.
fn holding(address: &Address, secret: Value) -> Value {
    let name = if address.kind == "sops" { "data" } else { "value" };
    Value::map([(name, secret)]).marked(Marks::EPHEMERAL)
}

impl Leases {
    pub fn new(surroundings: Environment) -> Self {
        Self { surroundings, cluster: Mutex::default(), values: Mutex::default(), tokens: Mutex::default() }
    }

    /// Only the first description counts: it is the one in which a token of our own is still unknown.
    pub fn describe_cluster(&self, attributes: Attributes) {
        locked(&self.cluster).get_or_insert(attributes);
    }

    /// Flags a `cluster` block if an ephemeral has read the environment's login, or has made a token with it.
    pub fn note_borrowing(&self, mut block: Attributes) -> Attributes {
        let borrows = |(address, (attributes, _)): (&Address, &(Attributes, Value))| {
            address.kind == "api_token" || reads_login(address, attributes)
        };
        if locked(&self.values).iter().any(borrows) {
            block.set(login::BORROWED, true);
        }
        block
    }

    /// A resource would carry the environment's login to wherever the `cluster` block leads.
    fn check_destination(&self) -> Result<(), Problem> {
        let Some(mut block) = locked(&self.cluster).clone() else { return Ok(()) };
        block.set(login::BORROWED, true);
        (self.surroundings.connect)(&block).map(drop).map_err(|error| Problem::new("name", error.to_string()))
    }

    /// Whether the sandbox gives a stand-in for it. It reads no file, runs no program and needs no secret.
    fn is_simulated(&self, Desired { address, attributes, .. }: &Desired) -> bool {
        match address.kind.as_str() {
            _ if attributes.values().any(sandboxed::is_unopened) => true,
            "env" => local::variable(attributes, &self.surroundings.environment).is_err(),
            "api_token" => false,
            _ => true,
        }
    }

    fn issuer(&self) -> pve::Result<Client> {
        (self.surroundings.connect)(&locked(&self.cluster).clone().unwrap_or_default())
    }

    async fn open(&self, instance: &Desired) -> Result<Value, Problem> {
        let Desired { address, attributes, folder, .. } = instance;
        if let Some((_, value)) = locked(&self.values).get(address).filter(|(inputs, _)| inputs == attributes) {
            return Ok(value.clone());
        }
        tracing::info!("opening ephemeral.{address}");
        if reads_login(address, attributes) {
            self.check_destination()?;
        }
        let withheld = login::reserved_variables(&self.surroundings.environment);
        let secret = match address.kind.as_str() {
            "env" => local::variable(attributes, &self.surroundings.environment)?,
            "file" => local::file(attributes, folder)?,
            "command" => local::command(attributes, folder, withheld).await?,
            "sops" => local::sops(attributes, folder, withheld).await?,
            _ => {
                let failed = |error: pve::Error| Problem {
                    hint: error.hint(),
                    ..Problem::new("", format!("cannot make the token: {error}"))
                };
                let mut lease = token::Lease::prepare(
                    self.issuer().map_err(failed)?,
                    address,
                    attributes,
                    &self.surroundings.folder,
                )?;
                let issue = lease.issue();
                // It is listed before it is asked for, so that it is closed even if this is cancelled.
                locked(&self.tokens).push(lease);
                let token = issue.await;
                // Credentials that may not make a token may not delete one either, and there is none to delete.
                if token.as_ref().is_err_and(pve::Error::is_forbidden) {
                    locked(&self.tokens).pop().into_iter().for_each(token::Lease::discard);
                }
                token.map_err(failed)?.into()
            }
        };
        let value = holding(address, secret);
        locked(&self.values).insert(address.clone(), (attributes.clone(), value.clone()));
        Ok(value)
    }

    /// Deletes the tokens that killed runs left. Returns what went wrong.
    pub async fn sweep(&self) -> Vec<String> {
        token::sweep(&self.surroundings.folder, || self.issuer()).await
    }

    /// Whether there is anything to close.
    pub fn are_open(&self) -> bool {
        !locked(&self.tokens).is_empty()
    }

    /// Closes in the reverse order of opening. Returns what went wrong; the next run tries those again.
    pub async fn close(&self) -> Vec<String> {
        let mut failures = Vec::new();
        loop {
            let Some(lease) = locked(&self.tokens).pop() else { return failures };
            failures.extend(lease.close().await.err());
        }
    }
}

impl Values<'_> {
    /// Opens every instance of an ephemeral whose inputs are known, unless it is open already.
    pub async fn open(&mut self, node: GraphNodeId, leases: &Leases) {
        debug_assert!(matches!(self.stack.item(node), Item::Ephemeral(..)));
        for group in self.expand(node) {
            let mut inputs = group.members.iter().flat_map(|member| member.attributes.values());
            let unknown = inputs.any(|value| value.is_unknown() && !sandboxed::is_unopened(value));
            if unknown || group.awaits.is_some() || !self.diagnostics.is_empty() {
                self.publish_unknown(&group);
                continue;
            }
            let mut values = Vec::new();
            for member in &group.members {
                if self.stack.sandbox.is_some() && leases.is_simulated(member) {
                    values.push(holding(&member.address, sandboxed::unopened()));
                    continue;
                }
                values.push(leases.open(member).await.unwrap_or_else(|problem| {
                    self.diagnostics.push(self.stack.diagnose(node, problem));
                    Value::unknown("an ephemeral that could not be opened")
                }));
            }
            values.iter().for_each(|value| self.stack.secrets.add_marked(value));
            self.publish(&group, values);
        }
    }
}

fn duration(attributes: &Attributes, path: &str, default: u64) -> Result<std::time::Duration, Problem> {
    let declared = attributes
        .text(path)
        .map(crate::resource::parse_duration)
        .unwrap_or(Some(std::time::Duration::from_secs(default)));
    declared
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Problem::new(path, "expected a duration such as 30s or 10m"))
}
