//! ACME accounts. Anyone may list their names, and all else is root's.

use serde_json::json;

use crate::sandbox::api::call::{Answer, Call, data, list, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::{Entry, Store};
use crate::sandbox::text::{join, map_of, split_list, value_of};

pub const STORE: Store = Store::Named("acme_accounts");
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

pub fn routes() -> Vec<Route> {
    let directory = "directory:re(https?://.*)";
    vec![
        get("/cluster/acme/account", index),
        post("/cluster/acme/account", register)
            .takes("name:id !contact:list(email) tos_url eab-kid>eab-hmac-key eab-hmac-key>eab-kid")
            .takes(directory),
        get("/cluster/acme/account/{name}", read),
        put("/cluster/acme/account/{name}", update).takes("contact:list(email)"),
        delete("/cluster/acme/account/{name}", deactivate),
        get("/cluster/acme/meta", meta).takes(directory),
    ]
}

/// What an authority asks of a new account, going by its name.
struct Demands {
    terms: Option<&'static str>,
    binding: bool,
}

impl Demands {
    fn of(call: &Call) -> Self {
        let directory = call.get("directory").unwrap_or(LETS_ENCRYPT);
        let terms = directory.contains(".letsencrypt.org/").then_some("https://letsencrypt.org/repository/");
        Self { terms, binding: directory.contains(".zerossl.com/") }
    }
}

fn require_root(call: &Call) -> Result<()> {
    if call.caller.is_root() { Ok(()) } else { Err(Error::forbidden("user != root@pam")) }
}

fn find(cluster: &Cluster, call: &Call) -> Result<Entry> {
    require_root(call)?;
    let name = call.text("name");
    let missing = || Error::parameter("name", format!("ACME account config file '{name}' does not exist."));
    STORE.get(cluster, name).ok_or_else(missing)
}

/// A task without an ID, on the node that took the request.
fn task(
    cluster: &Cluster,
    call: &Call,
    kind: &str,
    work: impl FnOnce(&mut Cluster, &Call) -> Result<()> + Send + 'static,
) -> Result<Answer> {
    let own = call.clone();
    let job = Job::new(move |cluster| work(cluster, &own).map(|()| JobOutcome::default()));
    Ok(Answer::Task(job.task(call.contacted_node(cluster), kind, "")))
}

fn index(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    list(STORE.entries(cluster).into_iter().map(|(name, _)| json!({ "name": name })))
}

fn meta(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.require(&call.caller, "/nodes", "Sys.Audit")?;
    let Demands { terms, binding } = Demands::of(call);
    data(sparse(json!({ "termsOfService": terms, "externalAccountRequired": binding })))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let Entry { options, .. } = find(cluster, call)?;
    let contact: Vec<String> = split_list(value_of(&options, "contact")).map(|it| format!("mailto:{it}")).collect();
    let directory = value_of(&options, "directory");
    let location = format!("{}/acct/{}", directory.rsplit_once('/').map_or("", |(base, _)| base), call.text("name"));
    data(sparse(json!({
        "account": { "contact": contact, "status": "valid" },
        "directory": directory, "location": location, "tos": options.get("tos"),
    })))
}

fn register(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_root(call)?;
    let name = call.get("name").unwrap_or("default").to_owned();
    let taken = format!("ACME account config file '{name}' already exists.");
    if STORE.get(cluster, &name).is_some() {
        return Err(Error::parameter("name", taken));
    }
    task(cluster, call, "acmeregister", move |cluster, call| {
        refuse_if!(STORE.get(cluster, &name).is_some(), "{taken}");
        let Demands { terms, binding } = Demands::of(call);
        refuse_if!(terms.is_some() && call.get("tos_url").is_none(), "Registration failed: agreementRequired");
        refuse_if!(binding && call.get("eab-kid").is_none(), "Registration failed: externalAccountRequired");
        let (contact, directory) = (join(call.list("contact"), ","), call.get("directory").unwrap_or(LETS_ENCRYPT));
        let options = map_of([("contact", &contact), ("directory", directory), ("tos", call.text("tos_url"))]);
        STORE.insert(cluster, &name, options.into());
        Ok(())
    })
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call)?;
    let contact = join(call.list("contact"), ",");
    task(cluster, call, if contact.is_empty() { "acmerefresh" } else { "acmeupdate" }, move |cluster, call| {
        let name = call.text("name");
        let mut entry =
            STORE.get(cluster, name).ok_or_else(|| failure!("ACME account config file '{name}' does not exist."))?;
        if !contact.is_empty() {
            entry.options.insert("contact".into(), contact);
        }
        STORE.insert(cluster, name, entry);
        Ok(())
    })
}

fn deactivate(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call)?;
    task(cluster, call, "acmedeactivate", |cluster, call| {
        STORE.remove(cluster, call.text("name"));
        Ok(())
    })
}
