//! What the manual refers to exists.

use std::path::Path;

fn text_of(folder: &str, extension: &str) -> String {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let files =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some(extension.as_ref()));
    files.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn every_test_and_source_that_it_names_is_there() {
    let (manual, tests) = (text_of("docs", "md"), text_of("tests", "rs"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for quoted in manual.split('`').filter(|it| !it.contains([' ', '*'])) {
        if quoted.matches('_').count() > 3 {
            assert!(tests.contains(&format!("fn {quoted}(")), "there is no test {quoted}");
        }
        if quoted.split_once('/').is_some_and(|(top, _)| {
            !top.is_empty() && !top.starts_with('.') && root.join(top).exists()
        }) {
            assert!(root.join(quoted).exists(), "there is no {quoted}");
        }
    }
}
