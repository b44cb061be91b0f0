//! `doctor`: each thing that has to be right before an apply can work, checked in turn.

mod role;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::args::Target;
use super::console::Console;
use super::failure::{Exit, Failure, Outcome, Result};
use super::session::{Line, with_line};
use super::workspace::Workspace;
use crate::ephemeral::settings;
use crate::pve::{Client, Cluster, Error, JsonExt, Settings, Trust};
use crate::render::{Tone, count, safe};
use crate::resource::{Desired, Reader, RequiredPrivileges};

/// How the names of the roles and users that it advises begin.
pub const ADVISED: &str = "pxctl-";
const MOST_LISTED: usize = 8;

struct Chart<'a> {
    console: &'a Console,
    failed: bool,
}

impl Chart<'_> {
    fn add(&mut self, tone: Tone, subject: &str, text: &str) {
        let word = tone.paint(["ok  ", "warn", "FAIL"][tone as usize]);
        let lines: Vec<String> = self.console.secrets.scrub(text).lines().map(safe).collect();
        self.console.print(&format!("{word}  {subject:11}  {}\n", lines.join(&format!("\n{:19}", ""))));
        self.failed |= tone == Tone::Bad;
    }

    fn refusal(&mut self, tone: Tone, error: &Error) {
        let subject = match error {
            Error::Untrusted { .. } => "certificate",
            Error::Unauthorized { .. } => "credentials",
            _ => "endpoint",
        };
        self.add(tone, subject, &[error.to_string()].into_iter().chain(error.hint()).collect::<Vec<_>>().join("\n"));
    }

    /// Tries each endpoint by itself, and gives the first that works.
    async fn connect(&mut self, settings: Settings) -> Option<(Client, Cluster, String)> {
        let attempt = async |endpoint: &url::Url| {
            let settings = Settings { endpoints: vec![endpoint.clone()], ..settings.clone() };
            let client = Client::new(settings, self.console.secrets.clone())?;
            let cluster = client.cluster().await?;
            client.identity(&cluster).await.map(|identity| (client, cluster, identity))
        };
        let attempts = futures_util::future::join_all(settings.endpoints.iter().map(attempt)).await;
        let (any_works, mut first) = (attempts.iter().any(|attempt| attempt.is_ok()), None::<(_, _, String)>);
        for (endpoint, attempt) in settings.endpoints.iter().zip(attempts) {
            match attempt {
                Ok((.., identity)) if first.as_ref().is_some_and(|(.., first)| *first != identity) => {
                    self.add(Tone::Bad, "endpoint", &format!("{endpoint} belongs to another cluster than the first"));
                }
                Ok(found) => {
                    self.add(Tone::Good, "endpoint", &format!("{endpoint} answers"));
                    first.get_or_insert(found);
                }
                Err(error @ Error::Unreachable { .. }) if any_works => self.refusal(Tone::Doubtful, &error),
                Err(error) => self.refusal(Tone::Bad, &error),
            }
        }
        let (tone, text) = match settings.trust {
            Trust::Anything => {
                (Tone::Doubtful, "is not checked; take `insecure` out, and pxctl prints the line that pins it")
            }
            Trust::Pinned(_) => (Tone::Good, "has the pinned fingerprint"),
            Trust::Authority(_) => (Tone::Good, "is signed by the authority in the CA file"),
            Trust::Both(..) => (Tone::Good, "passes the checks of both the environment and the manifest"),
            Trust::System => (Tone::Good, "is signed by an authority that this machine trusts"),
        };
        first.inspect(|_| self.add(tone, "certificate", text))
    }

    async fn quorum(&mut self, reader: &Reader) {
        let cluster = reader.cluster();
        let offline: Vec<&str> = cluster.nodes.keys().map(String::as_str).filter(|it| cluster.is_offline(it)).collect();
        let nodes = format!("{} of {} online", cluster.online_nodes().count(), count(cluster.nodes.len(), "node"));
        // A node by itself has no such row, and needs no quorum.
        let is_lost = |row: &crate::pve::Json| row.text("type") == Some("cluster") && !row.flag("quorate");
        match reader.get("/cluster/status").await {
            Ok(status) if status.rows().iter().any(is_lost) => {
                self.add(Tone::Bad, "quorum", &format!("is lost, with {nodes}; the cluster takes no change"));
            }
            Err(error) if !error.is_forbidden() => self.add(Tone::Bad, "quorum", &error.to_string()),
            _ if !offline.is_empty() => {
                self.add(
                    Tone::Doubtful,
                    "quorum",
                    &format!("{nodes}; what is on {} will be deferred", offline.join(", ")),
                );
            }
            Err(_) => {
                self.add(Tone::Good, "quorum", &format!("{nodes}; the vote itself shows only with Sys.Audit on /"))
            }
            Ok(_) => self.add(Tone::Good, "quorum", &nodes),
        }
    }

    /// Says whether the caller lacks any.
    async fn privileges(&mut self, reader: &Reader, needs: &RequiredPrivileges<'_>, resources: usize) -> Result<bool> {
        let mut lacking: BTreeMap<(bool, &str), Vec<&str>> = BTreeMap::new();
        for need in needs.unmet(reader).await? {
            let privileges = lacking.entry((!need.certain, need.path())).or_default();
            privileges.extend((!privileges.contains(&need.privilege())).then(|| need.privilege()));
        }
        for ((doubtful, path), privileges) in &lacking {
            let (tone, verb) = if *doubtful { (Tone::Doubtful, "may need") } else { (Tone::Bad, "lacks") };
            self.add(tone, "privileges", &format!("{verb} {} on {path}", privileges.join(", ")));
        }
        let barred = !needs.root_only.is_empty() && reader.user() != "root@pam";
        if barred {
            let listed = needs.root_only[..needs.root_only.len().min(MOST_LISTED)].join("\n");
            self.add(Tone::Doubtful, "privileges", &format!("only root@pam with a password can set\n{listed}"));
        }
        if lacking.is_empty() && !barred {
            let text = match resources {
                0 => "enough to import guests; no manifest here states a resource".to_owned(),
                _ => format!("enough for {}", count(resources, "resource")),
            };
            self.add(Tone::Good, "privileges", &text);
        }
        Ok(!lacking.is_empty())
    }

    async fn reader(&mut self, line: &Line<'_>, workspace: &Workspace) -> Result<Option<Reader>> {
        let connection = match settings(&line.block().await?, &self.console.environment, workspace.parallelism) {
            Ok(settings) => self.connect(settings).await,
            Err(error) => {
                self.add(Tone::Bad, "settings", &error.to_string());
                None
            }
        };
        let Some((client, cluster, identity)) = connection else { return Ok(None) };
        self.add(Tone::Good, "credentials", client.user());
        self.add(Tone::Good, "version", &format!("Proxmox VE {}", cluster.version));
        let reader = Reader::new(Arc::new(client), Arc::new(cluster), None);
        self.quorum(&reader).await;
        let owned = workspace.read(self.console).await.and_then(|snapshot| {
            workspace.header(&snapshot, &identity).map(|_| count(snapshot.records.len(), "object"))
        });
        match owned {
            Ok(objects) => self.add(Tone::Good, "state", &format!("{} owns {objects}", workspace.state)),
            Err(failure) => self.add(Tone::Bad, "state", &failure.to_string()),
        }
        Ok(Some(reader))
    }
}

async fn examine(console: &Console, workspace: &Workspace, line: &Line<'_>) -> Outcome {
    let (mut chart, survey) = (Chart { console, failed: false }, &workspace.survey);
    let reader = chart.reader(line, workspace).await?;
    let instances: Vec<&Desired> =
        survey.instances.iter().map(|(desired, _)| desired).chain(&survey.stand_ins).collect();
    let mut needs = crate::plan::required_privileges(&instances, reader.as_ref()).await;
    workspace.stack.data_sources().for_each(|source| source.needs(&mut needs));
    if instances.is_empty() {
        needs.for_importing();
    }
    let wanting = match &reader {
        Some(reader) => chart.privileges(reader, &needs, instances.len()).await?,
        None => false,
    };
    if wanting || reader.is_none() || !instances.is_empty() {
        console.print(&role::commands(&workspace.name, &needs.grant(), reader.as_ref(), wanting).await);
    }
    if chart.failed { Err(Failure::new("not everything is in order")) } else { Ok(Exit::Done) }
}

pub async fn doctor(console: &Console, target: Target) -> Outcome {
    let workspace = Workspace::load_if_any(console, &target)?;
    with_line(console, &workspace, async |line| console.interruptible(examine(console, &workspace, line)).await?).await
}
