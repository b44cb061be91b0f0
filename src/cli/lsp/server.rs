//! Answering an editor's messages.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};
use url::Url;

use super::buffer::{self, Buffer};
use super::protocol::{self, DocumentParameters, Fault, FaultCode, markdown, path_of};
use super::transport;
use crate::cli::failure::Exit;
use crate::editor::{Location, Problem, Project};
use crate::manifest::canonical;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    Serving,
    ShutDown,
}

/// Every map of files goes by canonical paths.
pub struct Server {
    project: Project,
    phase: Phase,
    /// The editor can report the files that change on disk.
    can_watch: bool,
    buffers: BTreeMap<PathBuf, Buffer>,
    /// What the editor shows now.
    published: BTreeMap<PathBuf, Vec<Problem>>,
    /// The files that were edited since then. It is `None` as long as nothing at all has changed.
    edited: Option<BTreeSet<PathBuf>>,
}

impl Server {
    pub fn new(project: Project) -> Self {
        Self {
            project,
            phase: Phase::Starting,
            can_watch: false,
            buffers: BTreeMap::new(),
            published: BTreeMap::new(),
            edited: None,
        }
    }

    pub fn exit_code(&self) -> Exit {
        if self.phase == Phase::ShutDown { Exit::Done } else { Exit::Error }
    }

    /// Handles one message, and says whether to go on.
    pub fn receive(&mut self, message: Result<Json, String>) -> ControlFlow<()> {
        let message = match message {
            Ok(message) => message,
            Err(why) => {
                reply(&Json::Null, Err(FaultCode::NoJson.because(why)));
                return ControlFlow::Continue(());
            }
        };
        let (id, parameters) = (message.get("id"), &message["params"]);
        match (message["method"].as_str(), id) {
            (Some("exit"), _) => return ControlFlow::Break(()),
            (Some(method), Some(id)) => reply(id, guarded(|| self.request(method, parameters))),
            (Some(method), None) if self.phase == Phase::Serving => {
                if let Err(fault) = guarded(|| self.notification(method, parameters)) {
                    tracing::warn!("ignoring {method}: {}", fault.message);
                }
            }
            (Some(_), None) => {}
            (None, _) if message.get("result").or(message.get("error")).is_some() => {}
            (None, id) => {
                reply(id.unwrap_or(&Json::Null), Err(FaultCode::InvalidRequest.because("the message has no method")))
            }
        }
        ControlFlow::Continue(())
    }

    fn request(&mut self, method: &str, parameters: &Json) -> Result<Json, Fault> {
        let answer = match (self.phase, method) {
            (Phase::Starting, "initialize") => return Ok(self.initialize(parameters)),
            (Phase::Starting, _) => return Err(FaultCode::NotInitialized.because("send `initialize` first")),
            (Phase::ShutDown, _) => return Err(FaultCode::InvalidRequest.because("the server has been shut down")),
            (Phase::Serving, "shutdown") => {
                self.phase = Phase::ShutDown;
                return Ok(Json::Null);
            }
            (Phase::Serving, "textDocument/completion") => Self::completion,
            (Phase::Serving, "textDocument/hover") => Self::hover,
            (Phase::Serving, "textDocument/definition") => Self::definition,
            (Phase::Serving, "textDocument/formatting") => Self::formatting,
            (Phase::Serving, _) => {
                return Err(FaultCode::UnknownMethod.because(format!("pxctl does not answer {method}")));
            }
        };
        let DocumentParameters { text_document, position, .. } = document_parameters(parameters)?;
        let buffer = path_of(&text_document.uri).and_then(|path| self.buffers.get(&canonical(&path)));
        let answer = buffer.and_then(|buffer| answer(self, buffer, position.map_or(0, |it| buffer.offset(it))));
        Ok(answer.unwrap_or_default())
    }

    fn initialize(&mut self, parameters: &Json) -> Json {
        let folders = parameters["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        self.project.folders =
            folders.chain([&parameters["rootUri"]]).filter_map(|uri| path_of(uri.as_str()?)).collect();
        self.can_watch =
            parameters["capabilities"]["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true;
        self.phase = Phase::Serving;
        protocol::capabilities()
    }

    fn notification(&mut self, method: &str, parameters: &Json) -> Result<(), Fault> {
        match method {
            "initialized" if self.can_watch => transport::write(protocol::watch_request()),
            "textDocument/didOpen" | "textDocument/didChange" => self.edit(document_parameters(parameters)?),
            "textDocument/didClose" => self.close(&document_parameters(parameters)?.text_document.uri),
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {
                self.project.forget_disk();
                self.edited.get_or_insert_default();
            }
            _ => {}
        }
        Ok(())
    }

    fn edit(&mut self, DocumentParameters { text_document: document, content_changes, .. }: DocumentParameters) {
        let Some(path) = path_of(&document.uri) else { return };
        let key = canonical(&path);
        if let Some(text) = &document.text {
            self.project.forget_disk();
            self.buffers.insert(key.clone(), Buffer::new(document.uri, path, text));
        }
        let Some(buffer) = self.buffers.get_mut(&key) else { return };
        content_changes.into_iter().for_each(|change| buffer.change(change));
        buffer.version = document.version.unwrap_or_default();
        self.project.edit(&buffer.path, &buffer.text);
        self.edited.get_or_insert_default().insert(key);
    }

    fn close(&mut self, uri: &str) {
        let Some(path) = path_of(uri) else { return };
        // It is cleared under the editor's own spelling, and is published again if its stack is still open.
        self.publish(&canonical(&path), &[]);
        self.published.remove(&canonical(&path));
        self.buffers.remove(&canonical(&path));
        self.project.close(&path);
        self.edited.get_or_insert_default();
    }

    fn completion(&self, buffer: &Buffer, offset: usize) -> Option<Json> {
        let (word, suggestions) = self.project.complete(&buffer.path, offset)?;
        let word = buffer.span_in(&buffer.text, &word);
        Some(suggestions.iter().map(|suggestion| protocol::completion_item(suggestion, word)).collect())
    }

    fn hover(&self, buffer: &Buffer, offset: usize) -> Option<Json> {
        let (word, text) = self.project.hover(&buffer.path, offset)?;
        Some(json!({ "contents": markdown(&text), "range": buffer.span_in(&buffer.text, &word) }))
    }

    fn definition(&self, buffer: &Buffer, offset: usize) -> Option<Json> {
        Some(self.location(&self.project.definition(&buffer.path, offset)?))
    }

    fn formatting(&self, buffer: &Buffer, _: usize) -> Option<Json> {
        let text = self.project.formatted(&buffer.path)?;
        if text == buffer.text {
            return Some(json!([]));
        }
        let all = buffer.span_in(&buffer.text, &(0..buffer.text.len()));
        Some(json!([{ "range": all, "newText": text.replace('\n', buffer.line_end) }]))
    }

    fn uri(&self, path: &Path) -> String {
        let path = canonical(path);
        let saved = || Url::from_file_path(&path).map(String::from).unwrap_or_default();
        self.buffers.get(&path).map_or_else(saved, |buffer| buffer.uri.clone())
    }

    fn location(&self, Location { path, text, range }: &Location) -> Json {
        let buffer = self.buffers.get(&canonical(path));
        let span = buffer.map_or_else(|| buffer::span(text, range), |buffer| buffer.span_in(text, range));
        json!({ "uri": self.uri(path), "range": span })
    }

    /// Sends the diagnostics of each file that was edited, and of each other whose diagnostics are new.
    pub fn publish_diagnostics(&mut self) {
        let Some(edited) = self.edited.take().filter(|_| self.phase == Phase::Serving) else { return };
        let Ok(problems) = guarded(|| Ok(self.project.problems())) else { return };
        let files: BTreeSet<&PathBuf> = self.published.keys().chain(problems.keys()).collect();
        let others =
            files.into_iter().filter(|it| !edited.contains(*it) && problems.get(*it) != self.published.get(*it));
        for file in others.chain(&edited) {
            self.publish(file, problems.get(file).map_or(&[], Vec::as_slice));
        }
        self.published = problems;
    }

    fn publish(&self, file: &Path, problems: &[Problem]) {
        let related =
            |(location, label): &(Location, String)| json!({ "location": self.location(location), "message": label });
        let diagnostic = |problem: &Problem| {
            json!({
                "range": self.location(&problem.location)["range"],
                "severity": if problem.is_error { 1 } else { 2 },
                "source": "pxctl",
                "message": problem.message,
                "relatedInformation": problem.related.iter().map(related).collect::<Json>(),
            })
        };
        let mut parameters =
            json!({ "uri": self.uri(file), "diagnostics": problems.iter().map(diagnostic).collect::<Json>() });
        if let Some(buffer) = self.buffers.get(file) {
            parameters["version"] = buffer.version.into();
        }
        transport::write(json!({ "method": "textDocument/publishDiagnostics", "params": parameters }));
    }
}

fn document_parameters(parameters: &Json) -> Result<DocumentParameters, Fault> {
    // The parser's message may quote the document.
    serde::Deserialize::deserialize(parameters)
        .map_err(|_| FaultCode::InvalidParameters.because("the parameters are not as the protocol has them"))
}

/// Keeps a bug in one answer from ending the editor's session. Stderr has its message.
fn guarded<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(FaultCode::Internal.because("pxctl has a bug; see its log")))
}

fn reply(id: &Json, outcome: Result<Json, Fault>) {
    transport::write(match outcome {
        Ok(result) => json!({ "id": id, "result": result }),
        Err(Fault { code, message }) => json!({ "id": id, "error": { "code": code as i32, "message": message } }),
    });
}
