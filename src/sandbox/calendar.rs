//! Schedules such as `mon..fri 02:30` or `*/15`: Proxmox's subset of systemd's calendar events, read as UTC.

use chrono::{DateTime, Datelike};

const DAY: u64 = 86_400;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The values that each part of a moment may have, in ascending order.
pub struct Schedule {
    weekdays: Vec<u32>,
    date: [Vec<u32>; 3],
    time: [Vec<u32>; 3],
}

/// Reads a list of values, ranges and repetitions, such as `1,3..5,10/2`.
fn values(text: &str, min: u32, max: u32, read: fn(&str) -> Option<u32>) -> Option<Vec<u32>> {
    let mut all = Vec::new();
    for item in text.split(',') {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once("..") {
            Some((first, last)) => (read(first)?, read(last)?),
            None if range == "*" => (min, max),
            None => (read(range)?, if step.is_some() { max } else { read(range)? }),
        };
        let step = step.map_or(Some(1), |step| step.parse().ok().filter(|step| *step > 0))?;
        if first < min || last < first || max < last {
            return None;
        }
        all.extend((first..=last).step_by(step));
    }
    all.sort_unstable();
    all.dedup();
    Some(all)
}

fn numbers(text: &str, min: u32, max: u32) -> Option<Vec<u32>> {
    values(text, min, max, |number| number.parse().ok())
}

fn weekday(name: &str) -> Option<u32> {
    (0..).zip(WEEKDAYS).find(|(_, day)| *day == name || day[..3] == *name).map(|(number, _)| number)
}

impl Schedule {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let text = match text.trim().trim_end_matches(" utc") {
            "" => return None,
            "minutely" => "*:*",
            "hourly" => "*:0",
            "daily" => "0:0",
            "weekly" => "mon",
            "monthly" => "*-1",
            "quarterly" => "1/3-1",
            "semiannually" | "semi-annually" => "1,7-1",
            "yearly" | "annually" => "1-1",
            other => other,
        };
        let mut words = text.split_whitespace().peekable();
        let weekdays = words.next_if(|word| word.starts_with(char::is_alphabetic)).unwrap_or("*");
        let (year, month, day) =
            match *words.next_if(|word| word.contains('-')).unwrap_or("*-*").split('-').collect::<Vec<_>>() {
                [month, day] => ("*", month, day),
                [year, month, day] => (year, month, day),
                _ => return None,
            };
        let (hour, minute, second) = match *words.next().unwrap_or("0:0").split(':').collect::<Vec<_>>() {
            [minute] => ("*", minute, "0"),
            [hour, minute] => (hour, minute, "0"),
            [hour, minute, second] => (hour, minute, second),
            _ => return None,
        };
        words.next().is_none().then_some(Self {
            weekdays: values(weekdays, 0, 6, weekday)?,
            date: [numbers(year, 1970, 2200)?, numbers(month, 1, 12)?, numbers(day, 1, 31)?],
            time: [numbers(hour, 0, 23)?, numbers(minute, 0, 59)?, numbers(second, 0, 59)?],
        })
    }

    /// The first moment after `now`, looking far enough ahead for any leap day on any weekday.
    pub fn next(&self, now: u64) -> Option<u64> {
        let [hours, minutes, seconds] = &self.time;
        let suits = |midnight: &u64| {
            DateTime::from_timestamp(*midnight as i64, 0).is_some_and(|day| {
                self.weekdays.contains(&day.weekday().num_days_from_monday())
                    && self.date.iter().zip([day.year() as u32, day.month(), day.day()]).all(|(of, n)| of.contains(&n))
            })
        };
        (0..40 * 366).map(|days| (now / DAY + days) * DAY).filter(suits).find_map(|midnight| {
            let minutes = hours.iter().flat_map(|hour| minutes.iter().map(move |minute| hour * 60 + minute));
            let seconds = minutes.flat_map(|minute| seconds.iter().map(move |second| minute * 60 + second));
            seconds.map(|second| midnight + u64::from(second)).find(|moment| *moment > now)
        })
    }
}
