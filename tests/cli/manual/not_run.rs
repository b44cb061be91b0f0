//! The commands that the manual shows and no test can run, from `tests/data/manual/not-run.txt`.

use regex::Regex;

use super::page::ROOT;

pub struct NotRun {
    pub prefixes: Vec<String>,
}

impl NotRun {
    pub fn read() -> Self {
        let text = std::fs::read_to_string(format!("{ROOT}/tests/data/manual/not-run.txt")).unwrap();
        let prefix = |line: &str| line.rsplit_once(" | ").unwrap_or_else(|| panic!("no reason in {line:?}")).0.into();
        Self { prefixes: text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(prefix).collect() }
    }

    /// The entry that exempts this command. No other program's entry exempts a call of pxctl later in the line.
    pub fn entry_for(&self, line: &str) -> Option<&str> {
        let lead = Regex::new(r"^(\w+=(\$\([^)]*\)|\S*) +)*(sudo )?").unwrap();
        let command = lead.replace(line, "");
        let calls_pxctl = Regex::new(r"([|;&(] *|sudo )pxctl ").unwrap().is_match(&command);
        let mut prefixes = self.prefixes.iter().map(String::as_str);
        prefixes.find(|prefix| command.starts_with(prefix) && (!calls_pxctl || prefix.starts_with("pxctl ")))
    }
}
