//! `api_token`: Proxmox shows its secret once, and that goes to a file and nowhere else.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::rights::{self, Loss};
use super::user::Users;
use super::user_type;
use crate::kinds::names::USER;
use crate::kinds::text::COMMENT;
use crate::model::{Key, Remedy, stored_as};
use crate::pve::{Error, Json, JsonExt, Method, Request, Result, escape};
use crate::resource::machine::{declared_path, stands_for};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Create, Endpoint, Parent, RestContext, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{
    Claim, Diff, ImportPolicy, Lifecycle, Links, Live, Lock, MemoryEdit, Query, Reader, Receiver, ResourceContext, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Problem, Purpose, Schema, Type};

/// What became of a token's secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    /// The token was asked for, and its secret is not known to have reached the file.
    #[serde(with = "stored_as::flag")]
    undelivered: bool,
    /// The `secret_file` that the secret went to, as it was declared.
    delivered_to: Option<String>,
}

impl Delivery {
    fn went_to(&self, file: Option<&str>) -> bool {
        let delivered = self.delivered_to.as_deref();
        file == delivered || file.zip(delivered).is_some_and(|(file, delivered)| stands_for(file, delivered))
    }
}

type TokenContext<'a> = RestContext<'a, (), Delivery>;

pub struct Tokens;

/// The full ID and the row of each token in a user's row.
fn of_user(user: &Json) -> impl Iterator<Item = (String, &Json)> {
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
        if self.folder().is_dir()
            && let Err(error) = tempfile::NamedTempFile::new_in(self.folder())
        {
            return Some(format!("the folder of {} cannot be written: {}", self.path.display(), error.kind()));
        }
        self.visible_obstacle(may_be_ours)
    }

    /// The same, as far as reading shows it.
    fn visible_obstacle(&self, may_be_ours: bool) -> Option<String> {
        let shown = self.path.display();
        if !self.folder().is_dir() {
            return Some(format!("the folder of {shown} does not exist"));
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
impl Table<(), Delivery> for Tokens {
    const ENDPOINT: Endpoint = Endpoint {
        parent: Parent::InId,
        separator: "!",
        privileges: Users::ENDPOINT.privileges,
        acl: Users::ENDPOINT.acl,
        create: Create::AtOwnPath,
        reset: Reset::Blank,
        import: ImportPolicy::OnRequest,
        ..Endpoint::new("/access/users/{parent}/token", "tokenid")
    };

    const IS_ACCOUNT: bool = true;

    fn schema() -> Schema {
        let name =
            Type::pattern("[A-Za-z][A-Za-z0-9_.-]+", "a name of at least two characters that begins with a letter");
        let fields = vec![
            Field::new("user", user_type(), "Whose token it is.").identity().required().refers_to(USER),
            Field::new("name", name, "What follows the `!`.").wire(Self::ENDPOINT.id).identity(),
            Field::new("comment", COMMENT, "A description."),
            Field::new("privsep", Type::Bool, "It has only the rights that are granted both to it and to its user.")
                .default("1"),
            Field::new("expire", Type::COUNT, "When it ends, in seconds since 1970. 0 is never.").default("0"),
            Field::new("secret_file", Type::TEXT, "Where `user@realm!name=secret` is written, once, with mode 0600.")
                .local_path()
                .mode(FieldMode::Setting)
                .purpose(Purpose::SecretFile),
            Field::new("id", Type::TEXT, "`user@realm!name`, as an `acl` names it.").mode(FieldMode::Computed),
            Lifecycle::field(),
        ];
        Schema::new("api_token", "An API token. `--replace` gives it a new secret.", fields)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        let users = Users::rows(reader).await?;
        Ok(Arc::new(users.values().flat_map(of_user).map(|(id, row)| (id, row.clone())).collect()))
    }

    fn request(method: Method, id: &str) -> Request {
        let (user, name) = id.split_once(Self::ENDPOINT.separator).unwrap_or_default();
        Request::new(method, format!("{}/token/{}", super::user::path(user), escape(name)))
    }

    fn is_visible(permissions: &Permissions, id: &str) -> bool {
        Users::is_visible(permissions, id)
    }

    fn secrets(_: &Attributes) -> Vec<&'static str> {
        vec!["its secret"]
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn links(attributes: &Attributes) -> Links {
        let file = attributes.text("secret_file").map(|file| file.trim_start_matches("./"));
        Links {
            claims: Vec::from_iter(file.map(|file| Claim::new("secret_file", file, "secret_file"))),
            ..Links::default()
        }
    }

    async fn enrich(_: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        live.attributes.set("id", query.key.id());
        Ok(())
    }

    fn refine(resource: &TokenContext, diff: &mut Diff) {
        let (Some(desired), Some(key)) = (resource.goal.desired(), resource.key) else { return };
        let (file, address) = (desired.attributes.get("secret_file"), &desired.address);
        diff.planned.set("id", key.id());
        match (resource.live(), file) {
            (None, None) => {
                diff.problems.push(Problem::new("", "a new token needs a `secret_file`, or nobody could use it"))
            }
            (Some(_), _) if resource.memory.undelivered => {
                diff.outdated = true;
                let problem = Problem::new("", "its secret did not reach the file, and Proxmox shows it only once");
                diff.problems.push(problem.hint("apply again to replace the token"));
            }
            (Some(_), Some(file)) if !resource.memory.went_to(file.as_str()) && !file.is_unknown() => {
                diff.note_with(
                    format!("its secret was never written to {file}"),
                    Remedy::ReplaceForSecret(address.clone()),
                );
            }
            _ => {}
        }
    }

    fn amend(resource: &TokenContext, step: &mut Step) {
        let declared = resource.goal.desired().and_then(|desired| desired.attributes.text("secret_file"));
        if let (None, Some(file), Some(declared)) = (resource.live(), SecretFile::of(resource), declared) {
            step.receiver = Some(Arc::new(file));
            let path = declared.to_owned();
            step.intent.push(MemoryEdit::of_kind(|delivery: &mut Delivery| delivery.undelivered = true));
            step.outcome.push(MemoryEdit::of_kind(move |delivery| {
                *delivery = Delivery { undelivered: false, delivered_to: Some(path.clone()) }
            }));
        }
    }

    async fn consequences(_: &Reader, resource: &TokenContext<'_>, diff: &mut Diff) -> Result<()> {
        // Nobody can have used a token whose secret never arrived.
        if let Some(key) = resource.key.filter(|_| resource.goal.destroys() && !resource.memory.undelivered) {
            diff.lose(format!("the secret of {}, which stops working wherever it is used", key.id()));
        }
        Ok(())
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &TokenContext<'_>, diff: &Diff) -> Result<()> {
        let id = resource.key.map_or("", Key::id);
        if let Some(file) = SecretFile::of(resource).filter(|_| resource.live().is_none()) {
            let is_successor = resource.record.is_some() || Self::rows(preflight.reader).await?.contains_key(id);
            let problem = |why| Problem::new("secret_file", why).hint("move it away, or name another file");
            preflight.problems.extend(file.obstacle(is_successor).map(problem));
            // A rehearsal writes elsewhere, but the apply will meet the real file.
            let is_over_real_files = preflight.reader.machine.beneath.as_ref().is_some_and(|it| it.sandbox.is_none());
            if let Some(desired) = resource.goal.desired().filter(|_| is_over_real_files) {
                let real = SecretFile { path: desired.folder.join(declared_path(&file.path)), ..file };
                preflight.problems.extend(real.visible_obstacle(is_successor).map(problem));
            }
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
