//! What a configuration means for the log variables that its Terraform gets.

use std::ffi::OsString;

use super::levels;
use crate::declared::configuration::{Configuration, ProjectFiles};
use crate::declared::module::stem_and_language;
use crate::identify::{self, WorkingDirectory};
use crate::state::invocation::{Invocation, Purpose};

/// What a configuration holds if it runs commands: the provisioner, and the providers that exist to do so.
const RUNS_COMMANDS: [&str; 4] = ["local-exec", "external", "shell_", "ansible_playbook"];

/// Providers whose retries show in no log unless `TF_LOG` itself is set, and whose requests are small.
const SILENT_WITHOUT_TF_LOG: [&str; 3] = ["vault", "pagerduty", "mongodbatlas"];
/// Providers that log whole uploads when it is.
const SLOWED_BY_TF_LOG: [&str; 3] = ["google", "google-beta", "proxmox"];

#[derive(Default)]
pub struct LogNeeds {
    /// It may hand its variables down to a command, which could become another user.
    pub runs_commands: bool,
    pub wants_tf_log: bool,
}

impl LogNeeds {
    /// Those of the Terraform that these words start.
    pub fn of(words: &[OsString]) -> Self {
        let argv = words.iter().map(|word| word.to_string_lossy().into()).collect();
        let invocation = Invocation::new(argv, identify::invocation_variables(std::env::vars_os()));
        if !matches!(invocation.purpose(), Purpose::Operation | Purpose::Test | Purpose::Unknown) {
            return Self::default();
        }
        let files = WorkingDirectory(identify::working_directory(words));
        let locks = files.read(".terraform.lock.hcl".as_ref()).unwrap_or_default();
        Self { runs_commands: runs_commands(&files, &invocation), wants_tf_log: wants_tf_log(&locks) }
    }
}

/// `locks` is the lock file, in which each provider has a line `provider "HOST/NAMESPACE/NAME" {`.
fn wants_tf_log(locks: &str) -> bool {
    let has_one_of = |names: [&str; 3]| names.iter().any(|name| locks.contains(&format!("/{name}\"")));
    has_one_of(SILENT_WITHOUT_TF_LOG) && !has_one_of(SLOWED_BY_TF_LOG)
}

/// A configuration that is not there to be read, as with a saved plan alone, may do anything. One that
/// names `TF_LOG_PATH` relies on finding the trace there.
fn runs_commands(files: &dyn ProjectFiles, invocation: &Invocation) -> bool {
    let (mut has_files, mut runs) = (false, false);
    for directory in Configuration::new(files, invocation, false).module_directories() {
        for name in files.list(directory).into_iter().filter(|name| stem_and_language(name).is_some()) {
            let text = files.read(&directory.join(name));
            if text.as_ref().is_some_and(|text| text.contains(levels::PATH)) {
                return false;
            }
            has_files = true;
            runs |= text.is_none_or(|text| RUNS_COMMANDS.iter().any(|word| text.contains(word)));
        }
    }
    runs || !has_files
}

#[test]
fn commands_are_found_in_any_module() {
    let manifest = (".terraform/modules/modules.json", r#"{"Modules": [{"Key": "db", "Dir": "db"}]}"#);
    let (plain, provisioner) = ("resource \"random_id\" \"a\" {}", "provisioner \"local-exec\" {}");
    for (files, expected) in [
        (&[("main.tf", plain), ("README.md", provisioner), ("unused/main.tf", provisioner)][..], false),
        (&[("main.tf", provisioner)], true),
        (&[("main.tf.json", r#"{"data": {"external": {}}}"#)], true),
        (&[("main.tf", plain), manifest, ("db/main.tofu", provisioner)], true),
        (&[("main.tf", provisioner), ("log.tf", "command = \"wc -l $TF_LOG_PATH\"")], false),
        (&[("saved.tfplan", "")], true),
    ] {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let found = runs_commands(&WorkingDirectory(root.path().into()), &Invocation::default());
        assert_eq!(found, expected, "{files:?}");
    }
}

#[test]
fn tf_log_is_wanted_only_where_it_tells_more_and_costs_little() {
    for (providers, expected) in [("aws vault", true), ("vault google-beta", false), ("aws keyvault", false)]
    {
        let lock = |name| format!("provider \"example.test/acme/{name}\" {{}}\n");
        assert_eq!(
            wants_tf_log(&providers.split(' ').map(lock).collect::<String>()),
            expected,
            "{providers}"
        );
    }
}
