//! Realms and their sync jobs. No server is contacted, and no job runs.

use serde_json::{Value, json};

use crate::sandbox::api::call::{Call, sparse};
use crate::sandbox::api::sections::{BuiltIn, Edit, Endpoint, Section, Shape, Variant, View};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{property, value_of, written_unencoded};

const WRITE: Endpoint = Endpoint::needs("/access/realm", "Realm.Allocate");
const COMMON: &str = "comment default";
const DIRECTORY: &str = "base_dn bind_dn capath case-sensitive cert certkey filter group_classes group_dn group_filter
                         group_name_attr mode password port secure server2 sslversion sync-defaults-options
                         sync_attributes tfa user_attr user_classes verify";
const OPENID: &str = "acr-values audiences autocreate client-key groups-autocreate groups-claim groups-overwrite prompt
                      query-userinfo scopes username-claim";

pub static REALMS: Section = Section {
    options: r##"acr-values:re([^\x00-\x20\x7F<>#"]*) audiences@9:re([^\x00-\x20\x7F<>#"]*) autocreate:bool
                base_dn:text(..256) bind_dn:text(..256) capath case-sensitive:bool cert certkey client-id:text(..256)
                client-key:text(..256) comment:text(..4096) default:bool domain:re(\S+) filter:text(..2048)
                group_classes group_dn:text(..256) group_filter:text(..2048) group_name_attr:re([a-zA-Z0-9]+)
                groups-autocreate:bool groups-claim:re([\w.-]+) groups-overwrite:bool issuer-url:text(..256)
                mode:ldap|ldaps|ldap+starttls password port:int(1..65535) prompt:re(\S+) query-userinfo:bool scopes
                secure:bool server1:address server2:address sslversion:tlsv1|tlsv1_1|tlsv1_2|tlsv1_3
                sync-defaults-options:{realm-sync} sync_attributes:re(\w+=[^,]+(,\s*\w+=[^,]+)*) tfa:{realm-tfa}
                user_attr:re(\S{2,}) user_classes verify:bool"##,
    create_only: "!type:ad|ldap|openid|pam|pve username-claim",
    variants: &[
        Variant { name: "ad", required: "server1 domain", optional: &[COMMON, DIRECTORY], fixed: "" },
        Variant { name: "ldap", required: "server1 base_dn user_attr", optional: &[COMMON, DIRECTORY], fixed: "" },
        Variant { name: "openid", required: "issuer-url client-id", optional: &[COMMON, OPENID], fixed: "" },
        Variant { name: "pam", required: "", optional: &[COMMON, "tfa"], fixed: "" },
        Variant { name: "pve", required: "", optional: &[COMMON, "tfa"], fixed: "" },
    ],
    write_only: &["password"],
    built_in: &[
        BuiltIn { id: "pam", options: &[("type", "pam"), ("comment", "Linux PAM standard authentication")] },
        BuiltIn { id: "pve", options: &[("type", "pve"), ("comment", "Proxmox VE authentication server")] },
    ],
    list: Endpoint::OPEN.replies(summary),
    read: Endpoint::needs("/access/realm", "Realm.Allocate|Sys.Audit")
        .refuses(|id| failure!("domain '{id}' does not exist"))
        .replies(|view| {
            let mut row = view.options();
            row["digest"] = view.digest.into();
            row
        }),
    create: WRITE
        .takes(r"!realm:re([A-Za-z][\w.-]{1,31})")
        .fails_as("add auth server")
        .refuses(|id| failure!("domain '{id}' already exists")),
    update: WRITE.takes("+edit").fails_as("update auth server").refuses(|id| failure!("domain '{id}' does not exist")),
    // Nothing checks whether it has users or sync jobs.
    delete: WRITE.fails_as("delete auth server").refuses(|id| failure!("authentication domain '{id}' does not exist")),
    save: save_realm,
    ..Section::new("/access/domains", Shape::Collection { id: "realm" }, Store::Named("realms"))
};

/// What anyone may know of a realm.
fn summary(view: &View) -> Value {
    sparse(json!({
        "realm": view.id, "type": view.option("type"), "comment": view.option("comment"),
        "default": (view.option("default") == "1").then_some(1), "tfa": property(view.option("tfa"), "type"),
    }))
}

/// The type of the realm of this name, if there is one.
pub fn type_of(cluster: &Cluster, realm: &str) -> Option<String> {
    REALMS.store.get(cluster, realm)?.options.remove("type")
}

fn save_realm(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    let realm_type = edit.option("type");
    refuse_if!(edit.is_new && matches!(realm_type, "pam" | "pve"), "unable to create builtin type '{realm_type}'");
    edit.merge()?;
    for (_, value) in edit.entry.options.iter_mut().filter(|(key, _)| *key != "comment") {
        *value = written_unencoded(value);
    }
    if edit.call.flag("default") {
        for (id, mut other) in REALMS.store.entries(cluster) {
            other.options.remove("default");
            REALMS.store.insert(cluster, &id, other);
        }
    }
    edit.store(cluster);
    Ok(())
}

const READ_JOBS: Endpoint = Endpoint::needs("/", "Sys.Audit");
const WRITE_JOB: Endpoint = Endpoint::needs("/access/groups", "User.Modify").checks(require_realm);

pub static SYNC_JOBS: Section = Section {
    options: "+realm-sync comment:text(..512) enabled:bool !schedule:calendar",
    create_only: "realm",
    list: READ_JOBS.replies(|view| {
        let mut row = job(view);
        row["id"] = view.id.into();
        row
    }),
    read: READ_JOBS.refuses(no_such_job).replies(job),
    create: WRITE_JOB.at("/{id}").takes("id:id").refuses(|id| failure!("Job '{id}' already exists")),
    update: WRITE_JOB.takes("delete:list(id)").refuses(|_| failure!("no such realm-sync job")),
    delete: Endpoint::needs("/", "Sys.Modify").refuses(no_such_job),
    save: save_job,
    ..Section::new("/cluster/jobs/realm-sync", Shape::Collection { id: "id" }, Store::Named("realm_sync_jobs"))
};

fn no_such_job(id: &str) -> Error {
    Error::parameter("id", format!("No such job '{id}'"))
}

fn job(view: &View) -> Value {
    let mut row = view.options();
    row["type"] = "realm-sync".into();
    row["enabled"] = u8::from(view.option("enabled") != "0").into();
    row
}

/// An update has no `realm`, so the privilege is needed on the path above all realms.
fn require_realm(cluster: &Cluster, call: &Call) -> Result<()> {
    let path = format!("/access/realm/{}", call.text("realm"));
    cluster.require(&call.caller, path.trim_end_matches('/'), "Realm.AllocateUser")
}

fn save_job(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    let id = edit.id;
    refuse_if!(cluster.backup_jobs.contains_key(id), "Job '{id}' already exists");
    edit.merge()?;
    refuse_if!(edit.option("scope").is_empty(), "missing value for required option 'scope'");
    let realm = value_of(&edit.entry.options, "realm");
    match type_of(cluster, realm).as_deref() {
        _ if !edit.is_new => {}
        Some("ldap" | "ad") => {}
        Some(_) => return Err(Error::parameter("realm", "Only LDAP/AD realms can be synced.")),
        None => return Err(Error::parameter("realm", format!("No such realm '{realm}'"))),
    }
    edit.store(cluster);
    Ok(())
}
