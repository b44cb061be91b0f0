//! Users, tokens, tickets and ACLs, and the privileges that follow from them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::captured::Captured;
use super::roles::{self, Privileges};
use super::table::Table;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::generate::{hash_secret, now, random_hex, uuid, verify_secret};
use crate::sandbox::text::Map;

pub const ROOT: &str = "root@pam";
const TICKET_LIFETIME: u64 = 2 * 3600;

/// Roles or privileges, each with whether it propagates.
pub type Grants = BTreeMap<String, bool>;

/// Who exists, and what each has been granted.
pub struct Access {
    pub users: Table<String, User>,
    /// Each group's comment.
    pub groups: Table<String, String>,
    pub roles: Table<String, Privileges>,
    pub built_in_roles: BTreeMap<String, Privileges>,
    /// By path.
    pub acl: Table<String, Vec<AclEntry>>,
    pub tickets: HashMap<String, Ticket>,
}

/// A user, with its API tokens.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct User {
    pub disabled: bool,
    /// When the account expires, or 0 for never.
    pub expire: u64,
    /// The comment, names, e-mail address and keys.
    pub details: Map,
    pub groups: BTreeSet<String>,
    pub tokens: BTreeMap<String, Token>,
    #[serde(rename = "sealed_password")]
    pub password_hash: Option<String>,
}

/// An API token.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Token {
    pub privsep: bool,
    pub expire: u64,
    pub comment: String,
    #[serde(rename = "sealed_secret")]
    pub secret_hash: String,
}

/// One role, granted to one user, group or token on an ACL path.
#[derive(Clone, Serialize, Deserialize)]
pub struct AclEntry {
    /// `user`, `group` or `token`.
    pub kind: String,
    pub subject: String,
    pub role: String,
    pub propagate: bool,
}

/// A login that is valid for two hours.
pub struct Ticket {
    pub user: String,
    pub csrf: String,
    issued: u64,
}

/// What a client gets for logging in.
pub struct Login {
    pub ticket: String,
    pub csrf: String,
}

/// Who sent a request.
#[derive(Clone, Default)]
pub struct Caller {
    pub user: String,
    pub token: Option<String>,
}

impl Caller {
    /// Reads `user@realm` or `user@realm!token`.
    pub fn parse(id: &str) -> Self {
        match id.rsplit_once('!').filter(|(_, token)| !token.contains('@')) {
            Some((user, token)) => Self { user: user.into(), token: Some(token.into()) },
            None => Self { user: id.into(), token: None },
        }
    }

    pub fn id(&self) -> String {
        self.token.as_ref().map_or_else(|| self.user.clone(), |token| format!("{}!{token}", self.user))
    }

    /// A token of root's is not root.
    pub fn is_root(&self) -> bool {
        self.user == ROOT && self.token.is_none()
    }
}

fn has_expired(expire: u64) -> bool {
    expire != 0 && expire < now()
}

impl Access {
    pub fn new(major: u8) -> Self {
        Self {
            users: Table::default(),
            groups: Table::default(),
            roles: Table::default(),
            built_in_roles: roles::built_in(major),
            acl: Table::default(),
            tickets: HashMap::new(),
        }
    }

    /// Gives root a fresh `sandbox` token, and returns it in full. Only its hash is kept, so each start needs one.
    pub fn issue_sandbox_token(&mut self) -> String {
        let secret = uuid();
        let new_root = || User { password_hash: Some(hash_secret("sandbox")), ..User::default() };
        let mut root = self.users.get(ROOT).cloned().unwrap_or_else(new_root);
        root.tokens.insert("sandbox".into(), Token { secret_hash: hash_secret(&secret), ..Token::default() });
        self.users.insert(ROOT.into(), root);
        format!("{ROOT}!sandbox={secret}")
    }

    pub fn role(&self, name: &str) -> Option<&Privileges> {
        self.built_in_roles.get(name).or_else(|| self.roles.get(name))
    }

    pub fn token(&self, caller: &Caller) -> Option<&Token> {
        self.users.get(&caller.user)?.tokens.get(caller.token.as_ref()?)
    }

    fn active_user(&self, id: &str) -> Option<&User> {
        self.users.get(id).filter(|user| !user.disabled && !has_expired(user.expire))
    }

    /// Checks `user@realm!name=secret`.
    pub fn verify_token(&self, text: &str) -> Option<Caller> {
        let (id, secret) = text.rsplit_once('=')?;
        let caller = Caller::parse(id);
        self.active_user(&caller.user)?;
        let token = self.token(&caller)?;
        (!has_expired(token.expire) && verify_secret(&token.secret_hash, secret)).then_some(caller)
    }

    pub fn verify_ticket(&self, text: &str) -> Option<&Ticket> {
        let ticket = self.tickets.get(text).filter(|ticket| now() < ticket.issued + TICKET_LIFETIME)?;
        self.active_user(&ticket.user).map(|_| ticket)
    }

    /// Issues a ticket if the password is right. A valid ticket serves as the password, which is how one is renewed.
    pub fn log_in(&mut self, user: &str, password: &str) -> Option<Login> {
        let known = self.active_user(user)?.password_hash.as_ref().is_some_and(|hash| verify_secret(hash, password));
        if !known && self.verify_ticket(password)?.user != user {
            return None;
        }
        Some(self.issue_ticket(user))
    }

    /// Issues a ticket without asking for a password.
    pub fn issue_ticket(&mut self, user: &str) -> Login {
        let issued = now();
        let ticket = format!("PVE:{user}:{issued:08X}::{}", random_hex(48).to_uppercase());
        let csrf = format!("{issued:08X}:{}", random_hex(22).to_uppercase());
        self.tickets.insert(ticket.clone(), Ticket { user: user.into(), csrf: csrf.clone(), issued });
        Login { ticket, csrf }
    }

    pub fn remove_entries(&mut self, is_removed: impl Fn(&AclEntry) -> bool) {
        self.acl.edit_all(|entries| entries.extract_if(.., |entry| is_removed(entry)).count() > 0);
    }

    /// The roles of a user or token at a path. A deeper entry replaces what was inherited, and a user's own
    /// entries beat those of its groups.
    fn roles_at(&self, subject: &str, path: &str) -> Grants {
        let groups = self.users.get(subject).map(|user| &user.groups);
        let ancestors = path.match_indices('/').map(|(at, _)| &path[..at.max(1)]);
        let mut roles = Grants::new();
        for level in ancestors.chain([path]) {
            let grants = |applies: &dyn Fn(&AclEntry) -> bool| -> Grants {
                let entries = self.acl.get(level).into_iter().flatten();
                let entries = entries.filter(|entry| (entry.propagate || level == path) && applies(entry));
                entries.map(|entry| (entry.role.clone(), entry.propagate)).collect()
            };
            let own = grants(&|entry| entry.kind != "group" && entry.subject == subject);
            let shared = grants(&|entry| entry.kind == "group" && groups.is_some_and(|of| of.contains(&entry.subject)));
            roles = [own, shared].into_iter().find(|found| !found.is_empty()).unwrap_or(roles);
        }
        roles
    }
}

impl Cluster {
    pub fn privileges(&self, caller: &Caller, path: &str) -> Grants {
        if let Some(captured) = self.captured().filter(|captured| captured.recording.caller == caller.id()) {
            return self.captured_privileges(captured, path);
        }
        let mut granted = self.privileges_of(&caller.user, path);
        if self.access.token(caller).is_some_and(|token| token.privsep) {
            let own = self.privileges_of(&caller.id(), path);
            granted.retain(|name, propagate| own.get(name).inspect(|also| *propagate &= **also).is_some());
        }
        granted
    }

    /// A guest that joins a pool in a copy gets the privileges on that pool, as it would in the original.
    fn captured_privileges(&self, captured: &Captured, path: &str) -> Grants {
        let vmid = path.strip_prefix("/vms/").and_then(|vmid| vmid.parse().ok());
        if vmid.is_some_and(|vmid| captured.hidden.contains(&vmid)) {
            return Grants::new();
        }
        let mut granted = captured.permissions.at(path);
        for pool in self.pools_holding(path) {
            for privilege in captured.permissions.at(&format!("/pool/{pool}")).into_keys() {
                granted.entry(privilege).or_insert(false);
            }
        }
        granted
    }

    fn privileges_of(&self, subject: &str, path: &str) -> Grants {
        let mut roles = self.access.roles_at(subject, path);
        for pool in self.pools_holding(path) {
            for role in self.access.roles_at(subject, &format!("/pool/{pool}")).into_keys() {
                roles.entry(role).or_insert(false);
            }
        }
        if subject == ROOT {
            roles = Grants::from([("Administrator".into(), true)]);
        }
        let mut granted = Grants::new();
        for (role, propagate) in roles.iter().filter(|_| !roles.contains_key("NoAccess")) {
            for privilege in self.access.role(role).into_iter().flatten() {
                *granted.entry(privilege.clone()).or_default() |= propagate;
            }
        }
        granted
    }

    /// The pools whose privileges extend to the guest or storage at this path.
    fn pools_holding(&self, path: &str) -> Vec<&str> {
        if let Some(storage) = path.strip_prefix("/storage/") {
            return self
                .pools
                .iter()
                .filter(|(_, pool)| pool.storages.contains(storage))
                .map(|(id, _)| &**id)
                .collect();
        }
        let guest = path.strip_prefix("/vms/").and_then(|vmid| self.guests.get(&vmid.parse().ok()?));
        guest.and_then(|guest| guest.pool.as_deref()).into_iter().collect()
    }

    /// Whether the caller has any of the privileges, which are separated by `|`.
    pub fn may(&self, caller: &Caller, path: &str, any_of: &str) -> bool {
        if caller.user == ROOT && self.access.token(caller).is_none_or(|token| !token.privsep) {
            return true;
        }
        let granted = self.privileges(caller, path);
        any_of.split('|').any(|privilege| granted.contains_key(privilege))
    }

    pub fn require(&self, caller: &Caller, path: &str, any_of: &str) -> Result<()> {
        if self.may(caller, path, any_of) { Ok(()) } else { Err(Error::forbidden(format_args!("{path}, {any_of}"))) }
    }
}
