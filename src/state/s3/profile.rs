//! A profile of the AWS files `config` and `credentials`.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use crate::model::decode_text;

/// The settings of one section. One that is nested under another is named `outer.inner`.
pub type Settings = HashMap<String, String>;

/// Reads the sections of a file. The error is the number of a line, whose text may hold a key.
fn parse(text: &str) -> Result<HashMap<String, Settings>, usize> {
    let mut sections: HashMap<String, Settings> = HashMap::new();
    let mut section = None;
    // The setting without a value under which deeper lines are nested, and its own depth.
    let mut outer: Option<(String, usize)> = None;
    for (index, line) in text.lines().enumerate() {
        let depth = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = Some(name.split_whitespace().collect::<Vec<_>>().join(" "));
            outer = None;
            continue;
        }
        let (section, (name, value)) = section.clone().zip(line.split_once('=')).ok_or(index + 1)?;
        let (mut name, value) = (name.trim().to_lowercase(), value.trim());
        match &outer {
            Some((outer, outer_depth)) if depth > *outer_depth => name = format!("{outer}.{name}"),
            _ => outer = value.is_empty().then(|| (name.clone(), depth)),
        }
        if !value.is_empty() {
            sections.entry(section).or_default().insert(name, value.to_owned());
        }
    }
    Ok(sections)
}

/// A file that is not there has no sections.
fn read(path: Option<&Path>) -> Result<HashMap<String, Settings>, String> {
    let Some(path) = path else { return Ok(HashMap::new()) };
    let file = path.display();
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(HashMap::new()),
        Err(error) => return Err(format!("cannot read {file}: {error}")),
    };
    let text = decode_text(&bytes).map_err(|error| format!("cannot read {file}: {error}"))?;
    parse(&text).map_err(|line| format!("line {line} of {file} is neither a [section] nor a NAME = VALUE within one"))
}

/// The settings of the profile `name` from both files, with those of the `services` section that it names. Returns
/// `None` if neither file has that profile.
pub fn load(name: &str, config: Option<&Path>, credentials: Option<&Path>) -> Result<Option<Settings>, String> {
    let mut config = read(config)?;
    let mut found = config.remove(&format!("profile {name}"));
    if found.is_none() && name == "default" {
        found = config.remove(name);
    }
    if let Some(keys) = read(credentials)?.remove(name) {
        found.get_or_insert_default().extend(keys);
    }
    if let Some(settings) = &mut found
        && let Some(services) = settings.get("services").and_then(|name| config.remove(&format!("services {name}")))
    {
        settings.extend(services);
    }
    Ok(found)
}
