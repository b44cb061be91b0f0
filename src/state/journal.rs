//! The journal: each step is entered before it is sent, so that the next run can find out how it ended.

use serde::{Deserialize, Serialize};

/// A step about to be sent. Its parameters are never journalled.
pub struct StepIntent<'a> {
    pub actor: &'a str,
    pub step: &'a str,
    /// The method and path.
    pub request: &'a str,
    /// The node and ID by which its task can be found if the reply is lost.
    pub task: Option<(&'a str, &'a str)>,
}

/// A step in the journal whose outcome has not been recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    pub id: i64,
    pub time: String,
    pub actor: String,
    pub address: String,
    pub step: String,
    pub request: String,
    pub node: Option<String>,
    pub subject: Option<String>,
    pub task: Option<String>,
}

impl JournalEntry {
    /// The node and ID by which its task can be found.
    pub fn lookup(&self) -> Option<(&str, &str)> {
        self.node.as_deref().zip(self.subject.as_deref())
    }
}
