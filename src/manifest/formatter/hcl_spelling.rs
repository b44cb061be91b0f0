//! The old spellings that `tofu fmt` brings up to date: bare labels, `"${x}"` for `x`, and quoted or incomplete types.

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Attribute, BlockLabel, Body, Structure};
use hcl_edit::template::Element;

use crate::manifest::Splice;

/// Quotes each bare label, and unwraps each attribute's value that is a string around one expression.
pub fn labels_and_values(body: &Body, text: &str) -> Vec<Splice> {
    let mut splices = Vec::new();
    for structure in body {
        match structure {
            Structure::Attribute(attribute) => {
                splices.extend(unwrapped(&attribute.value, text).and_then(|code| replace(&attribute.value, code)));
            }
            Structure::Block(block) => {
                let bare = block.labels.iter().filter(|label| matches!(label, BlockLabel::Ident(_)));
                splices.extend(bare.filter_map(|label| replace(label, format!("\"{}\"", label.as_str()))));
                splices.extend(labels_and_values(&block.body, text));
            }
        }
    }
    splices
}

/// Spells out the type of each variable. `"list"` and `"map"` stay, since OpenTofu narrows those to strings.
pub fn types(body: &Body) -> Vec<Splice> {
    let respelt = |attribute: &Attribute| {
        let ty = match &attribute.value {
            Expression::String(name) if name.as_str() == "string" => "string".to_owned(),
            Expression::Variable(name) if matches!(name.as_str(), "list" | "map" | "set") => {
                format!("{}(any)", name.as_str())
            }
            _ => return None,
        };
        replace(&attribute.value, ty)
    };
    body.get_blocks("variable").filter_map(|block| respelt(block.body.get_attribute("type")?)).collect()
}

fn replace(node: &impl Span, text: String) -> Option<Splice> {
    Some(Splice { range: node.span()?, text })
}

/// The code between `"${` and `}"`, if that is all that `value` has.
fn unwrapped(value: &Expression, text: &str) -> Option<String> {
    let Expression::StringTemplate(template) = value else { return None };
    let Element::Interpolation(only) = template.as_single_element()? else { return None };
    let code = text.get(value.span()?)?.strip_prefix("\"${")?.strip_suffix("}\"")?.trim_matches('~').trim();
    // A comment at the end would swallow a parenthesis, and so would a heredoc.
    if code != text.get(only.expr.span()?)?.trim() || code.contains("<<") {
        return None;
    }
    let needs_parentheses = code.contains('\n') && !matches!(only.expr, Expression::Parenthesis(_));
    unwrapped(&only.expr, text).or(Some(if needs_parentheses { format!("({code})") } else { code.to_owned() }))
}
