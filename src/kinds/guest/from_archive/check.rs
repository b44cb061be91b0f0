//! What would make a restore fail, or make a twin.

use super::twins::{self, Identity, Verdict};
use super::{Cause, PATH, Restoration};
use crate::kinds::guest::check::Checker;
use crate::kinds::guest::check_host::mapping_type;
use crate::kinds::guest::config::{family, storage_of};
use crate::kinds::guest::migration::{Binding, bindings};
use crate::kinds::guest::{GuestContext, GuestType, fields, slot_name};
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{Desired, Diff, SpaceRequest};
use crate::schema::{Attributes, FieldMode, Problem};

impl Checker<'_> {
    /// Checks a guest that is to be made from an archive on `node`, and returns what it inherits if that is known.
    pub async fn archive(
        &mut self,
        resource: &GuestContext<'_>,
        desired: &Desired,
        node: &str,
        diff: &mut Diff,
    ) -> Result<Option<Attributes>> {
        let (reader, attributes) = (self.preflight.reader, &desired.attributes);
        let Some(storage) = attributes.text(PATH).and_then(storage_of) else { return Ok(None) };
        let known = self.preflight.problems.len();
        self.preflight.privilege(PATH, &[&format!("/storage/{storage}")], &["Datastore.AllocateSpace"]);
        self.preflight.storage(PATH, node, storage, "backup");
        self.reach(node, [storage.to_owned()], diff).await?;
        if self.preflight.problems.len() > known || diff.obstacle.is_some() {
            return Ok(None);
        }
        let restoration = match self.kind.restoration(reader, attributes, node).await? {
            Some(Ok(restoration)) => restoration,
            Some(Err(problem)) => {
                self.refuse(problem);
                return Ok(None);
            }
            None => return Ok(None),
        };
        let verdict = twins::judge(self.kind, reader, &restoration, desired, resource.key.and_then(Key::vmid)).await?;
        self.twin(verdict, diff);
        self.new_volumes(&restoration, attributes, diff).await?;
        self.archived_options(&restoration, attributes);
        self.declared_slots(&restoration, desired, diff);
        Ok(Some(restoration.inherited))
    }

    fn twin(&mut self, mut verdict: Verdict, diff: &mut Diff) {
        diff.claims.append(&mut verdict.inherited_claims);
        let hardware = self.kind.guest_type.pick("MACs and UUID", "MACs");
        match verdict.objection {
            // An apply asks only before a replacement, which any problem calls off.
            Some(objection) if self.preflight.reader.is_applying() => {
                self.refuse(Problem::new(PATH, objection.to_string()));
            }
            Some(objection) if objection.is_doubt => diff.obstacle = Some(objection.to_string()),
            Some(objection) => diff.refusal = Some(objection.to_string()),
            None => diff.note(match (verdict.identity, verdict.original) {
                (Identity::Kept, _) => format!("it keeps the {hardware} of the guest in the archive, which is gone"),
                (Identity::New, Some(vmid)) => {
                    format!("it gets new {hardware}, since the guest in the archive still exists as VMID {vmid}")
                }
                (Identity::New, None) => format!("it gets new {hardware}, as a clone does"),
            }),
        }
    }

    async fn new_volumes(&mut self, restoration: &Restoration, declared: &Attributes, diff: &mut Diff) -> Result<()> {
        let node = &restoration.node;
        for (slot, disk) in &restoration.disks {
            let declares = |key: &str| declared.has(&format!("disks.{slot}.{key}"));
            // What the manifest declares is checked as on any new guest.
            if !declares("storage") {
                self.preflight.privilege(PATH, &[&format!("/storage/{}", disk.storage)], &["Datastore.AllocateSpace"]);
                let known = self.preflight.problems.len();
                self.preflight.storage(PATH, node, &disk.storage, self.kind.guest_type.content());
                for problem in &mut self.preflight.problems[known..] {
                    problem.hint = Some(format!("the archive has {slot} there; declare its `storage`"));
                }
            }
            if !declares("storage") || !declares("size") {
                let (node, storage) = (node.clone(), disk.storage.clone());
                self.space_requests.push(SpaceRequest { node, storage, bytes: disk.bytes, path: PATH.into() });
            }
        }
        for (slot, drive) in &restoration.left_out {
            match drive.cause {
                Cause::NotBackedUp if declared.has(&format!("disks.{slot}")) => {
                    diff.note(format!("the archive holds no data of {slot}"));
                }
                Cause::NotBackedUp => diff.note(format!("it gets no {slot}, of which the archive holds no data")),
                Cause::IsoIsGone => diff.note(format!("the archive's {slot} is left out, since its ISO is gone")),
                Cause::CloudInitIso => diff.note(format!("the archive's cloud-init ISO in {slot} is left out")),
            }
        }
        self.reach(node, restoration.storages().map(str::to_owned).collect::<Vec<_>>(), diff).await
    }

    /// Proxmox checks the archive's bridges and devices, whatever the manifest puts in their place afterwards.
    fn archived_options(&mut self, restoration: &Restoration, declared: &Attributes) {
        let inherited = &restoration.inherited;
        for (path, text) in inherited.iter().filter_map(|(path, value)| Some((path, value.as_str()?))) {
            match slot_name(path) {
                "bridge" => _ = self.may_use_bridge(PATH, text),
                "mapping" | "dirid" => {
                    let mapping = format!("/mapping/{}/{text}", mapping_type(path));
                    self.preflight.privilege(PATH, &[&mapping], &["Mapping.Use"]);
                }
                _ => {}
            }
        }
        for (path, binding) in bindings(inherited) {
            let is_of_host = binding == Binding::Host && ["hostpci", "usb"].contains(&family(slot_name(path)));
            if is_of_host && !self.preflight.is_root() {
                let message =
                    format!("the archive has hardware of its host in `{path}`, so only root@pam can restore it");
                self.refuse(Problem::new(PATH, message));
            }
        }
        if self.kind.guest_type == GuestType::Vm {
            return;
        }
        self.needs(PATH, fields::DISK);
        let is_unprivileged = declared.flag("unprivileged").unwrap_or(restoration.has_flag("unprivileged"));
        if !is_unprivileged && self.preflight.cluster.version.0 >= 9 {
            self.preflight.privilege(PATH, &["/"], &["Sys.Modify"]);
        }
        if restoration.has_flag("template") && declared.flag("template") != Some(true) {
            let problem = Problem::new(PATH, "the archive holds a container template, and Proxmox restores it as one");
            self.refuse(problem.hint("set `template: true`, and `clone` that"));
        }
    }

    /// A slot that the archive lacks is new, and one that it has keeps what cannot be changed in place.
    fn declared_slots(&mut self, restoration: &Restoration, desired: &Desired, diff: &Diff) {
        let (schema, inherited) = (&self.kind.schema, &restoration.inherited);
        let mut completed = Diff { attributes: diff.attributes.clone(), ..Diff::default() };
        self.kind.complete_new_slots(desired, inherited, &mut completed);
        self.preflight.problems.append(&mut completed.problems);
        for (path, wanted) in desired.attributes.iter().filter(|(path, _)| schema.mode(path) == FieldMode::Fixed) {
            let is_inherited = path.rsplit_once('.').is_some_and(|(slot, _)| inherited.has(slot));
            let Some(field) = schema.field(path).filter(|_| is_inherited && !wanted.is_unknown()) else { continue };
            let archived = inherited.get(path).cloned().or(field.default.map(|text| field.ty.read(text)));
            if archived.is_some_and(|archived| !field.ty.satisfied_by(wanted, &archived)) {
                self.refuse(Problem::new(path, format!("the archive has another `{path}`, which cannot be changed")));
            }
        }
    }
}
