//! Completing sections, kinds and attributes.

use super::{Suggestion, SuggestionKind};
use crate::editor::Project;
use crate::editor::document::Document;
use crate::editor::language::{self, Position};
use crate::manifest::{Format, KeyId, SINGULAR_SECTIONS};
use crate::render::field_markdown;
use crate::schema::{Field, Type, Variant};

impl Project {
    /// The keys that could stand in place of `key`.
    pub(super) fn keys(&self, draft: &Document, key: KeyId) -> Vec<Suggestion> {
        let outline = &draft.outline;
        let parent = outline.keys[key].parent;
        let path = outline.path(parent);
        let is_block_type = draft.format == Format::Hcl && parent.is_none();
        let siblings = outline.children(parent).filter(|(id, _)| *id != key && !is_block_type);
        let taken: Vec<&str> = siblings.map(|(_, key)| key.name.as_str()).collect();
        let is_free = |name: &String| !taken.contains(&name.as_str());
        let suggestion = |name: String, kind: SuggestionKind, doc: String, takes_keys: bool| {
            let text = format!("{name}{}", separator(draft, key, takes_keys));
            Suggestion { text, ..Suggestion::new(name, kind, doc) }
        };
        if let ["modules", _, "inputs"] = path[..] {
            let variables = self.interface(draft, outline.chain(parent)[1], "var").into_iter();
            let variables = variables.filter(|variable| is_free(&variable.address[1]));
            return variables
                .map(|it| suggestion(it.address[1].clone(), SuggestionKind::Attribute, it.markdown(), false))
                .collect();
        }
        let foreign = foreign_to_variant(draft, parent, &path);
        let kind = if matches!(path[..], [] | ["data" | "ephemeral"]) {
            SuggestionKind::Section
        } else {
            SuggestionKind::Attribute
        };
        let fields = Position::of(&path).map_or(&[][..], Position::members).iter();
        let offer = |field: &Field| {
            let name = match (field.slots, SINGULAR_SECTIONS.iter().find(|(_, plural)| *plural == field.name)) {
                (Some(count), _) => (0..count).map(|slot| format!("{}{slot}", field.name)).find(is_free),
                (None, Some((singular, _))) if is_block_type => Some((*singular).to_owned()),
                (None, _) => Some(field.name.to_owned()).filter(is_free),
            };
            let takes_keys = matches!(field.ty, Type::Object(_) | Type::Slots(_) | Type::Keyed(..));
            Some(suggestion(name?, kind, field_markdown(field), takes_keys))
        };
        fields.filter(|field| field.is_declarable() && !foreign.contains(&field.name)).filter_map(offer).collect()
    }
}

/// The attributes that a block cannot have, given its `type`.
fn foreign_to_variant(draft: &Document, block: Option<KeyId>, path: &[&str]) -> Vec<&'static str> {
    let foreign = || {
        let schema = language::schema(path.split_last()?.1)?;
        let chosen = draft.outline.scalar(block?, Variant::FIELD)?;
        let variant = schema.variants.iter().find(|variant| variant.name == chosen)?;
        Some(schema.foreign_to(variant).map(|field| field.name).collect())
    };
    foreign().unwrap_or_default()
}

/// What has to follow a new key, unless something follows it already.
fn separator(draft: &Document, key: KeyId, takes_keys: bool) -> &'static str {
    let key = &draft.outline.keys[key];
    let next = draft.text[key.range.end..].trim_start_matches(' ').chars().next();
    let is_label = draft.text[..key.range.start].ends_with('"');
    match draft.format {
        _ if is_label || next.is_some_and(|c| !"\n},#".contains(c)) => "",
        Format::Yaml if takes_keys && matches!(next, None | Some('\n')) => ":",
        Format::Yaml => ": ",
        Format::Hcl if key.parent.is_none() && takes_keys => " ",
        Format::Hcl => " = ",
    }
}
