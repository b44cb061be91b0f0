//! Operators and conditionals.

use hcl_edit::expr::{BinaryOperator as Binary, UnaryOperator as Unary};

use super::{At, Evaluator, Outcome};
use crate::expr::budget::STEP;
use crate::expr::tree::{Expr, Kind};
use crate::expr::types::{to_bool, to_number, unmarked};
use crate::model::{Data, Diagnostic, Number, Span, Value};

impl Evaluator<'_> {
    pub(super) fn truth(&mut self, value: &Value, span: Span) -> Result<bool, Value> {
        self.expect(value, span, "true or false", to_bool)
    }

    pub(super) fn unary(&mut self, operator: Unary, operand: &Expr) -> Outcome {
        let value = self.eval(operand)?;
        let result = match operator {
            Unary::Not => self.truth(&value, operand.span).map_or_else(|unknown| unknown, |truth| (!truth).into()),
            Unary::Neg => self.arithmetic(Binary::Minus, [(&0.into(), operand.span), (&value, operand.span)])?,
        };
        Ok(result.marked(value.marks))
    }

    pub(super) fn binary(&mut self, operator: Binary, left: &Expr, right: &Expr, span: Span) -> Outcome {
        if matches!(operator, Binary::And | Binary::Or) {
            return self.logic(operator, left, right);
        }
        let first = self.eval(left)?;
        let second = self.eval(right)?;
        let result = match operator {
            Binary::Eq | Binary::NotEq => self.equality(operator, &first, &second, span),
            _ => self.arithmetic(operator, [(&first, left.span), (&second, right.span)]),
        };
        Ok(result?.marked(first.marks | second.marks))
    }

    fn logic(&mut self, operator: Binary, left: &Expr, right: &Expr) -> Outcome {
        // One operand with this value decides the result.
        let decisive = operator == Binary::Or;
        let first = self.eval(left)?;
        let result = match self.truth(&first, left.span) {
            Ok(truth) if truth == decisive => decisive.into(),
            Ok(_) => {
                let second = self.eval(right)?;
                self.truth(&second, right.span).map_or_else(|unknown| unknown, Value::from).marked(second.marks)
            }
            Err(unknown) => {
                let second = self.attempt(right)?;
                let settled = second.errors.is_empty() && to_bool(&second.value) == Some(decisive);
                (if settled { decisive.into() } else { unknown }).marked(second.value.marks | second.error_marks)
            }
        };
        Ok(result.marked(first.marks))
    }

    fn equality(&mut self, operator: Binary, left: &Value, right: &Value, span: Span) -> Outcome {
        let wanted = operator == Binary::Eq;
        // Whether a collection is null does not depend on its members.
        if (left.is_null() || right.is_null()) && !left.is_unknown() && !right.is_unknown() {
            return Ok(((left.is_null() == right.is_null()) == wanted).into());
        }
        let summary = self.budget.summarize([left, right]).at(span)?;
        let result = match summary.awaits {
            Some(name) => Value::unknown(name),
            None if summary.marks.is_secret() => ((unmarked(left) == unmarked(right)) == wanted).into(),
            None => ((left == right) == wanted).into(),
        };
        Ok(result.marked(summary.marks))
    }

    fn arithmetic(&mut self, operator: Binary, operands: [(&Value, Span); 2]) -> Outcome {
        let [(first, start), (second, end)] = operands;
        let (left, right) = match operands.map(|(value, span)| self.expect(value, span, "a number", to_number)) {
            [Ok(left), Ok(right)] => (left, right),
            [Err(unknown), _] | [_, Err(unknown)] => return Ok(unknown),
        };
        let span = Span { end: end.end.max(start.end), ..start };
        // Reducing a fraction takes time quadratic in its length.
        self.budget.spend((left.extra_words() + right.extra_words()).pow(2) * STEP).at(span)?;
        let marks = first.marks | second.marks;
        let calculate = match operator {
            Binary::Less => return Ok((left < right).into()),
            Binary::LessEq => return Ok((left <= right).into()),
            Binary::Greater => return Ok((left > right).into()),
            Binary::GreaterEq => return Ok((left >= right).into()),
            Binary::Div | Binary::Mod if right.is_zero() => {
                return Ok(self.fail(Diagnostic::error("division by zero").at(span), marks));
            }
            Binary::Div => Number::checked_div,
            Binary::Mod => Number::checked_rem,
            Binary::Mul => Number::checked_mul,
            Binary::Minus => Number::checked_sub,
            _ => Number::checked_add,
        };
        Ok(match calculate(&left, &right) {
            Some(number) => number.into(),
            None => self.fail(Diagnostic::error("the result is out of range").at(span), marks),
        })
    }

    pub(super) fn conditional(&mut self, condition: &Expr, yes: &Expr, no: &Expr) -> Outcome {
        let test = self.eval(condition)?;
        let (chosen, other) = match self.truth(&test, condition.span) {
            Ok(true) => (yes, no),
            Ok(false) => (no, yes),
            Err(unknown) => return Ok(unknown.marked(self.possible_marks(yes)? | self.possible_marks(no)?)),
        };
        let mut value = self.eval(chosen)?;
        if matches!(value.data, Data::Bool(_) | Data::Number(_)) && is_written_as_text(other) {
            value.data = Data::String(value.to_text().unwrap_or_default().into());
        }
        Ok(value.marked(test.marks))
    }
}

/// OpenTofu converts both results of a conditional to one type. Going by the syntax alone keeps the
/// result from depending on a branch that may be unknown.
fn is_written_as_text(expr: &Expr) -> bool {
    match &*expr.kind {
        Kind::Template(_) => true,
        Kind::Conditional(_, yes, no) => is_written_as_text(yes) || is_written_as_text(no),
        _ => expr.as_str().is_some(),
    }
}
