//! The objects without a marker: accounts, the cluster's firewall and a backup job. There is one of each, so that both
//! stacks and the administrator meet at the same names.

mod admin;
mod claims;
mod oracle;

use std::collections::{BTreeMap, BTreeSet};

pub use admin::Meddling;
pub use claims::Claims;

use super::cluster::property;
use crate::support::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Group,
    User,
    Token,
    /// A role for the group.
    Grant,
    Firewall,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Accept(u16),
    DropAll,
}

/// All that the model knows of an object, whether a manifest declares it or the cluster has it.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Comment(String),
    Granted,
    Firewall { enable: bool, rules: Vec<Rule> },
    Job { enabled: bool, keep_daily: u32 },
}

pub type Contents = BTreeMap<Object, Content>;

/// Where the token's secret goes.
pub const SECRET_FILE: &str = "deploy.token";
/// Where only the administrator grants roles.
const THEIR_PATH: &str = "/storage";
/// The port of the rule that only the administrator adds.
const THEIR_PORT: u16 = 9999;

impl Object {
    pub const ALL: [Self; 6] = [Self::Group, Self::User, Self::Token, Self::Grant, Self::Firewall, Self::Job];

    pub fn address(self) -> &'static str {
        match self {
            Self::Group => "group.ops",
            Self::User => "user.ci",
            Self::Token => "api_token.deploy",
            Self::Grant => "acl.audit",
            Self::Firewall => "firewall.cluster",
            Self::Job => "backup_job.nightly",
        }
    }

    pub fn at(address: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|object| object.address() == address)
    }

    /// The path at which it is created, and the one at which it is then changed.
    pub fn paths(self) -> (&'static str, &'static str) {
        match self {
            Self::Group => ("/access/groups", "/access/groups/ops"),
            Self::User => ("/access/users", "/access/users/ci@pve"),
            Self::Token => ("/access/users/root@pam/token/deploy", "/access/users/root@pam/token/deploy"),
            Self::Grant => ("/access/acl", "/access/acl"),
            Self::Firewall => ("/cluster/firewall/rules", "/cluster/firewall/"),
            Self::Job => ("/cluster/backup", "/cluster/backup/nightly"),
        }
    }

    /// The parameter and the name by which a role is granted to it.
    fn subject(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Group => Some(("groups", "ops")),
            Self::User => Some(("users", "ci@pve")),
            Self::Token => Some(("tokens", "root@pam!deploy")),
            _ => None,
        }
    }

    /// Its lines in a manifest.
    pub fn block(self, content: &Content) -> String {
        let rule = |rule: &Rule| match rule {
            Rule::Accept(port) => json!({ "type": "in", "action": "ACCEPT", "proto": "tcp", "dport": port }),
            Rule::DropAll => json!({ "type": "in", "action": "DROP" }),
        };
        let body = match (self, content) {
            (Self::User, Content::Comment(text)) => json!({ "name": "ci@pve", "comment": text }),
            (Self::Token, Content::Comment(text)) => {
                json!({ "user": "root@pam", "secret_file": SECRET_FILE, "comment": text })
            }
            (_, Content::Comment(text)) => json!({ "comment": text }),
            (_, Content::Granted) => json!({ "path": "/vms", "roles": ["PVEAuditor"], "groups": ["ops"] }),
            (_, Content::Firewall { enable, rules }) => {
                json!({ "enable": enable, "rules": rules.iter().map(rule).collect::<Value>() })
            }
            (_, Content::Job { enabled, keep_daily }) => json!({
                "schedule": "daily", "storage": "shared", "all": true, "enabled": enabled,
                "prune_backups": { "keep_daily": keep_daily },
            }),
        };
        let (kind, label) = self.address().split_once('.').unwrap();
        format!("{kind}:\n  {label}: {body}\n")
    }
}

/// What the cluster has of them.
#[derive(Clone, Default, PartialEq)]
pub struct Objects {
    pub contents: Contents,
    /// Those to whom the administrator has granted a role.
    pub grantees: BTreeSet<Object>,
    /// Only a manifest that no command is told to apply has one.
    pub has_pool: bool,
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Objects {
    pub fn of(dump: &Value) -> Self {
        let (access, firewall, job) = (&dump["access"], &dump["firewalls"]["cluster"], &dump["backup_jobs"]["nightly"]);
        let comment = |text: &Value| text.as_str().map(|text| Content::Comment(text.to_owned()));
        let rule =
            |rule: &Value| rule["dport"].as_str().map_or(Rule::DropAll, |port| Rule::Accept(port.parse().unwrap()));
        let has_firewall = rows(&firewall["rules"]).count() > 0 || !firewall["options"]["enable"].is_null();
        let contents = Object::ALL.into_iter().filter_map(|object| {
            let content = match object {
                Object::Group => comment(&access["groups"]["ops"])?,
                Object::User => comment(&access["users"]["ci@pve"]["details"]["comment"])?,
                Object::Token => comment(&access["users"]["root@pam"]["tokens"]["deploy"]["comment"])?,
                Object::Grant => rows(&access["acl"]["/vms"]).next().map(|_| Content::Granted)?,
                Object::Firewall if !has_firewall => return None,
                Object::Firewall => Content::Firewall {
                    enable: firewall["options"]["enable"] == "1",
                    rules: rows(&firewall["rules"]).filter(|rule| rule["enable"] == "1").map(rule).collect(),
                },
                Object::Job => Content::Job {
                    keep_daily: property(job["prune-backups"].as_str()?, "keep-daily")?.parse().unwrap(),
                    enabled: job["enabled"] != "0",
                },
            };
            Some((object, content))
        });
        let is_grantee = |object: &Object| {
            let name = object.subject().map(|(_, name)| name);
            rows(&access["acl"][THEIR_PATH]).any(|entry| entry["subject"].as_str() == name)
        };
        Self {
            contents: contents.collect(),
            grantees: Object::ALL.into_iter().filter(is_grantee).collect(),
            has_pool: dump["pools"] != json!({}),
        }
    }
}
