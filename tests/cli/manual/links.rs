//! Every link leads somewhere, and every page can be found.

use std::fs;
use std::path::{Path, PathBuf};

use super::page::{Page, ROOT};

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" _-".contains(c), "").replace(' ', "-")
}

/// The file that a link leads to, if there is one.
fn target(page: &Page, link: &str) -> Option<PathBuf> {
    let own = Path::new(ROOT).join(&page.name);
    let path = link.split('#').next().unwrap();
    fs::canonicalize(if path.is_empty() { own } else { own.parent().unwrap().join(path) }).ok()
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let Some(path) = target(page, link) else { return false };
    let Some((_, anchor)) = link.split_once('#') else { return true };
    Page::read(path.to_str().unwrap()).headings.iter().any(|heading| anchor_of(heading) == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let mut pages = Page::all();
    pages.extend(Page::under(&["CHANGELOG.md", "examples/manifests", "tests/recordings", "tests/data"]));
    let mut broken = Vec::new();
    for page in &pages {
        let links = page.links.iter().filter(|link| !link.contains("://") && !leads_somewhere(page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.name)));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_in_its_index() {
    let (for_users, for_contributors) = (Page::read("docs/README.md"), Page::read("CONTRIBUTING.md"));
    let is_listed = |page: &Page| {
        let index = if page.name.starts_with("docs/contributing/") { &for_contributors } else { &for_users };
        page.name == index.name || index.links.iter().any(|link| target(index, link) == target(page, ""))
    };
    let missing: Vec<_> = Page::under(&["docs"]).into_iter().filter(|it| !is_listed(it)).map(|it| it.name).collect();
    assert!(missing.is_empty(), "docs/README.md or CONTRIBUTING.md has to link {missing:?}");
}
