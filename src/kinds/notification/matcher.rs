//! `notification_matcher`: which notifications go to which targets.

use async_trait::async_trait;
use regex::Regex;

use super::NAME;
use super::target::Targets;
use crate::kinds::names::NOTIFICATION_TARGET;
use crate::model::{Key, Value};
use crate::pve::{Json, JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, RestContext, Table};
use crate::resource::{Diff, Lifecycle, Links, Lock};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

const SEVERITIES: &[&str] = &["info", "notice", "warning", "error", "unknown"];
const FIELD_RULE: Type = Type::pattern(
    r"(exact|regex):[A-Za-z0-9_][A-Za-z0-9_.-]*=[ -~]*",
    "`exact:FIELD=A,B` or `regex:FIELD=PATTERN`, in ASCII",
);
const TIME_SPAN: Type = Type::pattern(
    concat!(
        r"((?i:(mon|tue|wed|thu|fri|sat|sun)((\.\.|,)(mon|tue|wed|thu|fri|sat|sun))*) +)?",
        r"([01]?\d|2[0-3])(:[0-5]\d)?-([01]?\d|2[0-3])(:[0-5]\d)?"
    ),
    "a span of the day, such as `8-12` or `mon..fri 9:00-17:30`",
);

pub struct Matchers;

/// Proxmox trims each value of an exact rule.
fn trimmed(rule: &str) -> String {
    match rule.split_once('=') {
        Some((head, values)) if head.starts_with("exact:") => {
            format!("{head}={}", values.split(',').map(str::trim).collect::<Vec<_>>().join(","))
        }
        _ => rule.to_owned(),
    }
}

fn has_bad_regex(rule: &str) -> bool {
    let pattern = rule.strip_prefix("regex:").and_then(|rest| rest.split_once('='));
    pattern.is_some_and(|(_, pattern)| Regex::new(pattern).is_err())
}

fn ends_before_it_starts(span: &str) -> bool {
    let time = |text: &str| -> Vec<u32> { text.split(':').chain(["0"]).take(2).flat_map(str::parse).collect() };
    let times = span.rsplit(' ').next().and_then(|times| times.split_once('-'));
    times.is_some_and(|(start, end)| time(start) > time(end))
}

#[async_trait]
impl Table for Matchers {
    const ENDPOINT: Endpoint = super::endpoint("/cluster/notifications/matchers", &["default-matcher"]);

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", NAME, "Its name.").identity(),
            Field::new("targets", Type::array(NAME), "Where the notifications that it matches go.")
                .wire("target")
                .refers_to(NOTIFICATION_TARGET),
            Field::new("match_severity", Type::set(Type::Enum(SEVERITIES), ','), "One rule: it has any of these.")
                .wire("match-severity"),
            Field::new("match_field", Type::array(FIELD_RULE), "Rules such as `exact:type=vzdump,replication`.")
                .wire("match-field"),
            Field::new("match_calendar", Type::array(TIME_SPAN), "Rules such as `mon..fri 9:00-17:00`.")
                .wire("match-calendar"),
            Field::new("mode", Type::Enum(&["all", "any"]), "How many of its rules have to hold.").default("all"),
            Field::new("invert_match", Type::Bool, "Match what its rules do not.").wire("invert-match").default("0"),
            super::comment(),
            Field::new("disable", Type::Bool, "Keep it defined, and match nothing.").default("0"),
            Lifecycle::field(),
        ];
        Schema::new("notification_matcher", "A route for notifications. Without rules, it matches all.", fields)
    }

    fn is_untouched_default(row: &Json) -> bool {
        super::is_untouched_default(row)
    }

    fn locks() -> Vec<Lock> {
        super::locks()
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        if attributes.texts("match_calendar").into_iter().any(ends_before_it_starts) {
            let problem = Problem::new("match_calendar", "a span of `match_calendar` ends before it starts");
            problems.push(problem.hint("write a night as two spans, with `mode: any`"));
        }
        let mut rules: Vec<String> = attributes.texts("match_field").into_iter().map(trimmed).collect();
        if rules.iter().any(|rule| has_bad_regex(rule)) {
            problems.push(Problem::new("match_field", "a rule of `match_field` has no valid regular expression"));
        }
        if !rules.is_empty() {
            rules.sort();
            let marks = attributes.value("match_field").marks;
            attributes.set("match_field", Value::list(rules.into_iter().map(Value::from)).marked(marks));
        }
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        super::links(attributes)
    }

    /// Several rules for the severity that all have to hold are not the one rule that has all their words.
    fn respell(row: &Json, attributes: &mut Attributes) {
        let rules: Vec<&str> = row["match-severity"].rows().iter().filter_map(Json::as_str).collect();
        if rules.len() > 1 && row.text("mode") != Some("any") {
            attributes.set("match_severity", rules.join(" and "));
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, _: &Diff) -> Result<()> {
        super::check_name::<Targets>(preflight, resource).await
    }

    fn loss_without_target(key: &Key) -> String {
        format!("the notifications that {key} sends to it")
    }
}
