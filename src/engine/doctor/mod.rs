//! Each thing that has to be right before an apply can work, checked in turn.

mod role;

use std::collections::BTreeMap;

pub use role::{ADVISED_PREFIX, Grantee, RoleAdvice};

use super::connection::Connection;
use super::session::Access;
use super::{Event, Result, Workspace, login};
use crate::model::count;
use crate::plan::required_privileges;
use crate::pve::{self, Client, Json, JsonExt, Settings, Trust};
use crate::resource::{Desired, Reader, RequiredPrivileges};
use crate::schema::Attributes;

const MOST_LISTED: usize = 8;

/// How a check went.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Doubtful,
    Failed,
}

/// The result of one check.
pub struct Finding {
    pub verdict: Verdict,
    /// What was checked, in one word.
    pub subject: &'static str,
    /// One or more lines.
    pub text: String,
}

/// What all the checks come to.
pub struct Diagnosis {
    /// That of the worst finding.
    pub verdict: Verdict,
    pub advice: Option<RoleAdvice>,
}

impl Workspace {
    /// Checks the connection, the state and the privileges, and reports each finding as an event.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        let checks = Checks { workspace: self, worst: Verdict::Passed };
        self.with_access(async |access| self.frontend.interruptible(checks.run(access)).await).await
    }
}

struct Checks<'a> {
    workspace: &'a Workspace,
    worst: Verdict,
}

impl Checks<'_> {
    async fn run(mut self, access: &Access<'_>) -> Result<Diagnosis> {
        let Workspace { frontend, spec, stack, survey, name, .. } = self.workspace;
        let block = access.cluster_block().await?;
        let connection = match login::settings(&block, &frontend.environment, spec.connections) {
            Ok(settings) => self.endpoints(&settings, &block).await,
            Err(error) => {
                self.add(Verdict::Failed, "settings", error.to_string());
                None
            }
        };
        if let Some(Connection { client, reader, fingerprint, .. }) = &connection {
            self.add(Verdict::Passed, "credentials", client.user());
            self.add(Verdict::Passed, "version", format!("Proxmox VE {}", reader.cluster().version));
            self.quorum(reader).await;
            self.state(fingerprint).await;
        }
        let reader = connection.as_ref().map(|connection| &connection.reader);
        let instances: Vec<&Desired> =
            survey.instances.iter().map(|(desired, _)| desired).chain(&survey.stand_ins).collect();
        let mut needs = required_privileges(&instances, reader).await;
        for (source, instance) in &survey.lookups {
            source.needs(instance, &mut needs).await;
        }
        stack.guest_sources().for_each(|source| source.needs(&mut needs));
        if instances.is_empty() {
            needs.for_importing();
        }
        let advice = match reader {
            Some(reader) if !self.privileges(reader, &needs, instances.len()).await? => {
                role::for_caller(name, needs.grant(), reader).await
            }
            Some(_) if instances.is_empty() => None,
            _ => role::for_new_token(name, needs.grant(), reader).await,
        };
        Ok(Diagnosis { verdict: self.worst, advice })
    }

    fn add(&mut self, verdict: Verdict, subject: &'static str, text: impl Into<String>) {
        self.worst = self.worst.max(verdict);
        self.workspace.frontend.notice(Event::Finding(&Finding { verdict, subject, text: text.into() }));
    }

    fn add_error(&mut self, verdict: Verdict, error: pve::Error) {
        let subject = match error {
            pve::Error::Untrusted { .. } => "certificate",
            pve::Error::Unauthorized { .. } => "credentials",
            _ => "endpoint",
        };
        self.add(verdict, subject, super::Error::from(error).to_string());
    }

    /// Tries each endpoint by itself, and returns the first that works.
    async fn endpoints(&mut self, settings: &Settings, block: &Attributes) -> Option<Connection> {
        let Workspace { frontend, spec, .. } = self.workspace;
        let attempt = async |endpoint: &url::Url| {
            let settings = Settings { endpoints: vec![endpoint.clone()], ..settings.clone() };
            Connection::open(Client::new(settings, frontend.secrets.clone())?, block, spec.parallelism).await
        };
        let attempts = futures_util::future::join_all(settings.endpoints.iter().map(attempt)).await;
        let any_works = attempts.iter().any(|attempt| attempt.is_ok());
        let mut first: Option<Connection> = None;
        for (endpoint, attempt) in settings.endpoints.iter().zip(attempts) {
            match attempt {
                Ok(connection) if first.as_ref().is_some_and(|first| first.fingerprint != connection.fingerprint) => {
                    self.add(
                        Verdict::Failed,
                        "endpoint",
                        format!("{endpoint} belongs to another cluster than the first"),
                    );
                }
                Ok(connection) => {
                    self.add(Verdict::Passed, "endpoint", format!("{endpoint} answers"));
                    first.get_or_insert(connection);
                }
                Err(error @ pve::Error::Unreachable { .. }) if any_works => self.add_error(Verdict::Doubtful, error),
                Err(error) => self.add_error(Verdict::Failed, error),
            }
        }
        if first.is_some() {
            self.certificate(&settings.trust);
        }
        first
    }

    fn certificate(&mut self, trust: &Trust) {
        let (verdict, text) = match trust {
            Trust::Anything => {
                (Verdict::Doubtful, "is not checked; take `insecure` out, and pxctl prints the line that pins it")
            }
            Trust::Pinned(_) => (Verdict::Passed, "has the pinned fingerprint"),
            Trust::Authority(_) => (Verdict::Passed, "is signed by the authority in the CA file"),
            Trust::Both(..) => (Verdict::Passed, "passes the checks of both the environment and the manifest"),
            Trust::System => (Verdict::Passed, "is signed by an authority that this machine trusts"),
        };
        self.add(verdict, "certificate", text);
    }

    async fn quorum(&mut self, reader: &Reader) {
        let cluster = reader.cluster();
        let offline: Vec<&str> = cluster.nodes.keys().map(String::as_str).filter(|it| cluster.is_offline(it)).collect();
        let nodes = match (cluster.online_nodes().count(), cluster.nodes.len()) {
            (online, 1) => format!("{online} of 1 node online"),
            (online, all) => format!("{online} of {all} nodes online"),
        };
        // A node by itself has no such row, and needs no quorum.
        let is_lost = |row: &Json| row.text("type") == Some("cluster") && !row.flag("quorate");
        let (verdict, text) = match reader.get("/cluster/status").await {
            Ok(status) if status.rows().iter().any(is_lost) => {
                (Verdict::Failed, format!("is lost, with {nodes}; the cluster takes no change"))
            }
            Err(error) if !error.is_forbidden() => (Verdict::Failed, error.to_string()),
            _ if !offline.is_empty() => {
                (Verdict::Doubtful, format!("{nodes}; what is on {} will be deferred", offline.join(", ")))
            }
            Err(_) => (Verdict::Passed, format!("{nodes}; the vote itself shows only with Sys.Audit on /")),
            Ok(_) => (Verdict::Passed, nodes),
        };
        self.add(verdict, "quorum", text);
    }

    async fn state(&mut self, fingerprint: &str) {
        let workspace = self.workspace;
        let snapshot = workspace.read_state().await;
        match snapshot.and_then(|snapshot| workspace.header(&snapshot, fingerprint).map(|_| snapshot.records.len())) {
            Ok(owned) => {
                self.add(Verdict::Passed, "state", format!("{} owns {}", workspace.state, count(owned, "object")))
            }
            Err(error) => self.add(Verdict::Failed, "state", error.to_string()),
        }
    }

    /// Returns whether the caller has every privilege that a role can give.
    async fn privileges(&mut self, reader: &Reader, needs: &RequiredPrivileges<'_>, resources: usize) -> Result<bool> {
        let unmet = needs.unmet(reader).await?;
        for (certain, verdict, verb) in [(true, Verdict::Failed, "lacks"), (false, Verdict::Doubtful, "may need")] {
            let mut by_path: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
            for need in unmet.iter().filter(|need| need.certain == certain) {
                let privileges = by_path.entry(need.path()).or_default();
                if !privileges.contains(&need.privilege()) {
                    privileges.push(need.privilege());
                }
            }
            for (path, privileges) in by_path {
                self.add(verdict, "privileges", format!("{verb} {} on {path}", privileges.join(", ")));
            }
        }
        if !needs.root_only.is_empty() && reader.user() != "root@pam" {
            let listed = needs.root_only[..needs.root_only.len().min(MOST_LISTED)].join("\n");
            self.add(Verdict::Doubtful, "privileges", format!("only root@pam with a password can set\n{listed}"));
        } else if unmet.is_empty() {
            let text = match resources {
                0 => "enough to import guests; no manifest here declares a resource".to_owned(),
                _ => format!("enough for {}", count(resources, "resource")),
            };
            self.add(Verdict::Passed, "privileges", text);
        }
        Ok(unmet.is_empty())
    }
}
