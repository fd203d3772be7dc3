//! Finds the Terragrunt unit that this Terraform works for. Terragrunt runs it in a copy of the
//! unit, below a directory that is named by a hash of the unit's path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use walkdir::{DirEntry, WalkDir};

use crate::identify;
use crate::process::Identity;

const HASH_LENGTH: usize = 27;

/// The search gives up after this many files and directories.
const MOST_ENTRIES: usize = 50_000;

/// `None` where no Terragrunt runs this process, or its unit cannot be found.
pub fn find() -> Option<PathBuf> {
    let terragrunt = identify::calling_terragrunt()?;
    let here = std::env::current_dir().ok()?;
    let parts: Vec<_> = here.iter().collect();
    let Some([hash, _]) =
        parts.array_windows().rfind(|pair| pair.iter().all(|part| part.len() == HASH_LENGTH))
    else {
        return Some(here);
    };
    let beside_cache: PathBuf = here.iter().take_while(|part| *part != ".terragrunt-cache").collect();
    if has_hash(&beside_cache, hash) {
        return Some(beside_cache);
    }
    let starts = starting_points(terragrunt);
    // A dependency may lie beside the directory that Terragrunt was started in.
    let roots = (0..3).flat_map(|up| starts.iter().filter_map(move |start| start.ancestors().nth(up)));
    let entries =
        roots.flat_map(|root| WalkDir::new(root).into_iter().filter_entry(may_hold_units).flatten());
    let found = entries.take(MOST_ENTRIES).find(|it| !it.file_type().is_file() && has_hash(it.path(), hash));
    match found {
        Some(unit) => unit.path().canonicalize().ok(),
        None if beside_cache == here && here.join(".terragrunt-source-version").exists() => None,
        None => Some(beside_cache),
    }
}

fn has_hash(unit: &Path, hash: &OsStr) -> bool {
    let digest = sha1_smol::Sha1::from(unit.as_os_str().as_encoded_bytes()).digest();
    *hash == *URL_SAFE_NO_PAD.encode(digest.bytes())
}

/// Where Terragrunt looks for units, as it spells that: with the links in `$PWD` unresolved.
fn starting_points(terragrunt: Identity) -> Vec<PathBuf> {
    let Some(real) = terragrunt.directory() else { return Vec::new() };
    let spelled = terragrunt
        .variable("PWD")
        .map(PathBuf::from)
        .filter(|it| it.canonicalize().is_ok_and(|it| it == real));
    let directory = spelled.unwrap_or(real);
    let words = terragrunt.arguments();
    let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
    let option = words.find(|word| word.starts_with('-') && word.ends_with("working-dir")).and(words.next());
    let variable =
        ["TG_WORKING_DIR", "TERRAGRUNT_WORKING_DIR"].iter().find_map(|name| terragrunt.variable(name));
    let chosen = option.map(PathBuf::from).or(variable.map(PathBuf::from));
    chosen.map(|chosen| cleaned(&directory.join(chosen))).into_iter().chain([directory]).collect()
}

/// Without `.` and `..`, resolved by the text alone as Go does.
fn cleaned(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path {
        if part == ".." {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

fn may_hold_units(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || name == ".terragrunt-stack" || !(name.starts_with('.') || name == "node_modules")
}
