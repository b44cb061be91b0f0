//! Every state between two rule lists, policies or IP sets gives each packet its old verdict or its new one.

use std::collections::HashSet;

use rand::prelude::*;
use serde_json::json;

use super::ipset::{Entries, next_edit};
use super::options;
use super::ruleset::Ruleset;
use crate::model::Value;
use crate::pve::{Json, Method, Request};
use crate::resource::{AttributeDiff, Step};

const PORTS: u32 = 6;
const VERDICTS: [&str; 3] = ["ACCEPT", "DROP", "REJECT"];

/// A guest's firewall, which answers requests as Proxmox does. A packet is its port.
#[derive(Clone, Debug, PartialEq)]
struct Model {
    on: bool,
    policy: String,
    rules: Vec<Json>,
}

impl Model {
    fn random(random: &mut StdRng, pool: &[Json]) -> Self {
        let rules = (0..random.random_range(0..9)).map(|_| pick(random, pool)).collect();
        Self { on: random.random_bool(0.9), policy: (*VERDICTS.choose(random).unwrap()).to_owned(), rules }
    }

    /// The same after a few edits, or nothing like it.
    fn varied(&self, random: &mut StdRng, pool: &[Json]) -> Self {
        let mut other = Self::random(random, pool);
        if random.random_bool(0.6) {
            other.policy.clone_from(&self.policy);
        }
        if random.random_bool(0.6) {
            other.rules.clone_from(&self.rules);
            for _ in 0..random.random_range(1..4) {
                let at = random.random_range(0..=other.rules.len());
                match at < other.rules.len() && random.random_bool(0.5) {
                    true => _ = other.rules.remove(at),
                    false => other.rules.insert(at, pick(random, pool)),
                }
            }
        }
        other
    }

    fn verdict(&self, port: u32) -> &str {
        let decide = |rule: &Json| match (rule["type"].as_str()?, rule["action"].as_str()?) {
            _ if rule["enable"] == "0" => None,
            ("group", "even") => port.is_multiple_of(2).then_some(VERDICTS[port as usize % 3]),
            ("group", _) => (port < 3).then_some(VERDICTS[2 - port as usize % 3]),
            (_, action) => {
                let matches = rule["dport"].as_str().is_none_or(|ports| ports.contains(&(port + 1).to_string()));
                VERDICTS.into_iter().find(|verdict| matches && *verdict == action)
            }
        };
        if self.on { self.rules.iter().find_map(decide).unwrap_or(&self.policy) } else { "ACCEPT" }
    }

    fn next(&self, goal: &Self) -> Option<Step> {
        let options = json!({ "enable": u8::from(self.on), "policy_in": self.policy });
        let ruleset = Ruleset::new(String::new(), options, &json!(self.rules));
        let ty = super::rule::field().ty;
        let rules = Value::list(goal.rules.iter().map(|rule| crate::resource::row::row(&ty, rule)));
        let changes = [
            (self.on != goal.on, "enable", goal.on.into()),
            (self.policy != goal.policy, "policy_in", goal.policy.as_str().into()),
            (self.rules != goal.rules, "rules", rules),
        ];
        let changes = changes.into_iter().filter(|(differs, ..)| *differs);
        let changes: Vec<_> = changes.map(|(_, path, value)| AttributeDiff::new(path, None, Some(value))).collect();
        ruleset.step(("", &options::guest()), &changes)
    }

    fn take(&mut self, request: &Request) {
        let param = |name: &str| request.params.iter().find(|(key, _)| key == name).map(|(_, text)| text.as_str());
        let deleted = || param("delete").into_iter().flat_map(|names| names.split(','));
        let at = request.path.strip_prefix("/rules/").map(|at| at.parse::<usize>().unwrap());
        match (at, param("moveto").map(|before| before.parse::<usize>().unwrap())) {
            _ if request.path == "/options" => {
                let value = |name, default| param(name).or(deleted().any(|gone| gone == name).then_some(default));
                self.on = value("enable", "0").map_or(self.on, |flag| flag == "1");
                self.policy = value("policy_in", "DROP").unwrap_or(&self.policy).to_owned();
            }
            (None, _) => self.rules.insert(0, request.params.iter().cloned().collect()),
            (Some(at), _) if request.method == Method::DELETE => _ = self.rules.remove(at),
            (Some(at), Some(before)) => {
                let rule = self.rules.remove(at);
                self.rules.insert(before - usize::from(before > at), rule);
            }
            (Some(at), None) => {
                let rule = self.rules[at].as_object_mut().unwrap();
                rule.extend(request.params.iter().map(|(name, text)| (name.clone(), json!(text))));
                rule.retain(|name, _| name != "delete" && !deleted().any(|gone| gone == name));
            }
        }
    }

    /// Goes to `goal`, checking each request, and gives the state after each.
    fn walk(&self, goal: &Self) -> Vec<Self> {
        let (mut now, mut states, mut taken) = (self.clone(), Vec::new(), HashSet::new());
        while let Some(step) = now.next(goal) {
            let context = |now: &Self| format!("{}\nfrom {self:?}\nat {now:?}\nto {goal:?}", step.label);
            let essence = (step.label.clone(), step.request.to_string(), step.request.form());
            assert!(taken.insert(essence), "apply would see no progress in {}", context(&now));
            for request in std::iter::once(&step.request).chain(&step.further) {
                now.take(request);
                for port in 0..PORTS {
                    let allowed = [self.verdict(port), goal.verdict(port)];
                    assert!(allowed.contains(&now.verdict(port)), "port {} after {}", port + 1, context(&now));
                }
                states.push(now.clone());
            }
        }
        assert_eq!(now, *goal, "from {self:?}");
        states
    }
}

fn pick(random: &mut StdRng, pool: &[Json]) -> Json {
    let mut rule = pool.choose(random).unwrap().clone();
    rule["enable"] = json!(if random.random_bool(0.75) { "1" } else { "0" });
    rule
}

/// Few enough rules that a list often has one twice.
fn pool(random: &mut StdRng) -> Vec<Json> {
    let rule = |random: &mut StdRng| {
        let ports: Vec<String> = (1..=PORTS).filter(|_| random.random_bool(0.4)).map(|port| port.to_string()).collect();
        let action = VERDICTS.choose(random);
        match random.random_range(0..6) {
            0 => json!({ "type": "group", "action": (["even", "low"].choose(random)) }),
            _ if ports.is_empty() => json!({ "type": "in", "action": action }),
            _ => json!({ "type": "in", "action": action, "proto": "tcp", "dport": ports.join(",") }),
        }
    };
    (0..random.random_range(2..9)).map(|_| rule(random)).collect()
}

#[test]
fn every_state_of_a_rule_list_gives_the_old_verdict_or_the_new() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..400 {
        let pool = pool(&mut random);
        let old = Model::random(&mut random, &pool);
        let new = old.varied(&mut random, &pool);
        let states = old.walk(&new);
        assert!(states.len() <= 4 * new.rules.len() + old.rules.len() + 1, "{old:?} to {new:?}");
        // A run may be killed after any request. Resuming is as safe, and the manifest may also change back.
        if let Some(killed) = states.choose(&mut random) {
            for (resumed, port) in killed.walk(&new).iter().flat_map(|state| (0..PORTS).map(move |port| (state, port)))
            {
                assert!([old.verdict(port), new.verdict(port)].contains(&resumed.verdict(port)), "{old:?} to {new:?}");
            }
            killed.walk(&old);
        }
    }
}

#[test]
fn one_change_to_a_list_takes_few_requests() {
    let rule = |port: usize| json!({ "type": "in", "action": "DROP", "proto": "tcp", "dport": format!("{port}00"), "enable": "1" });
    let old = Model { on: true, policy: "ACCEPT".to_owned(), rules: (1..=12).map(rule).collect() };
    let cost = |edit: &dyn Fn(&mut Vec<Json>)| {
        let mut new = old.clone();
        edit(&mut new.rules);
        old.walk(&new).len()
    };
    for at in 0..12 {
        assert_eq!(cost(&|rules| rules.insert(at, rule(99))), if at == 0 { 1 } else { 3 });
        assert_eq!(cost(&|rules| _ = rules.remove(at)), 1);
        assert_eq!(cost(&|rules| rules[at] = rule(99)), 1);
        assert_eq!(cost(&|rules| rules[at]["enable"] = json!("0")), 1);
        assert!(cost(&|rules| rules[at..].rotate_left(1)) <= 1);
        assert!(cost(&|rules| rules[..=at].rotate_right(1)) <= 1);
    }
    assert_eq!(cost(&|rules| rules.retain(|other| ![rule(2), rule(11)].contains(other))), 2);
    assert_eq!(Model { on: false, rules: Vec::new(), ..old.clone() }.walk(&old).len(), 13);
}

#[test]
fn every_state_of_an_ip_set_holds_an_address_as_the_old_does_or_the_new() {
    // An address is four bits, and a network is the bits that its addresses start with.
    let holds = |entries: &Entries, address: u8| {
        let bits = format!("{address:04b}");
        let narrowest = (1..=4).rev().find_map(|length| entries.get(&bits[..length]));
        narrowest.is_some_and(|row| row.as_map().unwrap().is_empty())
    };
    let entries = |random: &mut StdRng| -> Entries {
        let entry = |random: &mut StdRng| {
            let network = format!("{:04b}", random.random_range(0..16))[..random.random_range(1..=4)].to_owned();
            (network, Value::map(random.random_bool(0.4).then_some(("nomatch", Value::from(true)))))
        };
        (0..random.random_range(0..10)).map(|_| entry(random)).collect()
    };
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..2000 {
        let (old, new) = (entries(&mut random), entries(&mut random));
        let mut now = old.clone();
        for _ in 0..old.len() + new.len() {
            let before = now.clone();
            match next_edit(&before, &new, |key| key.len() as u8) {
                Some((key, Some(row))) => _ = now.insert(key.to_owned(), row.clone()),
                Some((key, None)) => _ = now.remove(key),
                None => break,
            }
            let is_safe = |address| [&old, &new].iter().any(|end| holds(end, address) == holds(&now, address));
            assert!((0..16).all(is_safe), "{now:?} between {old:?} and {new:?}");
        }
        assert_eq!(now, new);
    }
}
