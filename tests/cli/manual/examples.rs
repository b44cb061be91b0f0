//! The example values of the manual, and what a test puts in their place.

use regex::Regex;

use crate::support::*;

pub const FINGERPRINT: &str = "C0:76:90:…";

/// Examples of values that the reader copies from the screen, each with the pattern that finds the real one.
const COPIED: [(&str, &str); 3] = [
    ("5c1e-90ab-37d4", r"--approve ([0-9a-f-]{14})"),
    ("3de31263c31696de", r"state rebuild ([0-9a-f]{16})"),
    ("vzdump-qemu-104-2026_03_14-02_00_05.vma.zst", r"(vzdump-qemu-104-[\w-]+\.vma[.a-z]*[a-z])"),
];

pub struct Examples {
    values: Vec<(&'static str, String)>,
}

impl Examples {
    pub fn new(lab: &Lab) -> Self {
        let values = vec![
            ("https://pve1.example.net:8006", lab.access.endpoint.clone()),
            (FINGERPRINT, lab.access.fingerprint.clone()),
            ("THE-TOKEN", lab.access.token.clone()),
            ("/usr/bin/pxctl", "pxctl".into()),
            ("/srv/infra", ".".into()),
            ("--listen 9470", "--listen 127.0.0.1:0".into()),
        ];
        Self { values }
    }

    pub fn add_stores(&mut self, database: &Database, bucket: &Bucket) {
        let [_, (_, key), (_, secret)] = bucket.variables();
        self.values.extend([
            ("postgres://pxctl:PASSWORD@db.example.net/infra", database.url()),
            ("https://s3.example.net", bucket.endpoint()),
            ("s3://infra/pxctl", bucket.url()),
            ("AWS_ACCESS_KEY_ID=…", format!("AWS_ACCESS_KEY_ID={key}")),
            ("AWS_SECRET_ACCESS_KEY=…", format!("AWS_SECRET_ACCESS_KEY={secret}")),
        ]);
    }

    pub fn copy_from(&mut self, screen: &str) {
        for (example, pattern) in COPIED {
            if let Some(found) = Regex::new(pattern).unwrap().captures(screen) {
                self.values.retain(|(own, _)| *own != example);
                self.values.push((example, found[1].to_owned()));
            }
        }
    }

    pub fn fill_in(&self, text: &str) -> String {
        self.values.iter().fold(text.to_owned(), |text, (example, value)| text.replace(example, value))
    }

    /// Whether a line still names a server or a folder outside the test once the examples are replaced.
    pub fn leads_outside(&self, line: &str) -> bool {
        let rest = self.values.iter().fold(line.to_owned(), |text, (example, _)| text.replace(example, "example"));
        let outside = r#"://|\.example\.(net|com|org)|(^|[\s>="'])/(etc|usr|var|srv|opt|root|home|tmp)\b"#;
        Regex::new(outside).unwrap().is_match(&rest)
    }
}
