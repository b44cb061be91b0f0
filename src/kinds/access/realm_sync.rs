//! `realm_sync`: a job that copies a directory's users and groups into the cluster.

use async_trait::async_trait;

use super::group::Groups;
use super::realm::{self, Realms};
use crate::kinds::backup::{self, schedule};
use crate::kinds::names::{DIRECTORY_REALM, REALM};
use crate::kinds::text;
use crate::model::Key;
use crate::pve::{JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Create, Digest, Endpoint, OtherColumns, RestContext, Table};
use crate::resource::{Diff, ImportPolicy, Lifecycle, Links, Lock, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

const NAME: Type =
    Type::pattern("[A-Za-z][A-Za-z0-9_-]{1,63}", "a letter and then 1 to 63 letters, digits, `_` or `-`");
/// Each word of `remove_vanished`, and what a sync deletes because of it.
const REMOVALS: [(&str, &str); 3] = [
    ("entry", "the realm's users and groups that its directory lacks"),
    ("acl", "the ACL entries of the realm's users and groups that its directory lacks"),
    ("properties", "the details of the realm's users that its directory lacks"),
];

pub struct SyncJobs;

/// What a job, or a realm's defaults, can say of a sync.
pub fn options() -> Vec<Field> {
    let removals = Type::set(Type::Enum(&["entry", "acl", "properties"]), ';');
    vec![
        Field::new("scope", Type::Enum(&["both", "users", "groups"]), "What is copied."),
        Field::new("enable_new", Type::Bool, "New users can log in at once.").wire("enable-new").default("1"),
        Field::new("remove_vanished", removals, "What is deleted of that which the directory no longer has.")
            .wire("remove-vanished")
            .default("none"),
    ]
}

#[async_trait]
impl Table for SyncJobs {
    const ENDPOINT: Endpoint = Endpoint {
        create: Create::AtOwnPath,
        digest: Digest::NotSent,
        resent: &["schedule"],
        other_columns: OtherColumns::SettingsBut(&["type", "next-run", "last-run"]),
        import: ImportPolicy::OnRequest,
        ..Endpoint::new("/cluster/jobs/realm-sync", "id")
    };

    fn schema() -> Schema {
        let mut fields = vec![
            Field::new("name", NAME, "Its ID.").identity(),
            Field::new("realm", realm::NAME, "A realm of type `ldap` or `ad`.")
                .required()
                .mode(FieldMode::Fixed)
                .never_sensitive()
                .refers_to(REALM),
            schedule::field().required().kept(),
        ];
        fields.extend(options().into_iter().map(|it| if it.name == "scope" { it.required().kept() } else { it }));
        fields.extend([
            Field::new("enabled", Type::Bool, "Whether it runs.").default("1"),
            Field::new("comment", text::comment(512), "A description."),
            Lifecycle::field(),
        ]);
        Schema::new("realm_sync", "A scheduled sync of a realm. Deleting it leaves the users and groups.", fields)
    }

    fn locks() -> Vec<Lock> {
        backup::Jobs::locks()
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        Vec::from_iter(schedule::problem(attributes))
    }

    fn links(attributes: &Attributes) -> Links {
        backup::Jobs::links(attributes)
    }

    /// A new job can take nothing from a realm that had no users before this run.
    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| diff.touches("remove_vanished")) else { return Ok(()) };
        let present = resource.live().map(|live| live.attributes.texts("remove_vanished")).unwrap_or_default();
        if resource.live().is_none() {
            let users = realm::users(reader, desired.attributes.text("realm").unwrap_or_default()).await?;
            if users.iter().all(|user| reader.has_written(user)) {
                return Ok(());
            }
        }
        let declared = desired.attributes.texts("remove_vanished");
        for (_, loss) in REMOVALS.iter().filter(|(word, _)| declared.contains(word) && !present.contains(word)) {
            diff.lose(format!("at each sync, {loss}"));
        }
        Ok(())
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| !diff.is_empty()) else { return Ok(()) };
        preflight.privilege("", &[Groups::ENDPOINT.acl], &["User.Modify"]);
        if resource.live().is_some() {
            // An update does not name the realm, so Proxmox asks for the privilege on them all.
            preflight.privilege("", &[Realms::ENDPOINT.acl], &["Realm.AllocateUser"]);
            return Ok(());
        }
        let name = resource.key.map_or("", Key::id);
        if backup::Jobs::rows(preflight.reader).await?.contains_key(name) {
            let problem = Problem::new("name", format!("a backup job is named `{name}` already"));
            preflight.problems.push(problem.hint("all scheduled jobs share their names"));
        }
        let Some(realm) = desired.attributes.text("realm") else { return Ok(()) };
        preflight.privilege("realm", &[&format!("{}/{realm}", Realms::ENDPOINT.acl)], &["Realm.AllocateUser"]);
        let realms = Realms::rows(preflight.reader).await?;
        let directories = realms.iter().filter(|(_, row)| matches!(row.text("type"), Some("ldap" | "ad")));
        let directories = directories.map(|(name, _)| name.as_str());
        if directories.clone().all(|known| known != realm) {
            preflight.missing("realm", Key::new(DIRECTORY_REALM, realm), "LDAP or AD realm", directories);
        }
        Ok(())
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.on(Realms::ENDPOINT.acl, &["Realm.AllocateUser"]);
        needs.on(Groups::ENDPOINT.acl, &["User.Modify"]);
    }
}
