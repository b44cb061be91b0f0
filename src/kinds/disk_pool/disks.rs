//! A node's disks and partitions, and whether a new pool can have one.

use super::pool::Pool;
use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::Reader;
use crate::resource::preflight::choices;
use crate::resource::rest::Rows;
use crate::schema::Problem;

/// By their paths, such as `/dev/sdb`.
pub struct Disks(Rows);

fn answers_to(device: &Json, path: &str) -> bool {
    [device.text("devpath"), device.text("by_id_link")].contains(&Some(path))
}

impl Disks {
    pub async fn read(reader: &Reader, node: &str) -> Result<Self> {
        let request =
            Request::get(route!("/nodes/{}/disks/list", node)).with("include-partitions", 1).with("skipsmart", 1);
        reader.index(request, "devpath").await.map(Self)
    }

    /// Only a disk is listed with its link in /dev/disk/by-id. That of a partition follows from it.
    fn find(&self, path: &str) -> Option<&Json> {
        self.0.values().find(|device| answers_to(device, path)).or_else(|| {
            let (link, number) = path.rsplit_once("-part")?;
            let disk = self.0.values().find(|device| answers_to(device, link))?.text("devpath")?;
            self.0.get(&format!("{disk}p{number}")).or_else(|| self.0.get(&format!("{disk}{number}")))
        })
    }

    /// Whether the device at `path`, or one of its partitions, belongs to `pool`.
    pub fn is_part_of(&self, path: &str, pool: &Pool) -> bool {
        let Some(own) = self.find(path).and_then(|device| device.text("devpath")) else { return false };
        let is_within = |device: &Json| [device.text("devpath"), device.text("parent")].contains(&Some(own));
        match pool.attributes.text("filesystem") {
            Some(filesystem) => self.0.values().any(|it| is_within(it) && it.text("used") == Some(filesystem)),
            None => pool.members.iter().filter_map(|member| self.find(member)).any(is_within),
        }
    }

    /// Why a new pool cannot have the device at `path`. Those of the pool that it replaces will be free.
    pub fn problem(&self, node: &str, path: &str, replaced: Option<&Pool>) -> Option<Problem> {
        let Some(device) = self.find(path) else {
            let unused = self.0.iter().filter(|(_, device)| device.text("used").is_none());
            let unused = unused.map(|(path, device)| device.text("by_id_link").unwrap_or(path));
            let problem = Problem::new("devices", format!("node {node} lists no device {path}"));
            return Some(problem.hint(choices("", "unused devices", unused)));
        };
        let usage = device.text("used")?;
        if replaced.is_some_and(|pool| self.is_part_of(path, pool)) {
            return None;
        }
        let problem = Problem::new("devices", format!("{path} of node {node} is in use: {usage}"));
        Some(problem.hint("pxctl takes only empty disks; delete the pool that has it, or wipe it as root"))
    }
}
