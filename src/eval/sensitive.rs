//! Which attributes are secret without saying so, and where a secret one may not go.

use url::Url;

use super::Item;
use crate::model::{Key, Marks, Value, url_credentials};
use crate::pve::Cluster;
use crate::resource::{AnyKind, Desired};
use crate::schema::{Attributes, Format, Problem, Schema, Type};

/// A run of this many letters and digits is no word.
const SHORTEST_SIGNATURE: usize = 20;

/// A URL with credentials is a secret, whether or not the manifest says so.
///
/// In a resource's URL, so is anything that looks like a signature. A data source is spared that guess, because its
/// reply would become sensitive too.
pub fn mark_urls(item: &Item, schema: &Schema, attributes: &mut Attributes) {
    let is_signed = |text: &str| {
        let query = Url::parse(text).ok().and_then(|url| url.query().map(str::to_owned)).unwrap_or_default();
        query.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_SIGNATURE)
    };
    let is_secret = |text: &str| {
        let has_user = Url::parse(text).is_ok_and(|url| !url.username().is_empty() || url.password().is_some());
        has_user || url_credentials(text).next().is_some() || matches!(item, Item::Resource(..)) && is_signed(text)
    };
    for field in schema.fields().iter().filter(|field| matches!(field.ty, Type::Text(Format::Url))) {
        if attributes.text(field.name).is_some_and(is_secret) {
            attributes.set(field.name, attributes.value(field.name).clone().marked(Marks::SENSITIVE));
        }
    }
}

/// What names an object, or says where it is, shows in plans, markers and the journal.
pub fn in_identity(kind: &dyn AnyKind, desired: &Desired) -> Option<Problem> {
    // An ephemeral value has been refused already.
    let mut sensitive = desired.attributes.iter().filter(|(_, value)| value.marks.sensitive && !value.marks.ephemeral);
    let (path, _) =
        sensitive.find(|(path, _)| kind.schema().is_never_sensitive(path) || shapes_key(kind, desired, path))?;
    let problem =
        Problem::new(path, format!("`{path}` cannot be sensitive, because plans and the state have to show it"));
    Some(problem.hint("set it plainly, or wrap it in nonsensitive()"))
}

/// Whether the object's key would be another if the attribute at `path` had another value.
fn shapes_key(kind: &dyn AnyKind, desired: &Desired, path: &str) -> bool {
    let mut probe = desired.clone();
    // While any part of a key is unknown, no other part shows in it.
    for value in probe.attributes.values_mut().filter(|value| value.awaits().is_some()) {
        *value = "unknown".into();
    }
    let key = kind.identity(&probe);
    // What is secret about a URL may be only its credentials, so only those are varied.
    let other = match probe.attributes.text(path).and_then(|text| Url::parse(text).ok()) {
        _ if !kind.schema().field(path).is_some_and(|field| matches!(field.ty, Type::Text(Format::Url))) => {
            Value::unknown(path)
        }
        Some(mut url) => {
            _ = url.set_username("another").and(url.set_password(Some("login")));
            url.as_str().into()
        }
        None => return false,
    };
    probe.attributes.set(path, other);
    kind.identity(&probe) != key
}

/// The objects that only a secret attribute names. A record must not list them among those that it uses.
pub fn secretly_named(kind: &dyn AnyKind, desired: &Desired, cluster: &Cluster) -> Vec<Key> {
    if !desired.attributes.values().any(|value| value.marks.is_secret()) {
        return Vec::new();
    }
    let named = |desired: &Desired| -> Vec<Key> { kind.links(desired, cluster).waits_for().cloned().collect() };
    let mut plain = desired.clone();
    plain.attributes.retain(|_, value| !value.marks.is_secret());
    let public = named(&plain);
    named(desired).into_iter().filter(|key| !public.contains(key)).collect()
}
