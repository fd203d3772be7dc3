//! The source tree keeps the shape that `docs/architecture.md` describes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Every file and folder below this one.
fn walk(folder: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| [if path.is_dir() { walk(&path) } else { Vec::new() }, vec![path]].concat();
    entries(folder).into_iter().flat_map(below).collect()
}

/// Each source file's path below `src`, and its lines without the comments.
fn sources() -> Vec<(String, String)> {
    let files = walk(Path::new(SOURCE)).into_iter().filter(|path| path.is_file());
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.strip_prefix(SOURCE).unwrap().display().to_string(), code.join("\n"))
    };
    files.map(read).collect()
}

fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

/// The crate's modules, in the order of `lib.rs`.
fn modules() -> Vec<&'static str> {
    let declared = |line: &'static str| line.trim_start_matches("pub ").strip_prefix("mod ");
    include_str!("../../src/lib.rs").lines().filter_map(declared).map(first_word).collect()
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let modules = modules();
    let rank = |name: &str| modules.iter().position(|module| *module == name);
    let mut imports = 0;
    for (file, code) in sources() {
        let Some(own) = rank(first_word(&file)) else { continue };
        for path in code.split("crate::").skip(1) {
            let grouped = path.strip_prefix('{').map(|group| group.split('}').next().unwrap().split(','));
            let names = grouped.map_or(vec![path], |names| names.map(str::trim).collect());
            for name in names.into_iter().map(first_word) {
                assert!(rank(name) <= Some(own), "{file} imports {name}, which lib.rs lists after it");
                imports += 1;
            }
        }
    }
    assert!(imports > 100, "only {imports} imports were found");
}

#[test]
fn a_type_name_means_one_thing() {
    let mut defined = BTreeMap::new();
    for (file, code) in sources() {
        for line in code.lines().map(|line| line.trim_start_matches("pub ")) {
            let kinds = ["struct ", "enum ", "type ", "trait "];
            if let Some(name) = kinds.iter().find_map(|kind| line.strip_prefix(kind)).map(first_word) {
                let earlier = defined.insert(name.to_owned(), file.clone());
                assert_eq!(earlier, None, "{name} is also defined in {file}");
            }
        }
    }
    assert!(defined.contains_key("Record"));
}

#[test]
fn a_folder_can_be_taken_in_at_a_glance() {
    for folder in walk(Path::new(SOURCE)).iter().filter(|path| path.is_dir() && !path.ends_with("dialect")) {
        let files = entries(folder).iter().filter(|path| path.is_file()).count();
        assert!(files <= 16, "{} has {files} files", folder.display());
    }
}

#[test]
fn the_manual_lists_the_modules_in_their_order() {
    let (_, page) = include_str!("../../docs/architecture.md").split_once("## Modules").unwrap();
    let (table, _) = page.split_once("\n## ").unwrap();
    let listed: Vec<_> = table.lines().filter_map(|row| row.strip_prefix("| `")).map(first_word).collect();
    assert_eq!(listed, modules());
}
