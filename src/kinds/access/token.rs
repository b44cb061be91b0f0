//! `api_token`: Proxmox shows its secret once, and that goes to a file and nowhere else.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::entry::{self, Anchor};
use super::rights::{self, Loss};
use super::user::Users;
use super::user_type;
use crate::model::Key;
use crate::pve::{Error, Json, JsonExt, Method, Request, Result, route};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{Diff, Lifecycle, Links, Live, Lock, Query, Reader, Receiver, ResourceContext, Step};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

/// Fact: the token was asked for, and its secret is not known to have reached the file.
const UNDELIVERED: &str = "undelivered";
/// Fact: the `secret_file` that the secret went to, as it was declared.
const DELIVERED_TO: &str = "delivered_to";

pub struct Tokens;

/// The full ID and the row of each token in a user's row.
pub fn of_user(user: &Json) -> impl Iterator<Item = (String, &Json)> {
    let tokens = user.get("tokens").map(JsonExt::rows).unwrap_or_default().iter();
    tokens.filter_map(|token| Some((format!("{}!{}", user.text("userid")?, token.text("tokenid")?), token)))
}

struct SecretFile {
    path: PathBuf,
    id: String,
}

impl SecretFile {
    fn of(resource: &ResourceContext) -> Option<Self> {
        let desired = resource.goal.desired()?;
        Some(Self {
            path: desired.folder.join(desired.attributes.text("secret_file")?),
            id: resource.key?.id().to_owned(),
        })
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    /// What stands in the way of writing it. Only an earlier secret of this very token is ever written over.
    fn obstacle(&self, may_be_ours: bool) -> Option<String> {
        let shown = self.path.display();
        if let Err(error) = tempfile::NamedTempFile::new_in(self.folder()) {
            let why = if self.folder().is_dir() {
                format!("cannot be written: {}", error.kind())
            } else {
                "does not exist".into()
            };
            return Some(format!("the folder of {shown} {why}"));
        }
        match std::fs::read(&self.path) {
            Ok(text) if text.is_empty() || may_be_ours && text.starts_with(format!("{}=", self.id).as_bytes()) => None,
            Ok(_) => Some(format!("{shown} already exists, and what it holds would be lost")),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => Some(format!("cannot read {shown}: {error}")),
        }
    }
}

impl Receiver for SecretFile {
    fn receive(&self, reply: &Json) -> Result<()> {
        let secret = reply.text("value").ok_or_else(|| Error::other("Proxmox's reply holds no secret"))?;
        self.obstacle(true).map_or(Ok(()), |why| Err(Error::other(why)))?;
        let write = || {
            // A temporary file has mode 0600 from the start.
            let mut file = tempfile::NamedTempFile::new_in(self.folder())?;
            writeln!(file, "{}={secret}", self.id)?;
            file.as_file().sync_all()?;
            file.persist(&self.path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| Error::other(format!("cannot write {}: {error}", self.path.display())))
    }
}

#[async_trait]
impl Table for Tokens {
    const COLLECTION: &str = Users::COLLECTION;
    const ID: &str = "tokenid";
    const PRIVILEGES: (&str, &str) = Users::PRIVILEGES;
    const IDENTITY: &[&str] = &["user", "name"];
    const SEPARATOR: &str = "!";
    const RESET: Reset = Reset::Blank;

    fn schema() -> Schema {
        let name = Type::pattern(r"[A-Za-z][\w.-]+", "a name of at least two characters that begins with a letter");
        let fields = vec![
            Field::new("user", user_type(), "Whose token it is.").mode(FieldMode::Setting).required(),
            Field::new("name", name, "What follows the `!`.").wire(Self::ID).mode(FieldMode::Setting),
            Field::new("comment", Type::TEXT, "A description."),
            Field::new("privsep", Type::Bool, "It has only the rights that are granted both to it and to its user.")
                .default("1"),
            Field::new("expire", Type::COUNT, "When it ends, in seconds since 1970. 0 is never.").default("0"),
            Field::new("secret_file", Type::TEXT, "Where `user@realm!name=secret` is written, once, with mode 0600.")
                .mode(FieldMode::Setting),
            Field::new("id", Type::TEXT, "`user@realm!name`, as an `acl` names it.").mode(FieldMode::Computed),
            Lifecycle::field(false),
        ];
        Schema::new("api_token", "An API token. `--replace` gives it a new secret.", fields)
    }

    fn acl_path(id: &str) -> String {
        Users::acl_path(id)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        let users = Users::rows(reader).await?;
        Ok(Arc::new(users.values().flat_map(of_user).map(|(id, row)| (id, row.clone())).collect()))
    }

    fn request(method: Method, id: &str) -> Request {
        let (user, name) = id.rsplit_once('!').unwrap_or((id, ""));
        Request::new(method, route!("/access/users/{}/token/{}", user, name))
    }

    fn secrets(_: &Attributes) -> Vec<&'static str> {
        vec!["its secret"]
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn links(attributes: &Attributes) -> Links {
        let file = attributes
            .text("secret_file")
            .map(|file| (Key::new("secret_file", file.trim_start_matches("./")), "secret_file".into()));
        let user = attributes.text("user").map(|user| Key::new("user", user));
        Links { uses: Vec::from_iter(user), exclusive: Vec::from_iter(file), ..Links::default() }
    }

    async fn enrich(_: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        live.attributes.set("id", query.key.id());
        Ok(())
    }

    fn refine(resource: &ResourceContext, diff: &mut Diff) {
        let (Some(desired), Some(key)) = (resource.goal.desired(), resource.key) else { return };
        let (file, address) = (desired.attributes.get("secret_file"), &desired.address);
        diff.planned.set("id", key.id());
        match (resource.live(), file) {
            (None, None) => {
                diff.problems.push(Problem::new("", "a new token needs a `secret_file`, or nobody could use it"))
            }
            (Some(_), _) if resource.fact(UNDELIVERED).is_some() => {
                diff.outdated = true;
                let problem = Problem::new("", "its secret did not reach the file, and Proxmox shows it only once");
                diff.problems.push(problem.hint("apply again to replace the token"));
            }
            (Some(_), Some(file)) if file.as_str() != resource.fact(DELIVERED_TO) && !file.is_unknown() => {
                diff.notes
                    .push(format!("its secret was never written to {file}; --replace '{address}' makes a new one"));
            }
            _ => {}
        }
    }

    fn amend(resource: &ResourceContext, step: &mut Step) {
        let declared = resource.goal.desired().and_then(|desired| desired.attributes.text("secret_file"));
        if let (None, Some(file), Some(declared)) = (resource.live(), SecretFile::of(resource), declared) {
            step.receiver = Some(Arc::new(file));
            *step = step.clone().intend(UNDELIVERED, "1").then_clear(UNDELIVERED).then_set(DELIVERED_TO, declared);
        }
    }

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key.filter(|_| resource.goal.destroys()) else { return Ok(()) };
        // Nobody can have used a token whose secret never arrived.
        if resource.fact(UNDELIVERED).is_some() {
            return Ok(());
        }
        diff.lose(format!("the secret of {}, which stops working wherever it is used", key.id()));
        entry::weigh_grants(reader, Anchor::Subject("token", key.id()), diff).await
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, diff: &Diff) -> Result<()> {
        let id = resource.key.map_or("", Key::id);
        if let Some(file) = SecretFile::of(resource).filter(|_| resource.live().is_none()) {
            let (users, user) =
                (Users::rows(preflight.reader).await?, id.rsplit_once('!').map_or(id, |(user, _)| user));
            if !users.contains_key(user) {
                preflight.missing("user", Key::new("user", user), "user", users.keys().map(String::as_str));
            }
            let is_successor = resource.record.is_some() || Self::rows(preflight.reader).await?.contains_key(id);
            let problem = |why| Problem::new("secret_file", why).hint("move it away, or name another file");
            preflight.problems.extend(file.obstacle(is_successor).map(problem));
        }
        match diff.attribute("privsep") {
            _ if preflight.reader.user() != id || resource.live().is_none() => Ok(()),
            _ if resource.goal.destroys() || rights::disables(diff) => rights::guard(preflight, Loss::Everything).await,
            Some(attribute) if attribute.before == Some(false.into()) => {
                rights::guard(preflight, Loss::Separation).await
            }
            _ => Ok(()),
        }
    }
}
