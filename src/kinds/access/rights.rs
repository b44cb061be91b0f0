//! Refusing a change that would take rights from the credentials that make it.
//!
//! The rights are worked out as Proxmox does, before and after. What a plan takes away adds up over all its changes.
//! What it grants never counts, since a run may end between any two steps.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use super::entry::{self, Entries, Entry};
use super::role::{Roles, privileges};
use super::token::Tokens;
use super::user::Users;
use crate::model::Value;
use crate::pve::{JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::Table;
use crate::resource::{Diff, Reader};

const ROOT: &str = "root@pam";
/// An apply should be able to finish before the credentials end.
const LEAST_LIFE_SECONDS: u64 = 24 * 3600;

/// What a change does that could cost the caller rights.
pub enum Loss<'a> {
    /// Its own user or token is deleted, disabled or made to expire.
    Everything,
    /// Its own token gets `privsep`.
    Separation,
    /// These groups are deleted.
    Membership(Vec<&'a str>),
    /// Its own user gets exactly these groups.
    Regrouping(Vec<&'a str>),
    Privileges {
        role: &'a str,
        kept: Vec<&'a str>,
    },
    /// An added entry costs rights too, since it replaces those inherited from above.
    Entries {
        added: &'a Entries,
        removed: Vec<&'a Entry>,
    },
}

#[derive(Clone)]
struct World {
    user: String,
    /// The caller's token, if it has rights of its own.
    separated: Option<String>,
    groups: BTreeSet<String>,
    roles: HashMap<String, BTreeSet<String>>,
    entries: Entries,
}

pub fn own_user(reader: &Reader) -> &str {
    reader.user().rsplit_once('!').map_or(reader.user(), |(user, _)| user)
}

/// The entries that could bear on the caller.
fn concerning(reader: &Reader, entries: &Entries) -> impl Iterator<Item = (Entry, bool)> {
    let concerns =
        |entry: &Entry| entry.kind == "group" || [reader.user(), own_user(reader)].contains(&&*entry.subject);
    entries.iter().filter(move |(entry, _)| concerns(entry)).map(|(entry, deep)| (entry.clone(), *deep))
}

/// Whether the changes of a user or token end it, now or within a day.
pub fn disables(diff: &Diff) -> bool {
    let after = |path: &str| diff.attribute(path)?.after.as_ref();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let ends = after("expire").and_then(Value::as_i64).map(i64::unsigned_abs);
    after("enable").and_then(Value::as_bool) == Some(false)
        || ends.is_some_and(|at| at > 0 && at < now + LEAST_LIFE_SECONDS)
}

impl World {
    async fn read(reader: &Reader) -> Result<Self> {
        let (users, tokens, user) = (Users::rows(reader).await?, Tokens::rows(reader).await?, own_user(reader));
        let groups = users.get(user).and_then(|row| row.text("groups")).unwrap_or_default();
        let is_separated = reader.user() != user && tokens.get(reader.user()).is_none_or(|row| row.flag("privsep"));
        let roles = Roles::rows(reader).await?;
        Ok(Self {
            user: user.to_owned(),
            separated: is_separated.then(|| reader.user().to_owned()),
            groups: groups.split(',').map(str::to_owned).collect(),
            roles: roles.iter().map(|(id, row)| (id.clone(), privileges(row).map(str::to_owned).collect())).collect(),
            entries: concerning(reader, &*entry::read(reader).await?).collect(),
        })
    }

    /// The deepest level that has an entry decides. There the first of `subjects` that has one does.
    fn granted(&self, path: &str, subjects: &[&dyn Fn(&Entry) -> bool]) -> BTreeSet<&str> {
        let ancestors = path.rmatch_indices('/').map(|(end, _)| if end == 0 { "/" } else { &path[..end] });
        let roles_at = |level: &str, is_subject: &dyn Fn(&Entry) -> bool| -> Vec<&str> {
            let here = self.entries.iter().filter(|(entry, deep)| entry.path == level && (**deep || level == path));
            here.filter(|(entry, _)| is_subject(entry)).map(|(entry, _)| entry.role.as_str()).collect()
        };
        let mut levels = [path].into_iter().chain(ancestors);
        let roles = levels.find_map(|level| subjects.iter().map(|of| roles_at(level, of)).find(|r| !r.is_empty()));
        let roles = roles.filter(|roles| !roles.contains(&"NoAccess")).unwrap_or_default();
        roles.into_iter().filter_map(|role| self.roles.get(role)).flatten().map(String::as_str).collect()
    }

    fn rights(&self, path: &str) -> BTreeSet<&str> {
        let own = |entry: &Entry| entry.is_for("user", &self.user);
        let shared = |entry: &Entry| entry.kind == "group" && self.groups.contains(&entry.subject);
        let of_user = match self.user.as_str() {
            ROOT => self.roles.get("Administrator").into_iter().flatten().map(String::as_str).collect(),
            _ => self.granted(path, &[&own, &shared]),
        };
        match &self.separated {
            Some(token) => &of_user & &self.granted(path, &[&|entry| entry.is_for("token", token)]),
            None => of_user,
        }
    }

    /// The first right that it has and `after` lacks.
    fn lost_in(&self, after: &Self) -> Option<String> {
        let paths = self.entries.keys().chain(after.entries.keys()).map(|entry| entry.path.as_str());
        let paths: BTreeSet<&str> = paths.chain(["/"]).collect();
        let and_below = |path: &str| [path.to_owned(), format!("{}/…", path.trim_end_matches('/'))];
        paths.into_iter().flat_map(and_below).find_map(|path| {
            self.rights(&path).difference(&after.rights(&path)).next().map(|right| format!("{right} on {path}"))
        })
    }
}

/// Refuses the change if the caller would have fewer rights after it.
pub async fn guard(preflight: &mut Preflight<'_>, loss: Loss<'_>) -> Result<()> {
    let reader = preflight.reader;
    let shared = reader.once("own rights", async { Ok(Mutex::new(World::read(reader).await?)) }).await?;
    let mut world = shared.lock().unwrap_or_else(PoisonError::into_inner);
    // The first is what later changes start from, and the second has this one's additions too.
    let (mut lessened, mut whole) = (world.clone(), None);
    let mut lost = None;
    match loss {
        Loss::Everything => lost = Some("all its rights".to_owned()),
        Loss::Separation => lessened.separated = Some(reader.user().to_owned()),
        Loss::Membership(gone) => lessened.groups.retain(|group| !gone.contains(&group.as_str())),
        Loss::Regrouping(groups) => {
            lessened.groups.retain(|group| groups.contains(&group.as_str()));
            whole = Some(World { groups: groups.into_iter().map(str::to_owned).collect(), ..lessened.clone() });
        }
        Loss::Privileges { role, kept } => {
            lessened.roles.entry(role.to_owned()).or_default().retain(|name| kept.contains(&name.as_str()));
        }
        Loss::Entries { added, removed } => {
            lessened.entries.retain(|entry, _| !removed.contains(&entry));
            whole.insert(lessened.clone()).entries.extend(concerning(reader, added));
        }
    }
    match lost
        .or_else(|| [Some(&lessened), whole.as_ref()].into_iter().flatten().find_map(|after| world.lost_in(after)))
    {
        None => *world = lessened,
        Some(lost) => {
            preflight.refusal = Some(format!(
                "{}, which makes this run, would lose {lost}; grant that another way in an earlier apply, \
                 or use other credentials",
                reader.user()
            ));
        }
    }
    Ok(())
}
