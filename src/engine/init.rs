//! Making a first manifest from what a cluster has. It only reads the cluster.

use std::io::Write;
use std::path::Path;

use super::{Error, Frontend, PlanRequest, Result, StackSpec, Workspace, login};
use crate::eval::Stack;
use crate::manifest::Buffers;
use crate::plan::Action;
use crate::pve::{self, NodeOffer, Trust, Version, format_fingerprint};

/// How many sites are planned before giving up.
const MOST_ATTEMPTS: usize = 12;
/// For a folder whose name cannot be a stack's.
const FALLBACK_NAME: &str = "homelab";

/// What a `cluster` block needs to say.
#[derive(Clone)]
pub struct ClusterAddress {
    pub endpoint: String,
    /// Empty if an authority vouches for the certificate.
    pub fingerprints: Vec<String>,
}

/// What became of a handshake.
pub enum Handshake {
    Trusted(ClusterAddress),
    /// The address holds once the user has compared this fingerprint with the node's.
    Unconfirmed {
        address: ClusterAddress,
        fingerprint: String,
    },
}

/// Where the first guest goes.
#[derive(Clone)]
pub struct Site {
    pub node: String,
    pub storage: String,
    pub bridge: Option<String>,
}

/// A manifest whose plan is known to only create.
pub struct FirstManifest {
    pub text: String,
    pub version: Version,
    pub site: Site,
}

/// Words a manifest. Without a site it only says how to reach the cluster.
pub type Wording<'a> = &'a dyn Fn(Option<(&Site, &[NodeOffer])>) -> String;

pub fn endpoint_in_environment(frontend: &Frontend) -> Option<String> {
    login::first_endpoint(&frontend.environment).map(str::to_owned)
}

pub fn has_credentials(frontend: &Frontend) -> bool {
    login::has_credentials(&frontend.environment)
}

/// The name of the folder that `path` is in, made fit to name a stack.
pub fn stack_name_for(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_default();
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let name = folder.replace(|c: char| !c.is_alphanumeric() && !"_.-".contains(c), "-");
    let name = name.trim_matches(|c: char| !c.is_alphanumeric());
    if Stack::is_valid_name(name) { name } else { FALLBACK_NAME }.to_owned()
}

/// Looks at the certificate of `endpoint`, and sends no credentials. `fingerprint` is one that the user has given.
pub async fn shake_hands(frontend: &Frontend, endpoint: &str, fingerprint: Option<&str>) -> Result<Handshake> {
    let (url, trust) = login::first_contact(endpoint, fingerprint, &frontend.environment)?;
    let fingerprints = match &trust {
        Trust::Pinned(pins) => pins.iter().copied().map(format_fingerprint).collect(),
        _ => Vec::from_iter(fingerprint.and_then(pve::parse_fingerprint).map(format_fingerprint)),
    };
    let is_unspecified = matches!(trust, Trust::System);
    let mut address = ClusterAddress { endpoint: url.as_str().trim_end_matches('/').to_owned(), fingerprints };
    match frontend.interruptible(pve::check_certificate(&url, trust)).await {
        Ok(()) => Ok(Handshake::Trusted(address)),
        Err(Error::Cluster(pve::Error::Untrusted { fingerprint, .. })) if is_unspecified => {
            address.fingerprints.push(fingerprint.clone());
            Ok(Handshake::Unconfirmed { address, fingerprint })
        }
        Err(Error::Cluster(ref error @ pve::Error::Untrusted { ref fingerprint, .. })) => {
            Err(Error::failed(error.to_string()).hint(format!("its SHA-256 fingerprint is {fingerprint}")))
        }
        Err(Error::Cluster(error @ pve::Error::Unreachable { .. })) => Err(Error::failed(error.to_string())
            .hint("give the address of the web UI, such as https://pve1.example.net:8006")
            .hint("to try pxctl without a cluster, pass --sandbox")),
        Err(error) => Err(error),
    }
}

/// Every site, the likeliest first. One without a bridge is the last resort.
fn sites(offers: &[NodeOffer]) -> Vec<Site> {
    let mut ranked = Vec::new();
    for NodeOffer { node, storages, bridges } in offers {
        for (storage_rank, storage) in storages.iter().enumerate() {
            for (bridge_rank, bridge) in bridges.iter().map(Some).chain([None]).enumerate() {
                let site = Site { node: node.clone(), storage: storage.clone(), bridge: bridge.cloned() };
                ranked.push(((bridge.is_none(), storage_rank + bridge_rank), site));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, site)| site).collect()
}

/// Finds a site at which the manifest plans. The one path of `spec` is where it is to be written.
pub async fn draft(frontend: &Frontend, spec: &StackSpec, wording: Wording<'_>) -> Result<FirstManifest> {
    let open = |text: &str| {
        let mut spec = spec.clone();
        spec.manifests.buffers = Buffers::from_iter(spec.manifests.paths.iter().map(|it| (it.clone(), text.into())));
        Workspace::open(frontend, spec)
    };
    let workspace = open(&wording(None))?;
    if !workspace.read_state().await?.records.is_empty() {
        let Workspace { name, state, .. } = &workspace;
        return Err(Error::refused(format!("there is a stack {name} already, with objects in the state {state}"))
            .hint("give the new one another name with --stack"));
    }
    let offers = workspace.with_session(async |session| {
        let cluster = session.connection.reader.cluster();
        frontend.interruptible(session.connection.client.offers(&cluster)).await
    });
    let offers = offers.await?;
    let mut first_obstacle = None;
    for site in sites(&offers).into_iter().take(MOST_ATTEMPTS) {
        let text = wording(Some((&site, &offers)));
        match open(&text)?.plan_creation().await {
            Ok(version) => return Ok(FirstManifest { text, version, site }),
            Err(error @ (Error::Invalid(_) | Error::Blocked(_))) => _ = first_obstacle.get_or_insert(error),
            Err(error) => return Err(error),
        }
    }
    Err(first_obstacle.unwrap_or_else(|| Error::failed("no node shows these credentials a storage for disks")))
}

impl Workspace {
    /// Succeeds if the plan only creates, and needs no consent.
    async fn plan_creation(&self) -> Result<Version> {
        let proposal = match self.plan(&PlanRequest::default()).await {
            Ok(outcome) => outcome.proposal,
            // Their places are in a file that does not exist.
            Err(Error::Invalid(faults)) => {
                let unplaced = |fault| crate::model::Diagnostic { span: None, related: Vec::new(), ..fault };
                return Err(Error::Invalid(faults.into_iter().map(unplaced).collect()));
            }
            Err(error) => return Err(error),
        };
        let others = proposal.plan.shown().filter(|it| it.action != Action::Create || it.missing().next().is_some());
        let others: Vec<_> = others.cloned().collect();
        if others.is_empty() { Ok(proposal.version) } else { Err(Error::Blocked(others)) }
    }
}

/// Fails if anything is at `path`.
pub fn require_vacant(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(Error::failed(format!("{} exists already", path.display()))
        .hint("start in an empty folder, or name a new file with -f"))
}

/// Writes a file that does not exist yet.
pub fn write_new(path: &Path, text: &str) -> Result<()> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        std::fs::File::create_new(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| Error::io("write", path, error))
}
