//! Rules that make chosen requests misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::api::Call;
use super::error::{Error, Result};

/// What a rule does to a request that it strikes.
#[derive(Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case", deny_unknown_fields)]
pub enum Effect {
    /// The request takes effect, and the connection closes without a reply.
    LostReply,
    /// 595: the proxy could not connect, so nothing happened.
    Unreachable,
    /// 596: the proxy gave up waiting.
    Timeout {
        #[serde(default)]
        applied: bool,
    },
    Status {
        status: u16,
        message: String,
        #[serde(default)]
        applied: bool,
    },
    FailTask {
        message: Option<String>,
    },
    /// The handler runs, and its task does not start.
    NoWorker,
    KillTask,
    WarnTask,
    LockTimeout,
    Hold {
        at: HoldPoint,
    },
    Delay {
        ms: u64,
        #[serde(default)]
        at: DelayPoint,
    },
}

/// Where a delayed request spends its time.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayPoint {
    #[default]
    Before,
    /// Inside the task, holding each of its storage locks in turn.
    Storage,
}

/// Where a held request waits: before its handler, after it, or in its task.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldPoint {
    Before,
    After,
    /// Inside the task, with its locks held and before it takes effect.
    Task,
}

/// Which requests a rule applies to.
#[derive(Deserialize)]
struct Selector {
    method: Option<String>,
    path: String,
    #[serde(default)]
    params: BTreeMap<String, Value>,
    user: Option<String>,
    #[serde(default)]
    skip: u64,
    /// 1 if not set, and 0 for no limit.
    times: Option<u64>,
}

/// A fault that a test has asked for: which requests it strikes, and how.
pub struct Rule {
    selector: Selector,
    path: Regex,
    effect: Effect,
    /// How many requests it has struck. For a hold, that is once they wait.
    pub reached: watch::Sender<u64>,
    released: CancellationToken,
}

impl Rule {
    fn parse(mut body: serde_json::Map<String, Value>) -> Result<Self, String> {
        let keys = ["method", "path", "params", "user", "skip", "times"];
        let selector: Value = keys.iter().filter_map(|key| body.remove_entry(*key)).collect();
        let selector: Selector = serde_json::from_value(selector).map_err(|error| error.to_string())?;
        let effect = serde_json::from_value(body.into()).map_err(|error| error.to_string())?;
        if matches!(effect, Effect::Status { status, .. } if !(200..600).contains(&status)) {
            return Err("a status is between 200 and 599".into());
        }
        let path = Regex::new(&selector.path).map_err(|error| error.to_string())?;
        Ok(Self { selector, path, effect, reached: watch::Sender::new(0), released: CancellationToken::new() })
    }

    fn matches(&self, call: &Call) -> bool {
        let Selector { method, params, user, .. } = &self.selector;
        let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        !self.released.is_cancelled()
            && method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&call.method))
            && user.as_ref().is_none_or(|user| *user == call.caller.id())
            && self.path.is_match(&call.path)
            && params.iter().all(|(name, value)| call.get(name) == Some(&spelled(value)))
    }

    /// Lets held requests go on, and stops the rule from striking again.
    pub fn release(&self) {
        self.released.cancel();
    }
}

/// A rule, and how many requests it has matched.
struct CountedRule {
    rule: Arc<Rule>,
    matched: u64,
}

/// Every rule ever added. A rule's ID is its position.
#[derive(Default)]
pub struct Faults(Mutex<Vec<CountedRule>>);

impl Faults {
    fn rules(&self) -> MutexGuard<'_, Vec<CountedRule>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, body: serde_json::Map<String, Value>) -> Result<usize> {
        let rule = Rule::parse(body).map_err(|problem| Error::with_status(400, problem))?;
        let mut rules = self.rules();
        rules.push(CountedRule { rule: Arc::new(rule), matched: 0 });
        Ok(rules.len() - 1)
    }

    pub fn get(&self, id: &str) -> Result<Arc<Rule>> {
        let rule = id.parse().ok().and_then(|id: usize| Some(self.rules().get(id)?.rule.clone()));
        rule.ok_or_else(|| Error::with_status(404, format!("no rule has the ID {id}")))
    }

    pub fn release_all(&self) {
        self.rules().iter().for_each(|counted| counted.rule.release());
    }

    /// Counts the request against every rule, and returns those that strike it.
    pub fn trigger(&self, call: &Call) -> ActiveFaults {
        let mut struck = Vec::new();
        for CountedRule { rule, matched } in self.rules().iter_mut().filter(|counted| counted.rule.matches(call)) {
            let turn = matched.checked_sub(rule.selector.skip);
            let times = rule.selector.times.unwrap_or(1);
            *matched += 1;
            if turn.is_some_and(|turn| times == 0 || turn < times) {
                if !matches!(rule.effect, Effect::Hold { .. }) {
                    rule.reached.send_modify(|count| *count += 1);
                }
                struck.push(rule.clone());
            }
        }
        ActiveFaults(struck)
    }
}

/// An error that a rule sends in place of the reply.
pub struct Refusal {
    pub error: Error,
    /// Whether the request takes effect all the same.
    pub applied: bool,
}

/// The rules that strike one request.
#[derive(Clone, Default)]
pub struct ActiveFaults(Vec<Arc<Rule>>);

impl ActiveFaults {
    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.0.iter().map(|rule| &rule.effect)
    }

    pub fn has(&self, wanted: impl Fn(&Effect) -> bool) -> bool {
        self.effects().any(wanted)
    }

    /// The error that replaces the reply, if a rule asks for one.
    pub fn refusal(&self) -> Option<Refusal> {
        self.effects().find_map(|effect| match effect {
            Effect::Unreachable => {
                Some(Refusal { error: Error::with_status(595, "Connection refused"), applied: false })
            }
            Effect::Timeout { applied } => {
                Some(Refusal { error: Error::with_status(596, "Connection timed out"), applied: *applied })
            }
            Effect::Status { status, message, applied } => {
                Some(Refusal { error: Error::with_status(*status, message), applied: *applied })
            }
            _ => None,
        })
    }

    pub fn delay(&self, point: DelayPoint) -> Duration {
        let times = self.effects().filter_map(|effect| match effect {
            Effect::Delay { ms, at } if *at == point => Some(Duration::from_millis(*ms)),
            _ => None,
        });
        times.fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Waits for the release of every hold at this point.
    pub async fn hold(&self, point: HoldPoint) {
        for rule in self.0.iter().filter(|rule| matches!(rule.effect, Effect::Hold { at } if at == point)) {
            rule.reached.send_modify(|count| *count += 1);
            rule.released.cancelled().await;
        }
    }
}
