//! What a conversion of Terraform's code has come to.

use std::collections::BTreeMap;
use std::path::Path;

use super::style::{count, safe, table};
use crate::convert::{Concern, Conversion, Note};

/// From the least pressing to the most, which so ends up nearest to the prompt.
const HEADINGS: [(Concern, &str); 4] = [
    (Concern::NotNeeded, "Not needed, and kept as comments"),
    (Concern::Differs, "Converted, with a difference"),
    (Concern::NotConverted, "Not converted, and kept as comments"),
    (Concern::NeedsValue, "New variables, which need values before a plan"),
];

fn row(note: &Note) -> [String; 2] {
    match note.line {
        0 => [format!("  {}", note.file.display()), String::new()],
        line => [format!("  {}:{line}", note.file.display()), note.subject.clone()],
    }
}

pub fn conversion_text(conversion: &Conversion, out: &Path) -> String {
    let mut text = String::new();
    for (concern, heading) in HEADINGS {
        let mut by_reason: BTreeMap<&str, Vec<&Note>> = BTreeMap::new();
        for note in conversion.notes.iter().filter(|note| note.concern == concern) {
            by_reason.entry(&note.reason).or_default().push(note);
        }
        if by_reason.is_empty() {
            continue;
        }
        text.push_str(&format!("{heading}:\n"));
        for (reason, notes) in by_reason {
            text.push_str(&format!("  {}\n{}", safe(reason), table(notes.into_iter().map(row))));
        }
        text.push('\n');
    }
    text + &format!(
        "Converted {} of {}, into {} in {}.\n",
        conversion.converted_blocks,
        count(conversion.proxmox_blocks, "Proxmox resource block"),
        count(conversion.manifests, "manifest"),
        safe(out.display())
    )
}
