//! Ephemerals: secrets that are opened when first needed, live for one run, and are never stored.
//!
//! Each source has a file of its own. No message here quotes what was read.

mod api_token;
mod command;
mod env;
mod file;
mod guest_file;
mod leases;
mod program;
mod sops;

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
pub use leases::{BORROWED, Connector, Environment, Leases};

use crate::model::{Marks, Value, decode_text};
use crate::resource::{Desired, Reader, RequiredPrivileges, parse_duration};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

/// The largest secret, in bytes.
const MOST_BYTES: u64 = 16 << 20;

/// One type of `ephemeral` block.
#[async_trait]
pub trait Source: Send + Sync {
    /// Its name and its attributes.
    fn schema(&self) -> &Schema;

    /// The computed attribute that holds the secret.
    fn secret_attribute(&self) -> &'static str {
        "value"
    }

    /// Finds the faults that the schema cannot express, without opening anything. Attributes may be unknown.
    fn check(&self, _attributes: &Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether it is made on the cluster, so that the rest of the `cluster` block has to be known first.
    fn needs_cluster(&self) -> bool {
        false
    }

    /// Whether its secret is the environment's login, or is made with that.
    fn borrows_login(&self, _attributes: &Attributes, _environment: &Environment) -> bool {
        false
    }

    /// Whether it is opened even against a simulated cluster, for which no file is read, no program is run and no
    /// secret is required. If not, it gets a stand-in.
    fn opens_in_sandbox(&self, _attributes: &Attributes, _environment: &Environment) -> bool {
        false
    }

    /// Whether opening it runs no program and changes nothing.
    fn only_reads(&self) -> bool {
        false
    }

    /// Returns how to read its secret, if that is in a guest.
    fn in_guest(&self) -> Option<&dyn GuestSource> {
        None
    }

    /// Gets the secret. All of the instance's attributes are known.
    async fn open(&self, instance: &Desired, leases: &Leases) -> Result<Value, Problem>;
}

/// A source whose secret is in a guest. It is read only once all that its block refers to is done, and never kept for
/// a later plan, since the guest may have been replaced by then.
#[async_trait]
pub trait GuestSource: Send + Sync {
    /// Adds the privileges that reading takes.
    fn needs(&self, needs: &mut RequiredPrivileges<'_>);

    /// Gets the secret. If the guest does not answer during a plan, it is an unknown value that names the cause.
    async fn read(&self, instance: &Desired, reader: &Reader) -> Result<Value, Problem>;
}

impl dyn Source {
    /// An instance with this secret, as references see it.
    pub fn value(&self, secret: Value) -> Value {
        Value::map([(self.secret_attribute(), secret)]).marked(Marks::EPHEMERAL)
    }
}

static REGISTRY: LazyLock<Vec<Box<dyn Source>>> = LazyLock::new(|| {
    vec![
        Box::new(env::Variable::new()),
        Box::new(file::LocalFile::new()),
        Box::new(command::Command::new()),
        Box::new(sops::Sops::new()),
        Box::new(api_token::ApiToken::new()),
        Box::new(guest_file::GuestFile::new()),
    ]
});

/// Every source of ephemerals.
pub fn sources() -> impl Iterator<Item = &'static dyn Source> {
    REGISTRY.iter().map(Box::as_ref)
}

fn value_field(doc: &'static str) -> Field {
    Field::new("value", Type::TEXT, doc).mode(FieldMode::Computed)
}

fn path_field() -> Field {
    Field::new("path", Type::TEXT, "Relative to the manifest.").required().local_path()
}

fn duration(attributes: &Attributes, path: &str, default: Duration) -> Result<Duration, Problem> {
    let duration = attributes.text(path).map_or(Some(default), parse_duration);
    duration.filter(|it| !it.is_zero()).ok_or_else(|| Problem::new(path, "expected a duration such as 30s or 10m"))
}

/// A secret as text, without its final line end. `path` is the attribute that says where it came from.
fn secret_text(bytes: Vec<u8>, path: &str) -> Result<Value, Problem> {
    let text = decode_text(&bytes).map_err(|error| Problem::new(path, format!("the secret is not text: {error}")))?;
    let text = text.as_str();
    Ok(text.strip_suffix('\n').map_or(text, |line| line.strip_suffix('\r').unwrap_or(line)).into())
}
