//! The outputs of the other stacks that a captured one reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::data::{OtherStacks, StackReference};
use crate::model::Value;
use crate::schema::Problem;

type Outputs = BTreeMap<String, Value>;

/// The outputs of each stack, by its name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CapturedStacks(pub BTreeMap<String, BTreeMap<String, serde_json::Value>>);

/// Reads the real states, and notes what it has read.
pub struct NotedStacks {
    real: Option<Arc<dyn OtherStacks>>,
    noted: Mutex<CapturedStacks>,
}

#[async_trait]
impl OtherStacks for CapturedStacks {
    async fn outputs(&self, stack: &StackReference<'_>) -> Result<Outputs, Problem> {
        let outputs = self.0.get(stack.name).ok_or_else(|| {
            Problem::new("", format!("the capture lacks the outputs of stack {}", stack.name))
                .hint("capture again with the manifests that read them")
        })?;
        Ok(outputs.iter().map(|(name, json)| (name.clone(), Value::from_json(json))).collect())
    }
}

impl NotedStacks {
    pub fn new(real: Option<Arc<dyn OtherStacks>>) -> Self {
        Self { real, noted: Mutex::default() }
    }

    pub fn noted(&self) -> CapturedStacks {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl OtherStacks for NotedStacks {
    async fn outputs(&self, stack: &StackReference<'_>) -> Result<Outputs, Problem> {
        let Some(real) = &self.real else { return CapturedStacks::default().outputs(stack).await };
        let outputs = real.outputs(stack).await?;
        let noted = outputs.iter().map(|(name, value)| (name.clone(), value.to_redacted_json())).collect();
        self.noted.lock().unwrap_or_else(PoisonError::into_inner).0.insert(stack.name.to_owned(), noted);
        Ok(outputs)
    }
}
