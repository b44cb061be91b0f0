//! Agreement with `tofu fmt`.

use std::fs;
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use super::generated::{Author, cases};
use super::*;

/// The HCL files below a folder that parse, each as it is and without its indentation and alignment.
fn samples_below(folder: &Path) -> Vec<String> {
    let paths = WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|end| end == "hcl" || end == "tf" || end == "tfvars"));
    let texts = paths.filter_map(|path| Some(fs::read_to_string(path).ok()?.replace("\r\n", "\n")));
    let squeezed = |text: &str| -> String {
        text.lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").replace(" = ", "=") + "\n")
            .collect()
    };
    let texts = texts.flat_map(|text| [squeezed(&text), text.trim_end().to_owned() + "\n"]);
    texts.filter(|text| hcl_tree(text, FileId::default()).is_ok()).collect()
}

/// `PXCTL_TEST_TERRAFORM_CODE` may name further folders to compare on, as `PATH` does.
#[test]
#[ignore = "needs OpenTofu, named by PXCTL_TEST_TOFU"]
fn opentofu_lays_hcl_out_the_same() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut folders = ["examples", "benches/manifests", "tests/data"].map(|name| root.join(name)).to_vec();
    folders.extend(std::env::var_os("PXCTL_TEST_TERRAFORM_CODE").iter().flat_map(std::env::split_paths));
    let mut samples: Vec<String> = folders.iter().flat_map(|folder| samples_below(folder)).collect();
    assert!(samples.len() > 20);
    samples.extend((0..cases()).map(|seed| Author::new(seed).hcl()));

    let folder = tempfile::tempdir().unwrap();
    let path = |number: usize| folder.path().join(format!("{number}.tf"));
    samples.iter().enumerate().for_each(|(number, text)| fs::write(path(number), text).unwrap());
    let tofu = Command::new(std::env::var_os("PXCTL_TEST_TOFU").expect("PXCTL_TEST_TOFU is not set"))
        .args(["fmt", "-no-color", "-list=false"])
        .env("TF_CLI_CONFIG_FILE", "/dev/null")
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(tofu.status.success(), "{}", String::from_utf8_lossy(&tofu.stderr));

    let mut differences = Vec::new();
    for (number, text) in samples.iter().enumerate() {
        let (theirs, ours) = (fs::read_to_string(path(number)).unwrap(), format(text, Format::Hcl));
        if ours != theirs {
            differences.push(similar::TextDiff::from_lines(&theirs, &ours).unified_diff().to_string());
        }
    }
    assert!(differences.is_empty(), "{} of {} differ:\n{}", differences.len(), samples.len(), differences.join("\n"));
}
