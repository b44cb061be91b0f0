//! What to tell someone who hands pxctl Terraform's files or a provider's names.

use std::path::{Path, PathBuf};

use super::table::{self, Fate, Rule, Section};

/// The files that Terraform or OpenTofu would read in a folder, sorted. `x.tofu` takes the place of `x.tf`.
pub fn terraform_files(folder: &Path) -> Vec<PathBuf> {
    let is_read = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".json").unwrap_or(&name);
        let is_code = name.ends_with(".tofu") || name.ends_with(".tf") && !path.with_extension("tofu").exists();
        is_code && !name.starts_with('.') && path.is_file()
    };
    let mut files: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).filter(is_read).collect();
    files.sort();
    files
}

/// What to do about `path`, if it is Terraform's code or a folder with some.
pub fn conversion_hint(path: &Path) -> Option<String> {
    let is_code = path.extension().is_some_and(|end| end == "tf" || end == "tofu");
    let folder = if is_code { path.parent().filter(|folder| *folder != Path::new("")) } else { Some(path) };
    let folder = folder.unwrap_or(Path::new("."));
    (is_code || !terraform_files(folder).is_empty()).then(|| {
        format!("to turn Terraform's files into manifests, run `pxctl convert {} --out NEW_FOLDER`", folder.display())
    })
}

/// The kind that a type of resource becomes.
pub fn kind_of(resource_type: &str) -> Option<&'static str> {
    let kind = table::section("resource", resource_type)?.kind;
    (!matches!(kind, "local" | "guest" | "nothing")).then_some(kind)
}

/// Where an attribute or a block goes, as a person would write it. `None` if it has no single place.
pub(super) fn place(section: &Section, rule: &Rule) -> Option<String> {
    let path = match section.slot_of(rule) {
        Some(slot) => format!("{}.{}", slot.target, rule.target),
        None => rule.target.to_owned(),
    };
    let path = match path.split_once('{').zip(path.split_once('}')) {
        Some(((before, _), (_, after))) if before.ends_with('.') => format!("{before}SLOT{after}"),
        Some(((before, _), (_, after))) => format!("{before}N{after}"),
        None => path,
    };
    let renamed = [
        ("_addresses", "networks"),
        ("._value", ""),
        ("_path", "volume"),
        ("_source", "storage"),
        ("_group", "action"),
        ("_expiry", "expire"),
        ("_checksum", "checksum"),
        ("_algorithm", "checksum"),
        ("_token_id", "token"),
        ("_token_secret", "token"),
        ("_template_file", "ostemplate"),
        ("_template_storage", "ostemplate"),
        ("_schematic", "customization"),
        ("_grants[]", "acl"),
        ("_location", if section.kind == "file" { "source" } else { "path" }),
    ];
    let is_own = |name: &str| path.starts_with(name) || path.contains(&format!(".{name}")) || name.starts_with('.');
    let path =
        renamed.iter().filter(|(name, _)| is_own(name)).fold(path.clone(), |it, (name, real)| it.replace(name, real));
    (!path.starts_with('_') && !path.contains("._")).then_some(path)
}

/// What to write in place of `path`, if that is a provider's name for something of this kind.
pub fn attribute_hint(kind: &str, path: &str) -> Option<String> {
    let name = path.rsplit('.').next()?;
    let of_kind = || table::all().iter().filter(|section| section.kind == kind);
    let rules = || of_kind().flat_map(|section| section.rules.iter().map(move |rule| (section, rule)));
    let is_in_same_map = |(section, rule): &(&Section, &Rule)| {
        let first = |path: &str| path.split(['.', '[']).next().map(str::to_owned);
        rule.name() == name && path.contains('.') && place(section, rule).is_some_and(|it| first(&it) == first(path))
    };
    let renamed = || rules().filter(|(section, rule)| place(section, rule).is_none_or(|place| place != path));
    let found = renamed().find(|(_, rule)| rule.source == path).or_else(|| renamed().find(is_in_same_map));
    let Some((section, rule)) = found else {
        let section = of_kind().find(|section| section.below(path).next().is_some())?;
        let example = |rule: &Rule| Some(format!("`{}` is `{}`", rule.source, place(section, rule)?));
        let examples: Vec<String> =
            section.below(path).filter(|it| it.fate == Fate::Attribute).filter_map(example).take(3).collect();
        return (!examples.is_empty())
            .then(|| format!("`{name}` is a block of the {} provider: {}", section.provider, examples.join(", ")));
    };
    let start = format!("`{name}` is the {} provider's", section.provider.replace('/', " or "));
    Some(match rule.fate {
        Fate::Needless => format!("{start}; remove it: {}", rule.target),
        Fate::Unsupported => format!("{start}; {}", rule.target),
        Fate::Attribute | Fate::Slot => format!("{start} name for `{}`", place(section, rule)?),
    })
}
