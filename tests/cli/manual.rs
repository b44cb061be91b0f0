//! What the manual shows is what pxctl does.

use std::path::Path;

use crate::support::*;

/// The code blocks of a page that are in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let inside = text.split("```").skip(1).step_by(2);
    inside.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

#[test]
fn the_readme_shows_the_collision_as_it_prints() {
    let lab = Lab::new();
    for name in ["prod.yaml", "prod-copy.yaml"] {
        lab.write(
            name,
            std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests/incident").join(name))
                .unwrap(),
        );
    }
    lab.run("apply -f prod.yaml --sandbox --yes").succeeds();
    assert_eq!(lab.run("plan -f prod-copy.yaml --sandbox").exits(3).stdout, blocks("README.md", "text")[0]);
}

#[test]
fn the_readmes_manifest_settles() {
    let lab = Lab::with(&blocks("README.md", "yaml")[0]);
    lab.select("-f cluster.yaml --sandbox");
    lab.converge().says("1 created");
}

#[test]
fn the_two_formats_in_the_manual_say_the_same() {
    let lab = Lab::with(&blocks("docs/manifests.md", "yaml")[0]);
    lab.write("cluster.hcl", &blocks("docs/manifests.md", "hcl")[0]);
    let plan = |file: &str| lab.run(&format!("plan --format json -f {file}")).succeeds().json();
    assert_eq!(plan("cluster.yaml"), plan("cluster.hcl"));
    lab.converge();
    assert_eq!(lab.vmids(), [100, 101]);
}
