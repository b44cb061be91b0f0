//! Keeping the paths in expressions pointing at the same files.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::code;
use super::configuration::{Configuration, Module};
use super::pass::Pass;

/// Code in which each path that leaves the copied files starts from the module's new folder.
pub fn relocated(configuration: &Configuration, module: &Module, code: &str) -> String {
    static UPWARDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("|\$\{path\.(module|root|cwd)\}/)((?:\.\./)+)"#).expect("the pattern is valid")
    });
    let replacement = |found: &Captures| {
        let is_from_module = found.get(2).is_some_and(|name| name.as_str() == "module");
        let start = if is_from_module { module } else { &configuration.modules[configuration.root()] };
        let levels = found[3].len() / "../".len();
        let target = start.folder.ancestors().nth(levels).unwrap_or(Path::new("/"));
        let stays_inside = start.folder.starts_with(&configuration.folder) && target.starts_with(&configuration.folder);
        match pathdiff::diff_paths(target, configuration.out.join(&start.output)) {
            Some(way) if !stays_inside => {
                format!("{}{}/", &found[1], code::interpolated(&code::quoted(&way.to_string_lossy())))
            }
            _ => found[0].to_owned(),
        }
    };
    UPWARDS.replace_all(code, replacement).into_owned()
}

impl Pass<'_> {
    pub fn relocated(&self, code: &str) -> String {
        relocated(self.configuration, self.module(), code)
    }

    /// Terraform takes a relative path from the root module's folder, and pxctl from that of the manifest.
    pub fn rooted(&self, path: &str) -> String {
        let absolute_starts = ["path.", "\"${path.", "\"/", "\"~", "pathexpand(\"~", "abspath(", "local_file."];
        if self.is_root() || absolute_starts.iter().any(|start| path.starts_with(start)) {
            path.to_owned()
        } else if path.starts_with('"') && !path.starts_with("\"${") && code::branches(path).is_none() {
            format!("\"${{path.root}}/{}\"", code::interpolated(path))
        } else if code::branches(path)
            .is_some_and(|[_, one, other]| [one, other].iter().all(|it| self.rooted(it) == *it))
        {
            path.to_owned()
        } else {
            format!("abspath({path}, path.root)")
        }
    }
}
