//! Evaluating an expression against a stack. It changes nothing, and takes no lock.

use super::{Error, Event, Result, Workspace};
use crate::eval::{Item, Values, Variables, stop_on_errors};
use crate::expr::Expr;
use crate::expr::syntax::{Origin, parse_expression};
use crate::model::{SourceFile, Value};
use crate::plan::{self, Options};

/// The value of an expression.
pub struct Answer {
    pub value: Value,
    /// Why the cluster or the state could not be read. The value then comes from the manifests alone.
    pub unread: Option<Error>,
}

fn value_of(values: &mut Values, expr: &Expr) -> Result<Value> {
    values.publish_outputs();
    let value = values.evaluate(expr, 0, None);
    stop_on_errors(std::mem::take(&mut values.diagnostics))?;
    Ok(value)
}

impl Workspace {
    /// Evaluates `text` as a plan would. It reads the cluster only if the expression needs a resource or a data source,
    /// and opens no ephemeral but for the login.
    pub async fn evaluate(&mut self, text: &str) -> Result<Answer> {
        let expr = self.parse(text)?;
        let needed = self.stack.expect_question(&expr)?;
        let is_in_cluster = |node: &usize| matches!(self.stack.item(*node), Item::Resource(..) | Item::Data(..));
        let mut unread = None;
        if (0..needed.len()).filter(is_in_cluster).any(|node| needed[node]) {
            match self.planned_value(&expr, &needed).await {
                Ok(value) => return Ok(Answer { value, unread }),
                Err(error @ (Error::Cluster(_) | Error::State(_))) => unread = Some(error),
                Err(error) => return Err(error),
            }
        }
        let mut values = Values::new(&self.stack, Variables::Optional);
        values.compute_declared(&needed);
        Ok(Answer { value: value_of(&mut values, &expr)?, unread })
    }

    /// The expression may stand in `${…}`, as it does in YAML. Its paths start from the manifests' folder.
    fn parse(&mut self, text: &str) -> Result<Expr> {
        let text = text.trim();
        let source = SourceFile { path: self.home().join("<console>"), text: text.into(), confidential: false };
        let file = self.stack.sources.add(source);
        self.frontend.notice(Event::Loaded(&self.stack.sources));
        let (code, offset) = match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            Some(inner) => (inner, "${".len()),
            None => (text, 0),
        };
        let mut diagnostics = Vec::new();
        let expr = parse_expression(code, Origin::At(file, offset), &mut diagnostics);
        stop_on_errors(diagnostics)?;
        Ok(expr)
    }

    async fn planned_value(&self, expr: &Expr, needed: &[bool]) -> Result<Value> {
        let mut snapshot = self.read_state().await?;
        self.with_session(async |session| {
            let (state, options) = (self.stack_state(&mut snapshot, &session)?, Options::default());
            let context = state.plan_context(&session.connection.reader, &options);
            let mut values = Values::new(&self.stack, Variables::Optional);
            values.open_nothing_more();
            self.frontend.interruptible(plan::fill_in(&context, &mut values, session.leases, needed)).await?;
            value_of(&mut values, expr)
        })
        .await
    }
}
