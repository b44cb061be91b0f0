//! Calendar events as Proxmox reads them: `[WEEKDAYS] [[YEARS-]MONTHS-DAYS] [[HOURS:]MINUTES[:SECONDS]] [UTC]`.

use crate::kinds::text::latin1;
use crate::schema::{Attributes, Field, Problem};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "minutely", "hourly", "daily", "weekly", "monthly", "quarterly", "semiannually", "semi-annually", "yearly", "annually",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn field() -> Field {
    Field::new("schedule", latin1(128), "A calendar event, such as `mon..fri 02:30`.")
}

/// What is wrong with the attribute of [`field`].
pub fn problem(attributes: &Attributes) -> Option<Problem> {
    attributes.text("schedule").filter(|text| !text.is_empty() && !is_valid(text))?;
    let problem = Problem::new("schedule", "`schedule` is no calendar event that Proxmox reads");
    Some(problem.hint("write one such as `daily`, `sat 03:00`, `mon..fri 02:30` or `*-*-01 */4:00`"))
}

fn is_weekday(text: &str) -> bool {
    WEEKDAYS.iter().any(|day| text.eq_ignore_ascii_case(day) || text.eq_ignore_ascii_case(&day[..3]))
}

/// Whether it is `*`, `*/STEP`, or a list of `FIRST[..LAST][/STEP]`, with every number at most `most`.
fn is_numbers(text: &str, most: u32) -> bool {
    let number = |text: &str| text.parse::<u32>().ok().filter(|number| *number <= most && !text.starts_with('+'));
    let is_item = |item: &str| {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = range.split_once("..").unwrap_or((range, range));
        number(step).is_some() && number(first).zip(number(last)).is_some_and(|(first, last)| first <= last)
    };
    match text.strip_prefix("*/") {
        Some(step) => number(step).is_some_and(|step| step > 0),
        None => text == "*" || text.split(',').all(is_item),
    }
}

/// Whether the parts of `text` fit one of the `forms`, each of which has the highest number for each part.
fn fits(text: &str, separator: char, forms: &[&[u32]]) -> bool {
    let parts: Vec<&str> = text.split(separator).collect();
    let mut forms = forms.iter().filter(|form| form.len() == parts.len());
    forms.any(|form| parts.iter().zip(*form).all(|(part, most)| is_numbers(part, *most)))
}

fn is_date(text: &str) -> bool {
    fits(text, '-', &[&[2199, 12, 31], &[12, 31]])
}

/// What cannot be hours, Proxmox reads as minutes.
fn is_time(text: &str) -> bool {
    fits(text, ':', &[&[59], &[59, 59], &[23, 59, 59]])
}

fn is_valid(schedule: &str) -> bool {
    let event = schedule.strip_suffix("UTC").unwrap_or(schedule).trim_end();
    if WORDS.contains(&event) {
        return true;
    }
    let rest = event.trim_start_matches(|c: char| c.is_ascii_alphabetic() || ",.".contains(c));
    let days = &event[..event.len() - rest.len()];
    if !days.is_empty() && !days.split(',').flat_map(|range| range.splitn(2, "..")).all(is_weekday) {
        return false;
    }
    match rest.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [] => !days.is_empty(),
        [one] => is_date(one) || is_time(one),
        [date, time] => is_date(date) && is_time(time),
        _ => false,
    }
}

/// A schedule that names a year stops with it. No other part of one has four digits.
pub fn has_year(schedule: &str) -> bool {
    schedule.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() == 4)
}

#[cfg(test)]
mod tests {
    use super::is_valid;

    #[test]
    fn only_what_proxmox_reads_is_valid() {
        let valid = "daily|daily UTC|3:00|21:00 UTC|*/30|*/2:00|2,22:30|mon..fri 02:30|Sat,sunday|fri..mon 7..18/2:00/15|\
                     sat *-1..7 15:00|*-*-01|2031-01-01 00:00:30|12-24|25:00";
        for schedule in valid.split('|') {
            assert!(is_valid(schedule), "{schedule}");
        }
        let invalid = "|UTC|Daily|daily 02:00|nightly|mon-fri 02:30|mon, tue|0 2 * * *|02:60|24:00:00|2am|18..7:00|*/0|\
                       *-13-01|02:00 mon|02:30 CET|+2:00|mon..|*,2:00";
        for schedule in invalid.split('|') {
            assert!(!is_valid(schedule), "{schedule}");
        }
    }
}
