//! The comment in a guest's description that proves whose it is.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::resource::Marker;

const OPENING: &str = "<!-- pxctl";
const CLOSING: &str = "-->";
const VERSION: u32 = 1;
/// What would end a value or the comment.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'<').add(b'>');

impl Marker {
    fn parse(fields: &str) -> Self {
        let mut marker = Self::default();
        for (name, value) in fields.split_whitespace().filter_map(|field| field.split_once('=')) {
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "stack" => marker.stack = value,
                "lineage" => marker.lineage = value,
                "address" => marker.address = value,
                "vmid" => marker.issued_for = value.parse().ok(),
                "protect" => marker.protect = value == "1",
                "retain" => marker.retain = value == "1",
                "token" => marker.token = value,
                _ => {}
            }
        }
        marker
    }

    /// Separates a description into the user's text and the marker issued for `vmid`, wherever that stands.
    pub fn split(description: &str, vmid: u32) -> (String, Option<Self>) {
        let (mut notes, mut found) = (String::new(), None);
        for line in description.split_inclusive('\n') {
            let mut kept = Cow::Borrowed(line);
            // The text on both sides of one may make up another, which must not stay in the notes.
            while let Some((before, (fields, after))) =
                kept.split_once(OPENING).and_then(|(before, tail)| Some((before, tail.split_once(CLOSING)?)))
            {
                let marker = Self::parse(fields);
                found = marker.issued_for.is_none_or(|issued| issued == vmid).then_some(marker).or(found);
                kept = [before, after].concat().into();
            }
            if kept.len() == line.len() || !kept.trim().is_empty() {
                notes += &kept;
            }
        }
        (notes.trim_end().to_owned(), found)
    }

    /// The last marker in a description, whichever VMID it was issued for.
    pub fn find(description: &str) -> Option<Self> {
        Some(Self::parse(description.rsplit_once(OPENING)?.1.split_once(CLOSING)?.0))
    }

    /// The user's text with the marker as its last line.
    pub fn join(notes: &str, marker: Option<&Self>) -> String {
        match marker {
            None => notes.to_owned(),
            Some(marker) if notes.is_empty() => marker.to_string(),
            Some(marker) => format!("{notes}\n\n{marker}"),
        }
    }

    pub fn occurs_in(text: &str) -> bool {
        text.contains(OPENING)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string().replace("--", "-%2D");
        write!(
            f,
            "{OPENING} v={VERSION} stack={} lineage={} address={} vmid={} protect={} retain={} token={} {CLOSING}",
            escape(&self.stack),
            escape(&self.lineage),
            escape(&self.address),
            self.issued_for.unwrap_or_default(),
            u8::from(self.protect),
            u8::from(self.retain),
            escape(&self.token),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marker(address: &str) -> Marker {
        let (stack, lineage, token) = ("home-lab".into(), "00ff".into(), "c0ffee".into());
        Marker { stack, lineage, address: address.into(), issued_for: Some(104), protect: true, retain: false, token }
    }

    #[test]
    fn format_1_is_read_and_written() {
        let text = "<!-- pxctl v=1 stack=home-lab lineage=00ff address=vm.web[\"a%20b\"] vmid=104 protect=1 retain=0 \
                    token=c0ffee -->";
        assert_eq!(marker("vm.web[\"a b\"]").to_string(), text);
        assert_eq!(Marker::split(text, 104), (String::new(), Some(marker("vm.web[\"a b\"]"))));
    }

    #[test]
    fn an_address_cannot_end_the_comment() {
        let marker = marker("vm.web[\"---> token=x\n<!-- pxctl é%41\"]");
        assert_eq!(Marker::split(&Marker::join("notes", Some(&marker)), 104), ("notes".into(), Some(marker)));
    }

    #[test]
    fn it_is_recognised_on_any_line() {
        let marker = marker("vm.web");
        assert_eq!(Marker::split(&format!("a\n{marker}\nb\n"), 104), ("a\nb".into(), Some(marker.clone())));
        assert_eq!(Marker::split(&format!("a {marker}b"), 104), ("a b".into(), Some(marker)));
    }

    #[test]
    fn none_is_left_in_the_notes() {
        assert_eq!(Marker::split("a <!<!-- pxctl vmid=105 -->-- pxctl vmid=105 -->", 104), ("a".into(), None));
    }

    #[test]
    fn one_copied_to_another_vmid_proves_nothing() {
        assert_eq!(Marker::split(&Marker::join("a", Some(&marker("vm.web"))), 105), ("a".into(), None));
    }
}
