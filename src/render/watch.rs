//! The events of `watch`, as lines of text or of JSON. Events and fields may be added, and none is ever changed.

use std::net::SocketAddr;
use std::time::SystemTime;

use serde_json::{Value as Json, json};

use super::checks::check_json;
use super::drift::{object_json, reason_text, summary};
use super::style::{DIM, count, paint, safe};
use crate::engine::watch::{Held, WatchEvent};
use crate::model::{Address, Secrets};
use crate::plan::NotHealed;

/// One event, ready for either format.
pub struct Line {
    event: &'static str,
    text: String,
    fields: Json,
}

fn held_text(why: &Held, secrets: &Secrets) -> (&'static str, String) {
    let words = |code, text: &str| (code, text.to_owned());
    let why = match why {
        Held::StateInUse => return words("state_in_use", "another run has the state's lock"),
        Held::BackingOff { attempts, cycles } => {
            let wait = count(*cycles as usize, "cycle");
            return ("backing_off", format!("it has been tried {attempts} times, so pxctl backs off for {wait}"));
        }
        Held::Because(why) => why,
    };
    match why {
        NotHealed::Lost => words("lost", "only an apply makes it anew or takes it back"),
        NotHealed::NeedsConsent(flags) => ("needs_consent", format!("that needs an apply with {}", flags.join(" "))),
        NotHealed::Deletes => words("deletes", "that would delete or detach something"),
        NotHealed::NeedsVolume => words("needs_volume", "that would make or move a volume"),
        NotHealed::SecretEdited(path) => {
            ("secret_edited", format!("the manifest has another {path} by now, and pxctl keeps no old secret"))
        }
        NotHealed::AwaitsApply => words("awaits_apply", "it has other work waiting, which only an apply does"),
        NotHealed::Irreversible => {
            words("irreversible", "that cannot be undone; `pxctl accept` takes it into the manifest")
        }
        NotHealed::Locked(lock) => ("locked", format!("it is locked ({lock})")),
        NotHealed::Refused(message) => ("refused", secrets.scrub(message)),
        NotHealed::Stalled(reason) => (reason.code(), reason_text(reason, secrets)),
    }
}

impl Line {
    fn about(event: &'static str, address: &Address, text: String, mut fields: Json) -> Self {
        fields["address"] = address.to_string().into();
        let gap = if text.is_empty() { "" } else { ": " };
        Self { event, text: format!("{address}{gap}{text}"), fields }
    }

    pub fn of(event: &WatchEvent, secrets: &Secrets) -> Self {
        let whole = |event, object: &crate::plan::OwnedObject| {
            Self::about(event, &object.address, summary(object, secrets), object_json(object, secrets))
        };
        match event {
            WatchEvent::Drifted(object) => whole("drift", object),
            WatchEvent::Unreadable(object) => whole("unreadable", object),
            WatchEvent::Readable(object) => Self::about("readable", &object.address, String::new(), json!({})),
            WatchEvent::Resolved { address } => Self::about("resolved", address, String::new(), json!({})),
            WatchEvent::Healed { address, key, paths } => {
                let fields = json!({ "vmid": key.and_then(|key| key.vmid()), "paths": paths });
                Self::about("healed", address, paths.join(", "), fields)
            }
            WatchEvent::CheckFailed(check) => {
                let message = secrets.scrub(&check.failure().unwrap_or_default());
                Self::about("check_failed", &check.address, message, check_json(check, secrets))
            }
            WatchEvent::CheckPassed(address) => Self::about("check_passed", address, String::new(), json!({})),
            WatchEvent::HealFailed { address, why } => {
                let message = secrets.scrub(&why.to_string());
                Self::about("heal_failed", address, message.clone(), json!({ "message": message }))
            }
            WatchEvent::NotHealed { address, why } => {
                let (code, message) = held_text(why, secrets);
                Self::about("not_healed", address, message.clone(), json!({ "code": code, "message": message }))
            }
        }
    }

    pub fn listening(address: SocketAddr) -> Self {
        Self { event: "listening", text: format!("http://{address}/metrics"), fields: json!({ "listen": address }) }
    }

    /// A cycle has succeeded for the first time, or for the first time since one failed.
    pub fn watching(stack: &str, objects: usize, drifted: usize) -> Self {
        let text = format!("stack {stack}: {}, {drifted} drifted", count(objects, "object"));
        Self { event: "watching", text, fields: json!({ "stack": stack, "objects": objects, "drifted": drifted }) }
    }

    pub fn failed(message: &str, secrets: &Secrets) -> Self {
        let message = secrets.scrub(message);
        Self { event: "cycle_failed", text: format!("{message}; trying again"), fields: json!({ "message": message }) }
    }

    pub fn text(&self) -> String {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        format!("{}  {:12}  {}\n", paint(DIM, time), self.event.replace('_', " "), safe(&self.text))
    }

    pub fn json(self) -> String {
        super::events::line(self.event, self.fields)
    }
}
