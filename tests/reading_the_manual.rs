//! What the manual refers to exists.

use crate::support::REPOSITORY;
use std::path::{Path, PathBuf};

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = Path::new(REPOSITORY).join(folder).read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some(extension.as_ref())).collect()
}

fn pages() -> Vec<PathBuf> {
    [files_in("", "md"), files_in("docs", "md"), files_in("docs/protocols", "md")].concat()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[test]
fn every_test_and_source_that_it_names_is_there() {
    let manual: String = pages().iter().map(|page| read(page)).collect();
    let tests: String = files_in("tests", "rs").iter().map(|file| read(file)).collect();
    let root = Path::new(REPOSITORY);
    for quoted in manual.split('`').filter(|quoted| !quoted.contains([' ', '*'])) {
        if quoted.matches('_').count() > 3 {
            assert!(tests.contains(&format!("fn {quoted}(")), "there is no test {quoted}");
        }
        if quoted.split_once('/').is_some_and(|(top, _)| {
            !top.starts_with('.')
                && root.read_dir().unwrap().any(|entry| entry.unwrap().file_name() == top)
        }) {
            assert!(root.join(quoted).exists(), "there is no {quoted}");
        }
    }
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_heading = |line: &str| line.starts_with('#') && anchor_of(line) == anchor;
            if !target.exists() || !anchor.is_empty() && !read(&target).lines().any(is_heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
