//! Turning the bytes of a user's file into text.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Bytes that are not text from some place on. The message gives that place, and nothing of the content.
#[derive(Debug, thiserror::Error)]
#[error("line {} is neither UTF-8 nor UTF-16 with a byte order mark", .before.matches('\n').count() + 1)]
pub struct NotText {
    /// The text up to the first fault.
    pub before: String,
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. The mark is left out.
pub fn decode_text(bytes: &[u8]) -> Result<String, NotText> {
    let mut utf8 = Vec::with_capacity(bytes.len());
    let read = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes).read_to_end(&mut utf8);
    let valid = utf8.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // UTF-16 without a mark passes for UTF-8 with NULs. The decoder turns broken UTF-16 into U+FFFD, so that
    // character is the author's own only in bytes that went through unchanged.
    let faults: &[char] = if bytes.ends_with(&utf8) { &['\0'] } else { &['\0', char::REPLACEMENT_CHARACTER] };
    let before = valid[..valid.find(faults).unwrap_or(valid.len())].to_owned();
    if read.is_ok() && before.len() == utf8.len() { Ok(before) } else { Err(NotText { before }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn little_endian(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn utf8_and_marked_utf16_give_the_same_text() {
        for text in ["", "a", "a: Grüße 🦀\r\n"] {
            let marked = format!("\u{feff}{text}");
            let big_endian = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.into(), marked.clone().into(), little_endian(&marked), big_endian] {
                assert_eq!(decode_text(&bytes).unwrap(), text, "{bytes:x?}");
            }
        }
    }

    #[test]
    fn a_replacement_character_in_utf8_is_kept() {
        assert_eq!(decode_text("\u{feff}a\u{fffd}".as_bytes()).unwrap(), "a\u{fffd}");
    }

    #[test]
    fn anything_else_is_refused_at_its_first_fault() {
        let start = little_endian("\u{feff}a\nb");
        for (bytes, before) in [
            (b"a\nb\xe9c".to_vec(), "a\nb"),
            (b"\xef\xbb\xbfa\nb\xe9c".to_vec(), "a\nb"),
            ([&start[..], b"\x00\xd8c\x00"].concat(), "a\nb"),
            ([&start[..], b"\x00\xd8"].concat(), "a\nb"),
            ([&start[..], b"c"].concat(), "a\nb"),
            (little_endian("a: 1"), "a"),
        ] {
            assert_eq!(decode_text(&bytes).unwrap_err().before, before, "{bytes:x?}");
        }
        assert!(decode_text(b"a\nb\xe9").unwrap_err().to_string().starts_with("line 2 is neither"));
    }
}
