//! The core's folders import one way, and only the wiring sees the whole limiter.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only from those before it.
const LAYERS: &str = "time wire collections ids lane classify content attempt review spending \
    pace fleet protocol gate retry diagnosis schedule scope overload ledger reporting limiter engine";

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_in(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Each source file, with its folder and its code, less tests and comments.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap();
        let folder = top.to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
        (path, folder, lines.filter(|line| !line.trim_start().starts_with("//")).collect())
    };
    let files = files_in(root.clone()).into_iter();
    files
        .filter(|path| !path.ends_with("tests.rs") && !path.ends_with("lib.rs"))
        .map(read)
        .collect()
}

#[test]
fn the_folders_form_no_circle() {
    let height = |name: &str| {
        let place = LAYERS.split_whitespace().position(|layer| layer == name);
        place.unwrap_or_else(|| panic!("give `{name}` its place in LAYERS"))
    };
    for (path, folder, code) in sources() {
        for import in code.split("crate::").skip(1) {
            let name = import.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
            assert!(height(name) <= height(&folder), "{} imports `{name}`", path.display());
        }
    }
}

#[test]
fn at_most_8_files_have_impl_limiter() {
    assert!(sources().iter().filter(|(.., code)| code.contains("impl Limiter ")).count() <= 8);
}
