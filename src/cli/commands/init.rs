//! `pxctl init`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cli::args::{InitArgs, StackArgs, Syntax};
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Failure, Outcome, Result};
use crate::cli::saved_run::SavedRun;
use crate::cli::stack_flags::{StackFlags, USUAL_MANIFESTS};
use crate::engine::init::{self, ClusterAddress, FirstManifest, Handshake, Site};
use crate::engine::{Error, Frontend};
use crate::eval::{Stack, Variables};
use crate::manifest::Format;
use crate::pve::{Credentials, parse_fingerprint};
use crate::render::{CommandLine, Preamble, explanation, safe, shell_word};

const MAKE_TOKEN: &str = "To make an API token that can manage guests, run this on a node:

  pveum user add pxctl@pve
  pveum acl modify / --users pxctl@pve --roles PVEVMAdmin,PVEDatastoreUser,PVESDNUser,PVEAuditor
  pveum user token add pxctl@pve pxctl --privsep 0

The last command prints a value. The token is pxctl@pve!pxctl=VALUE.
";

pub async fn run(console: &Console, args: InitArgs) -> Outcome {
    let (path, format) = destination(&args)?;
    let stack = args.stack.clone().unwrap_or_else(|| init::stack_name_for(&path));
    if !Stack::is_valid_name(&stack) {
        return Err(Failure::new(format!("`{stack}` cannot name a stack: {}", Stack::NAME_RULE)));
    }
    console.catch_signals();
    let mut frontend = console.frontend();
    let address = if args.sandbox { None } else { Some(cluster_address(console, &frontend, &args).await?) };
    let mut token_id = None;
    if let Some(address) = address.as_ref().filter(|_| !init::has_credentials(&frontend)) {
        let token = ask_for_token(console, address).await?;
        token_id = Credentials::token(&token).map(|credentials| credentials.user().to_owned());
        Arc::make_mut(&mut frontend.environment).insert("PXCTL_TOKEN".to_owned(), token);
    }

    let stack_args = StackArgs { files: vec![path.clone()], sandbox: args.sandbox, ..StackArgs::default() };
    let flags = StackFlags::given(&stack_args)?;
    let spec = flags.spec(console, &stack_args, Variables::Required)?;
    let preamble = Preamble { format, stack: &stack, address: address.as_ref() };
    let manifest = init::draft(&frontend, &spec, &|found| preamble.manifest(found)).await.map_err(why_not)?;
    init::write_new(&path, &manifest.text)?;
    console.print(&summary(&path, &manifest));
    console.print(&next_steps(&flags, token_id.as_deref()));
    Ok(Exit::Done)
}

/// The file to write, which does not exist.
fn destination(args: &InitArgs) -> Result<(PathBuf, Format)> {
    let asked = args.format.map(|syntax| match syntax {
        Syntax::Yaml => Format::Yaml,
        Syntax::Hcl => Format::Hcl,
    });
    let Some(path) = &args.file else {
        // Beside the other one, a bare command would not be clear about its stack.
        USUAL_MANIFESTS.iter().try_for_each(|name| init::require_vacant(Path::new(name)))?;
        let [yaml, hcl] = USUAL_MANIFESTS;
        let format = asked.unwrap_or(Format::Yaml);
        return Ok((if format == Format::Yaml { yaml } else { hcl }.into(), format));
    };
    init::require_vacant(path)?;
    match Format::of(path) {
        Some(format) if asked.is_none_or(|asked| asked == format) => Ok((path.clone(), format)),
        _ => Err(Failure::new(format!("the name of {} does not fit the manifest's format", path.display()))
            .hint("name it *.yaml or *.yml for YAML, and *.hcl for HCL")),
    }
}

/// The endpoint, once its certificate is trusted.
async fn cluster_address(console: &Console, frontend: &Frontend, args: &InitArgs) -> Result<ClusterAddress> {
    if args.fingerprint.as_deref().is_some_and(|text| parse_fingerprint(text).is_none()) {
        return Err(Failure::new("--fingerprint takes a SHA-256 fingerprint: 32 pairs of hexadecimal digits"));
    }
    let endpoint = match args.endpoint.clone().or_else(|| init::endpoint_in_environment(frontend)) {
        Some(endpoint) => endpoint,
        None if console.is_interactive() => console.ask("Address of a node, such as pve1.example.net:").await?,
        None => String::new(),
    };
    if endpoint.is_empty() {
        return Err(Failure::new("no cluster is named").hint("pass --endpoint with a node's address, or try --sandbox"));
    }
    let (address, fingerprint) = match init::shake_hands(frontend, &endpoint, args.fingerprint.as_deref()).await? {
        Handshake::Trusted(address) => return Ok(address),
        Handshake::Unconfirmed { address, fingerprint } => (address, fingerprint),
    };
    say(&format!(
        "\nNo authority that this machine trusts vouches for {}.\nThe SHA-256 fingerprint of its certificate is\n\n  \
         {fingerprint}\n\nCompare that with the node's System > Certificates in the web UI, or with what\n\
         `pvenode cert info` prints there: pveproxy-ssl.pem if it has one, and otherwise pve-ssl.pem.",
        safe(&address.endpoint)
    ));
    let unconfirmed = Failure::refusal("the certificate is not confirmed, so no credentials were sent");
    if !console.is_interactive() {
        return Err(unconfirmed.hint(format!("if it is the same, pass --fingerprint {fingerprint}")));
    }
    if console.confirm("Is it the same?").await? { Ok(address) } else { Err(unconfirmed) }
}

async fn ask_for_token(console: &Console, address: &ClusterAddress) -> Result<String> {
    say(&format!("\nPXCTL_TOKEN is not set. {MAKE_TOKEN}"));
    while let Some(token) = console.ask_for_secret("Token (it is neither shown nor saved):").await? {
        if token.is_empty() {
            break;
        }
        if Credentials::token(&token).is_some() {
            return Ok(token);
        }
        say("A token has the form user@realm!name=VALUE, with all four parts. An empty line gives up.");
    }
    let pin: String = address.fingerprints.iter().take(1).map(|it| format!(" --fingerprint {it}")).collect();
    Err(Failure::new("there are no credentials").hint(format!(
        "run `export PXCTL_TOKEN='pxctl@pve!pxctl=VALUE'`, and then again with --endpoint {}{pin}",
        shell_word(&address.endpoint)
    )))
}

/// A cluster that answers and yet takes no guest most likely hides it from the token.
fn why_not(error: Error) -> Failure {
    match error {
        Error::Blocked(changes) => {
            let reasons = changes.iter().flat_map(|change| explanation(change, &CommandLine));
            reasons.fold(Failure::refusal("a first guest cannot be planned, so nothing was written"), Failure::hint)
        }
        Error::Invalid(_) | Error::Failed(_) => Failure::from(error).hint(MAKE_TOKEN),
        error => error.into(),
    }
}

fn summary(path: &Path, FirstManifest { version, site, .. }: &FirstManifest) -> String {
    let Site { node, storage, bridge } = site;
    let network = bridge.as_ref().map_or("no network".to_owned(), |bridge| format!("a NIC on {bridge}"));
    let path = path.display();
    let wrote =
        format!("Wrote {path} for Proxmox VE {version}: a VM on {node}, with a disk on {storage} and {network}.");
    format!("\n{}\n", safe(wrote))
}

fn next_steps(flags: &StackFlags, token_id: Option<&str>) -> String {
    let is_usual =
        USUAL_MANIFESTS.iter().any(|name| flags.paths == [PathBuf::from(name)]) && SavedRun::last().is_none();
    let flags = match (is_usual, flags.sandbox) {
        (true, true) => " --sandbox".to_owned(),
        (true, false) => String::new(),
        (false, _) => format!(" {flags}"),
    };
    let export = token_id.map(|id| format!("  export PXCTL_TOKEN={}\n", shell_word(format!("{id}=VALUE"))));
    format!(
        "The cluster is unchanged. Next:\n\n{}  pxctl plan{flags}\n  pxctl apply{flags}\n",
        export.unwrap_or_default()
    )
}
