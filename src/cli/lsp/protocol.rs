//! The parts of the protocol's messages that the server reads or writes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use url::Url;

use crate::editor::{Suggestion, SuggestionKind};

/// Why a request gets no result.
pub struct Fault {
    pub code: FaultCode,
    pub message: String,
}

#[derive(Clone, Copy)]
pub enum FaultCode {
    NoJson = -32700,
    InvalidRequest = -32600,
    UnknownMethod = -32601,
    InvalidParameters = -32602,
    Internal = -32603,
    NotInitialized = -32002,
}

impl FaultCode {
    pub fn because(self, message: impl ToString) -> Fault {
        Fault { code: self, message: message.to_string() }
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

/// The protocol's `Range`.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

#[derive(Deserialize)]
pub struct Change {
    /// Without one, `text` is the whole document.
    pub range: Option<Span>,
    pub text: String,
}

#[derive(Deserialize)]
pub struct TextDocument {
    pub uri: String,
    pub version: Option<i64>,
    pub text: Option<String>,
}

/// The parameters of any method that is about one document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DocumentParameters {
    pub text_document: TextDocument,
    pub position: Option<Position>,
    #[serde(default)]
    pub content_changes: Vec<Change>,
}

/// Returns `None` for what is not a file on this machine.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub fn capabilities() -> Json {
    const WHOLE_TEXT: u8 = 1;
    json!({
        "capabilities": {
            "positionEncoding": "utf-16",
            "textDocumentSync": { "openClose": true, "change": WHOLE_TEXT, "save": true },
            "completionProvider": { "triggerCharacters": [".", "{", "\""] },
            "hoverProvider": true,
            "definitionProvider": true,
            "documentFormattingProvider": true,
        },
        "serverInfo": { "name": "pxctl", "version": env!("CARGO_PKG_VERSION") },
    })
}

/// Asks to be told of the files that change outside the editor.
pub fn watch_request() -> Json {
    let watchers = json!([{ "globPattern": "**/*.{yaml,yml,hcl,tfvars}" }, { "globPattern": "**/.pxctl/last.json" }]);
    let registration = json!({ "id": "files", "method": "workspace/didChangeWatchedFiles", "registerOptions": { "watchers": watchers } });
    json!({ "id": "watch", "method": "client/registerCapability", "params": { "registrations": [registration] } })
}

pub fn markdown(text: &str) -> Json {
    json!({ "kind": "markdown", "value": text })
}

pub fn completion_item(suggestion: &Suggestion, word: Span) -> Json {
    // The protocol's Module, Field, EnumMember, Variable and Function. Functions are many, so they come last.
    let (kind, rank) = match suggestion.kind {
        SuggestionKind::Section => (9, 1),
        SuggestionKind::Attribute => (5, 1),
        SuggestionKind::Value => (20, 0),
        SuggestionKind::Reference => (6, 1),
        SuggestionKind::Function => (3, 2),
    };
    let mut item = json!({
        "label": suggestion.label,
        "kind": kind,
        "sortText": format!("{rank}{}", suggestion.label),
        "textEdit": { "range": word, "newText": suggestion.text },
    });
    if !suggestion.doc.is_empty() {
        item["documentation"] = markdown(&suggestion.doc);
    }
    item
}
