//! Replacing parts of a manifest, and leaving every other byte of its file as it is.

use std::ops::Range;

use crate::manifest::insert::{encode_like, line_end};
use crate::manifest::source::with_unix_line_ends;
use crate::model::decode_text;

/// Text that takes the place of a range of a source. Both have `\n` line ends.
#[derive(Clone, Debug)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    pub(super) fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }

    pub(super) fn insert(at: usize, text: impl Into<String>) -> Self {
        Self::new(at..at, text)
    }
}

/// `text` with the splices made. `None` if any two overlap.
pub fn splice_text(text: &str, splices: &[Splice]) -> Option<String> {
    let mut sorted: Vec<&Splice> = splices.iter().collect();
    sorted.sort_by_key(|splice| (splice.range.start, splice.range.end));
    let (mut spliced, mut done) = (String::new(), 0);
    for splice in sorted {
        spliced += text.get(done..splice.range.start)?;
        spliced += &splice.text;
        done = splice.range.end;
    }
    Some(spliced + text.get(done..)?)
}

/// The same for the bytes of the file that was read as `source`, in that file's encoding and line ends. `None` also if
/// the file no longer says that.
pub fn splice_file(bytes: &[u8], source: &str, splices: &[Splice]) -> Option<Vec<u8>> {
    let text = decode_text(bytes).ok().filter(|text| with_unix_line_ends(text) == source)?;
    // Where in `source` each line end stands that has two characters in the file.
    let doubled: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let in_file = |offset: usize| offset + doubled.partition_point(|at| *at < offset);
    let converted = |splice: &Splice| {
        let range = in_file(splice.range.start)..in_file(splice.range.end);
        Splice::new(range, splice.text.replace('\n', line_end(&text)))
    };
    let spliced = splice_text(&text, &splices.iter().map(converted).collect::<Vec<_>>())?;
    let mark = bytes.get(..bytes.len().checked_sub(encode_like(bytes, &text).len())?)?;
    Some([mark, &encode_like(bytes, &spliced)].concat())
}
