//! The encodings and line ends that editors save text in.

use std::path::Path;
use std::sync::Arc;

use crate::expr::read_limited;
use crate::model::{Diagnostic, FileId, SourceFile, Sources, Span};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// Without a byte order mark, UTF-16 shows in the zero byte of its first character, which in a
    /// manifest is ASCII.
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Self::Utf16Le,
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// The text without its byte order mark, or as an error the part before the first fault.
    pub fn decode(self, bytes: &[u8]) -> Result<String, String> {
        let (mut text, is_whole) = match self {
            Self::Utf8 => {
                let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid.to_owned(), valid.len() == bytes.len())
            }
            Self::Utf16Le | Self::Utf16Be => {
                let unit = if matches!(self, Self::Utf16Le) { u16::from_le_bytes } else { u16::from_be_bytes };
                let units = bytes.as_chunks().0.iter().copied().map(unit);
                let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
                let is_whole = text.encode_utf16().count() * 2 == bytes.len();
                (text, is_whole)
            }
        };
        if text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        match text.find('\0') {
            Some(at) => Err(text[..at].to_owned()),
            None if is_whole => Ok(text),
            None => Err(text),
        }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.as_bytes().to_vec(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

pub fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads a file and adds it to the sources.
pub fn read_source(path: &Path, confidential: bool, sources: &mut Sources) -> Result<(FileId, Arc<str>), Diagnostic> {
    let bytes =
        read_limited(path).map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", path.display())))?;
    let decoded = Encoding::of(&bytes).decode(&bytes);
    let (Ok(text) | Err(text)) = &decoded;
    let text: Arc<str> = with_unix_line_ends(text).into();
    let file = sources.add(SourceFile { path: path.to_owned(), text: text.clone(), confidential });
    match decoded {
        Ok(_) => Ok((file, text)),
        Err(_) => Err(Diagnostic::error("from here on, the file is neither UTF-8 nor UTF-16 text")
            .at(Span::new(file, text.len()..text.len()))
            .hint("save it as UTF-8")),
    }
}
