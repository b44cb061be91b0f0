//! What a file is called on the storage.

use super::fetch::url_file_name;
use super::oci;
use crate::model::Value;
use crate::schema::{Attributes, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    /// How a source of this name is compressed. A container template stays as it is.
    pub fn to_undo(source: &str, content: &str) -> Option<Self> {
        match source.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            _ if content == "vztmpl" => None,
            "gz" => Some(Self::Gzip),
            "xz" => Some(Self::Xz),
            "zst" | "zstd" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Xz => "xz",
            Self::Zstd => "zst",
            Self::Bzip2 => "bz2",
        }
    }
}

fn extensions(content: &str) -> &'static [&'static str] {
    match content {
        "import" => &[".qcow2", ".raw", ".vmdk", ".ova"],
        "iso" => &[".iso", ".img"],
        _ => &[".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2", ".tar"],
    }
}

fn default_name(source: &str, content: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
    let name: String = source.chars().map(safe).collect();
    match Compression::to_undo(&name, content).and(name.rsplit_once('.')) {
        Some((unpacked, _)) => importable(unpacked, content, "raw"),
        None => importable(&name, content, "qcow2"),
    }
}

/// Proxmox imports no `.img`. Cloud images of that name are qcow2, and compressed ones are raw.
fn importable(name: &str, content: &str, format: &str) -> String {
    match name.strip_suffix(".img") {
        Some(stem) if content == "import" => format!("{stem}.{format}"),
        _ => name.to_owned(),
    }
}

/// Sets `name`, and checks that Proxmox will take it.
pub(super) fn complete(attributes: &mut Attributes) -> Vec<Problem> {
    let Some(content) = attributes.text("content").map(str::to_owned) else { return Vec::new() };
    let from =
        ["name", "url", "source", oci::PATH].into_iter().find_map(|path| Some((path, attributes.get(path)?.clone())));
    let Some((path, value)) = from else {
        return vec![Problem::new("", "a file needs a `url` or a `source` or an `oci`")];
    };
    let name = match (path, value.as_str()) {
        (_, None) => None,
        ("name", Some(name)) => Some(importable(name, &content, "qcow2")),
        ("url", Some(url)) => Some(default_name(&url_file_name(url), &content)),
        (_, Some(source)) => Some(default_name(source.rsplit(['/', '\\']).next().unwrap_or(source), &content)),
    };
    let name = if path == oci::PATH { name.map(|name| name + oci::EXTENSION) } else { name };
    let extensions = if attributes.has(oci::PATH) { &[oci::EXTENSION] } else { extensions(&content) };
    attributes.set("name", name.as_deref().map_or(value.clone(), |name| Value::from(name).marked(value.marks)));
    if value.marks.is_secret() || name.is_none_or(|name| extensions.iter().any(|end| name.ends_with(end))) {
        return Vec::new();
    }
    let message =
        format!("`{content}` content must end in {}, and {} does not", extensions.join(", "), attributes.value("name"));
    vec![Problem::new(path, message).hint("set a `name` that does")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_name_is_one_that_proxmox_takes() {
        assert_eq!(default_name("noble-server-cloudimg-amd64.img", "import"), "noble-server-cloudimg-amd64.qcow2");
        assert_eq!(default_name("haos_ova-16.qcow2.xz", "import"), "haos_ova-16.qcow2");
        assert_eq!(default_name("openwrt.img.gz", "import"), "openwrt.raw");
        assert_eq!(default_name("my boot.iso.bz2", "iso"), "my_boot.iso");
        assert_eq!(default_name("debian.tar.zst", "vztmpl"), "debian.tar.zst");
    }
}
