//! Questions about an expression's text, and building new text from it.

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::template::Element;

/// An expression, and the text that its spans refer to.
pub struct Parsed {
    text: String,
    pub tree: Expression,
}

impl Parsed {
    pub fn new(code: &str) -> Option<Self> {
        // Only as an attribute does a heredoc have the line end that it needs.
        let text = format!("_ = {code}\n");
        let tree = hcl_edit::parser::parse_body(&text).ok()?.into_attributes().next()?.value;
        Some(Self { text, tree })
    }

    pub fn slice(&self, range: std::ops::Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    pub fn text_of(&self, node: &impl Span) -> &str {
        self.slice(node.span().unwrap_or_default()).trim_end()
    }
}

/// The value of a plain string.
pub fn string(code: &str) -> Option<String> {
    Parsed::new(code)?.tree.as_str().map(str::to_owned)
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

pub fn number(code: &str) -> Option<f64> {
    code.trim_matches('"').parse().ok()
}

pub fn is_literal(code: &str) -> bool {
    matches!(code, "true" | "false" | "null") || number(code).is_some() || string(code).is_some()
}

/// Whether it is certainly neither blank nor a special word: a template with some text, or arithmetic.
pub fn is_composed(code: &str) -> bool {
    match Parsed::new(code).map(|parsed| parsed.tree) {
        Some(Expression::StringTemplate(template)) => template.iter().any(Element::is_literal),
        Some(
            Expression::HeredocTemplate(_) | Expression::BinaryOp(_) | Expression::Array(_) | Expression::Object(_),
        ) => true,
        _ => false,
    }
}

/// The code as an argument or a member of a list, where a heredoc needs its line end.
pub fn argument(code: &str) -> String {
    let ends_in_heredoc = code.contains("<<") && code.rsplit('\n').next().is_some_and(|last| is_name(last.trim()));
    if ends_in_heredoc { format!("{code}\n") } else { code.to_owned() }
}

/// The code as an operand, in parentheses unless it binds tightly.
pub fn operand(code: &str) -> String {
    match Parsed::new(code).map(|parsed| parsed.tree) {
        Some(Expression::Conditional(_) | Expression::BinaryOp(_) | Expression::HeredocTemplate(_)) => {
            format!("({})", argument(code))
        }
        _ => code.to_owned(),
    }
}

/// The code as a part of a quoted template.
pub fn interpolated(code: &str) -> String {
    match Parsed::new(code).map(|parsed| parsed.tree) {
        Some(Expression::String(_) | Expression::StringTemplate(_)) => code[1..code.len() - 1].to_owned(),
        Some(Expression::Number(_)) => code.to_owned(),
        _ => format!("${{{}}}", argument(code)),
    }
}

/// `condition ? then : otherwise`.
pub fn choice(condition: &str, then: &str, otherwise: &str) -> String {
    let tight = |code: &str| if branches(code).is_some() || code.contains("<<") { operand(code) } else { code.into() };
    format!("{} ? {} : {}", tight(condition), tight(then), tight(otherwise))
}

/// The condition and the two results of a conditional.
pub fn branches(code: &str) -> Option<[String; 3]> {
    let parsed = Parsed::new(code)?;
    let conditional = parsed.tree.as_conditional()?;
    let [then, otherwise] = [&conditional.true_expr, &conditional.false_expr].map(|it| parsed.text_of(it).to_owned());
    let before = parsed.slice("_ = ".len()..conditional.true_expr.span()?.start);
    Some([before.rsplit_once('?')?.0.trim().to_owned(), then, otherwise])
}

/// The members of a list that is written out.
pub fn members(code: &str) -> Option<Vec<String>> {
    let parsed = Parsed::new(code)?;
    Some(parsed.tree.as_array()?.iter().map(|member| parsed.text_of(member).to_owned()).collect())
}

/// The entries of an object that is written out with plain keys.
pub fn entries(code: &str) -> Option<Vec<(String, String)>> {
    let parsed = Parsed::new(code)?;
    let entry = |(key, value): (&ObjectKey, &hcl_edit::expr::ObjectValue)| {
        let name = match key {
            ObjectKey::Ident(name) => name.as_str(),
            ObjectKey::Expression(expression) => expression.as_str()?,
        };
        Some((name.to_owned(), parsed.text_of(value.expr()).to_owned()))
    };
    parsed.tree.as_object()?.iter().map(entry).collect()
}

/// The first argument, if the code is a call of `function`.
pub fn first_argument(code: &str, function: &str) -> Option<String> {
    let parsed = Parsed::new(code)?;
    let call = parsed.tree.as_func_call().filter(|call| call.name.name.as_str() == function)?;
    call.args.iter().next().map(|first| parsed.text_of(first).to_owned())
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_') && text.chars().all(is_name_character)
}

/// The names and keywords in the code.
pub fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|character| !is_name_character(character)).filter(|word| !word.is_empty())
}

/// Whether the code has this name or dotted path, and not just a longer one.
pub fn mentions(code: &str, path: &str) -> bool {
    code.match_indices(path).any(|(at, _)| {
        let is_continuation = code[..at].ends_with(|before| is_name_character(before) || before == '.');
        !is_continuation && !code[at + path.len()..].starts_with(is_name_character)
    })
}

/// The words of `text`, as one name.
pub fn name_from(text: &str) -> String {
    let words = text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}
