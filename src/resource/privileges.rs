//! The privileges that manifests take over their objects' whole life, and the smallest grant that covers them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures_util::FutureExt;

use super::permissions::Permissions;
use super::{AnyKind, Desired, Identity, Reader};
use crate::model::{Address, InstanceKey, Key};
use crate::pve::{Cluster, Result};
use crate::schema::Attributes;

/// Any one of the privileges, on any one of the paths. The first of each is the one to grant.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequiredPrivilege {
    paths: Vec<String>,
    privileges: Vec<&'static str>,
    /// False where a name is not known yet, so that the path is wider than it will have to be.
    pub certain: bool,
}

impl RequiredPrivilege {
    pub fn path(&self) -> &str {
        self.paths.first().map_or("/", String::as_str)
    }

    pub fn privilege(&self) -> &'static str {
        self.privileges.first().copied().unwrap_or_default()
    }
}

/// One role, and where to grant it.
pub struct Grant {
    pub privileges: BTreeSet<&'static str>,
    /// Each with whether it has to reach the paths below.
    pub paths: BTreeMap<String, bool>,
}

/// All the privileges that some manifests take.
pub struct RequiredPrivileges<'a> {
    /// Absent if the cluster cannot be reached.
    pub reader: Option<&'a Reader>,
    /// What the manifests make themselves.
    made: HashSet<Key>,
    /// The instances of the manifests, by the name of their kind.
    declared: HashMap<&'static str, Vec<&'a Desired>>,
    all: BTreeSet<RequiredPrivilege>,
    /// What no role allows, as `ADDRESS` or `ADDRESS.PATH`.
    pub root_only: Vec<String>,
}

impl<'a> RequiredPrivileges<'a> {
    /// Asks each instance's kind for what it needs.
    pub async fn of(instances: &[(&dyn AnyKind, &'a Desired)], reader: Option<&'a Reader>) -> Self {
        let mut needs = Self {
            reader,
            made: HashSet::new(),
            declared: HashMap::new(),
            all: BTreeSet::new(),
            root_only: Vec::new(),
        };
        for (kind, desired) in instances {
            needs.made.extend(kind.links(desired, &Cluster::default()).provides);
            if let Identity::Declared(key) = kind.identity(desired) {
                needs.made.insert(key);
            }
            needs.declared.entry(kind.name()).or_default().push(desired);
        }
        for (kind, desired) in instances {
            kind.needs(desired, &mut needs).await;
        }
        needs
    }

    /// Whether every object of `kind`, whatever it declares, takes Sys.Modify on `/` or root's password.
    pub fn are_wide_for(kind: &dyn AnyKind) -> bool {
        let (label, key) = (kind.name().to_owned(), InstanceKey::None);
        let blank = Desired::blank(&Address { module: Vec::new(), kind: label.clone(), label, key });
        // Without a cluster to read, a kind has nothing to wait for.
        let Some(needs) = RequiredPrivileges::of(&[(kind, &blank)], None).now_or_never() else { return true };
        let is_wide = |need: &RequiredPrivilege| need.paths == ["/"] && need.privileges == ["Sys.Modify"];
        needs.all.iter().any(is_wide) || !needs.root_only.is_empty()
    }

    /// The instances of one kind that the manifests declare.
    pub fn declared(&self, kind: &str) -> &[&'a Desired] {
        self.declared.get(kind).map(Vec::as_slice).unwrap_or_default()
    }

    /// What it takes to see guests whole and to mark them.
    pub fn for_importing(&mut self) {
        self.perhaps("/vms", &["VM.Audit", "VM.Config.Options"]);
        self.perhaps("/pool", &["Pool.Audit"]);
        self.perhaps("/", &["Sys.Audit"]);
    }

    /// What it takes to read an object of `kind`, and not to change it.
    pub async fn for_reading(&mut self, kind: &dyn AnyKind, desired: &Desired) {
        let to_manage = RequiredPrivileges::of(&[(kind, desired)], self.reader).await;
        self.root_only.extend(to_manage.root_only.iter().map(|address| format!("data.{address}")));
        self.all.extend(to_manage.all.into_iter().filter(|need| need.privilege().ends_with(".Audit")));
        kind.needs_to_read(desired, self);
    }

    pub fn is_made(&self, key: &Key) -> bool {
        self.made.contains(key)
    }

    pub fn any(&mut self, paths: &[String], privileges: &[&'static str]) {
        self.all.insert(RequiredPrivilege { paths: paths.to_vec(), privileges: privileges.to_vec(), certain: true });
    }

    /// Every one of `privileges`.
    pub fn on(&mut self, path: &str, privileges: &[&'static str]) {
        privileges.iter().for_each(|privilege| self.any(&[path.to_owned()], &[privilege]));
    }

    pub fn perhaps(&mut self, path: &str, privileges: &[&'static str]) {
        let need =
            |privilege| RequiredPrivilege { paths: vec![path.to_owned()], privileges: vec![privilege], certain: false };
        self.all.extend(privileges.iter().copied().map(need));
    }

    /// On the object below `parent` that the attribute at `path` names, or on them all if that cannot be told.
    pub fn below(&mut self, parent: &str, (attributes, path): (&Attributes, &str), privileges: &[&'static str]) {
        match attributes.get(path).map(|value| value.as_str().filter(|_| !value.marks.is_secret())) {
            Some(Some(name)) => self.on(&format!("{parent}/{name}"), privileges),
            Some(None) => self.perhaps(parent, privileges),
            None => {}
        }
    }

    /// Those that the reader's credentials do not meet.
    pub async fn unmet(&self, reader: &Reader) -> Result<Vec<&RequiredPrivilege>> {
        let permissions = Permissions::read(reader).await?;
        let is_met = |need: &RequiredPrivilege| {
            need.paths.iter().any(|path| need.privileges.iter().any(|it| permissions.allows(path, it)))
        };
        Ok(self.all.iter().filter(|need| !is_met(need)).collect())
    }

    pub fn grant(&self) -> Grant {
        // A need that several privileges meet adds none if another need has brought one of them.
        let (fixed, open): (Vec<&RequiredPrivilege>, Vec<&RequiredPrivilege>) =
            self.all.iter().partition(|need| need.privileges.len() == 1);
        let mut privileges: BTreeSet<&str> = fixed.iter().map(|need| need.privilege()).collect();
        for need in open {
            privileges.extend(need.privileges.iter().all(|it| !privileges.contains(it)).then(|| need.privilege()));
        }
        // Below these two lie objects of every other kind.
        let reaches_down = |path: &str| !matches!(path, "/" | "/access");
        let named: BTreeSet<&str> = self.all.iter().map(RequiredPrivilege::path).collect();
        let is_covered = |path: &str| {
            path.match_indices('/').any(|(end, _)| named.contains(&path[..end]) && reaches_down(&path[..end]))
        };
        let paths = named.iter().filter(|path| !is_covered(path)).map(|path| ((*path).to_owned(), reaches_down(path)));
        Grant { privileges, paths: paths.collect() }
    }
}
