//! A guest's tags, by the cluster's rules for their order, their case and who may set them.

use std::sync::Arc;

use super::check::Checker;
use super::config::Config;
use crate::model::Value;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::{AttributeDiff, Desired, Diff, Goal, Live, Reader};

const PATH: &str = "tags";

/// What counts about tags. By default neither does.
#[derive(Clone, Copy, Default)]
pub struct TagStyle {
    keeps_order: bool,
    keeps_case: bool,
}

/// The datacenter's options, as far as the caller may see them.
async fn datacenter(reader: &Reader) -> Result<Arc<Json>> {
    reader.once("datacenter options", reader.get("/cluster/options")).await
}

fn words(list: Option<&Json>) -> Vec<&str> {
    let Some(list) = list else { return Vec::new() };
    list.as_str()
        .map_or_else(|| list.rows().iter().filter_map(Json::as_str).collect(), |text| text.split(';').collect())
}

impl TagStyle {
    /// The cluster's style, unless the guest has the declared tags to the letter.
    pub async fn read(reader: &Reader, goal: Goal<'_>, config: &Config) -> Result<Self> {
        let declared = goal.desired().map(|desired| desired.attributes.texts(PATH)).unwrap_or_default();
        if declared.is_empty() || config.get(PATH).is_none_or(|present| present == declared.join(";")) {
            return Ok(Self::default());
        }
        let options = datacenter(reader).await?;
        let style = &options["tag-style"];
        Ok(Self { keeps_order: style.text("ordering") == Some("config"), keeps_case: style.flag("case-sensitive") })
    }

    /// The tags as Proxmox would store them.
    fn stored(self, tags: &[&str]) -> Vec<String> {
        let mut stored: Vec<String> = Vec::new();
        for tag in tags.iter().map(|tag| if self.keeps_case { (*tag).to_owned() } else { tag.to_lowercase() }) {
            if !stored.contains(&tag) {
                stored.push(tag);
            }
        }
        if !self.keeps_order {
            stored.sort();
        }
        stored
    }

    /// Adds a difference in order or case, where the cluster counts that.
    pub fn refine(self, desired: &Desired, live: &Live, diff: &mut Diff) {
        let Some(declared) = desired.attributes.get(PATH).filter(|_| !desired.lifecycle.ignores(PATH)) else { return };
        let differs = self.stored(&desired.attributes.texts(PATH)) != self.stored(&live.attributes.texts(PATH));
        if differs && !diff.touches(PATH) {
            let present = live.attributes.get(PATH).map(|present| present.clone().marked(declared.marks));
            diff.attributes.push(AttributeDiff::new(PATH, present, Some(declared.clone())));
        }
    }
}

impl Checker<'_> {
    /// Adding or removing a registered tag takes `Sys.Modify`, and so does any that the datacenter does not allow.
    pub async fn tags(&mut self, change: &AttributeDiff) {
        if self.preflight.permissions.allows("/", "Sys.Modify") {
            return;
        }
        let Ok(options) = datacenter(self.preflight.reader).await else { return };
        let is_limited = options["user-tag-access"].text("user-allow").is_some_and(|who| who != "free");
        let (registered, allowed) = (words(options.get("registered-tags")), words(options.get("allowed-tags")));
        let [before, after] = [&change.before, &change.after].map(|tags| {
            tags.iter().filter_map(Value::as_items).flatten().filter_map(Value::as_str).collect::<Vec<_>>()
        });
        let mut changed = before.iter().chain(&after).filter(|tag| before.contains(tag) != after.contains(tag));
        if changed.any(|tag| registered.contains(tag) || is_limited && !allowed.contains(tag)) {
            self.preflight.lacks(PATH, "/, which the datacenter's rules for these tags ask for", "Sys.Modify");
        }
    }
}
