//! `pxctl lsp`, driven as an editor would. `tests/lsp` does the same with a client library.

mod assistance;
mod diagnostics;
mod protocol;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Command, Stdio};

use url::Url;

use crate::support::*;

struct Editor<'a> {
    lab: &'a Lab,
    server: Guard,
    output: BufReader<ChildStdout>,
    /// The last ID or version that was sent.
    number: u64,
    /// The latest diagnostics, by URI.
    diagnostics: BTreeMap<String, Value>,
    /// All that the server has sent.
    heard: String,
}

impl<'a> Editor<'a> {
    fn spawn(lab: &'a Lab) -> Self {
        let mut command = Command::new(binary());
        command.args(["lsp", "--stdio"]).current_dir(lab.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("PXCTL_ENDPOINT", &lab.access.endpoint).env("PXCTL_TOKEN", &lab.access.token);
        command.env("PXCTL_FINGERPRINT", &lab.access.fingerprint);
        let mut server = Guard(command.spawn().unwrap());
        let output = BufReader::new(server.0.stdout.take().unwrap());
        Self { lab, server, output, number: 0, diagnostics: BTreeMap::new(), heard: String::new() }
    }

    fn start(lab: &'a Lab) -> Self {
        let mut editor = Self::spawn(lab);
        editor.request("initialize", json!({ "rootUri": editor.uri(""), "capabilities": {} }));
        editor.notify("initialized", json!({}));
        editor
    }

    fn uri(&self, name: &str) -> String {
        Url::from_file_path(self.lab.path("").canonicalize().unwrap().join(name)).unwrap().into()
    }

    fn write(&mut self, bytes: &[u8]) {
        self.server.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    fn send(&mut self, body: impl ToString) {
        let body = body.to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    fn notify(&mut self, method: &str, parameters: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": parameters }));
    }

    /// Reads up to the first message that is `wanted`.
    fn wait(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut header = String::new();
            self.output.read_line(&mut header).unwrap();
            let length: usize =
                header.strip_prefix("Content-Length: ").expect("the server has left").trim().parse().unwrap();
            let mut body = vec![0; length + 2];
            self.output.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            self.heard += &message.to_string();
            if let Some(uri) = message["params"]["uri"].as_str() {
                self.diagnostics.insert(uri.to_owned(), message["params"]["diagnostics"].clone());
            }
            if wanted(&message) {
                return message;
            }
        }
    }

    /// The whole response.
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.number += 1;
        let id = self.number;
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": parameters }));
        self.wait(|message| message["id"] == id)
    }

    fn request(&mut self, method: &str, parameters: Value) -> Value {
        let response = self.call(method, parameters);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    /// Sends a notification about a new version of a file, and waits for its diagnostics.
    fn revise(&mut self, method: &str, name: &str, mut parameters: Value) {
        self.number += 1;
        let (uri, version) = (self.uri(name), self.number);
        parameters["textDocument"]["uri"] = uri.as_str().into();
        parameters["textDocument"]["version"] = version.into();
        self.notify(method, parameters);
        self.wait(|message| message["params"]["uri"] == uri && message["params"]["version"] == version);
    }

    fn open(&mut self, name: &str, text: &str) {
        self.revise("textDocument/didOpen", name, json!({ "textDocument": { "languageId": "any", "text": text } }));
    }

    fn change(&mut self, name: &str, text: &str) {
        self.revise("textDocument/didChange", name, json!({ "contentChanges": [{ "text": text }] }));
    }

    /// Each of a file's diagnostics as `line:start-end message`, counted from 0.
    fn problems(&self, name: &str) -> Vec<String> {
        let all = self.diagnostics.get(&self.uri(name)).and_then(Value::as_array).into_iter().flatten();
        all.map(|it| format!("{} {}", place(&it["range"]), it["message"].as_str().unwrap())).collect()
    }

    /// Opens a text, and asks about the place where it has a `‸`.
    fn ask(&mut self, method: &str, name: &str, marked: &str) -> Value {
        let before = marked.split('‸').next().unwrap();
        let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
        self.open(name, &marked.replace('‸', ""));
        let position = json!({ "line": before.matches('\n').count(), "character": character });
        let parameters = json!({ "textDocument": { "uri": self.uri(name) }, "position": position });
        self.request(&format!("textDocument/{method}"), parameters)
    }
}

fn place(range: &Value) -> String {
    format!("{}:{}-{}", range["start"]["line"], range["start"]["character"], range["end"]["character"])
}
