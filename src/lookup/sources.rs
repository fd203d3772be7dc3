//! Where one Terraform's limits are read from: its saved plan if it has one, otherwise its
//! configuration and, for a delete, its state.

use std::cell::OnceCell;
use std::io::BufReader;
use std::path::Path;
use std::sync::mpsc::Receiver;

use serde_json::Value;

use super::Errand;
use super::query::{self, StoredQuery};
use crate::declared::configuration::{Configuration, ProjectFiles};
use crate::declared::instance::InstanceAddress;
use crate::declared::stored::StoredLimits;
use crate::declared::{Declared, LimitQuestion};
use crate::failure::OrLog;
use crate::identify::{self, WorkingDirectory};
use crate::process::Process;
use crate::record::Action;
use crate::state::invocation::Invocation;

/// The backends in which `state pull` takes no lock on a state that exists. Consul takes one in
/// every workspace but the default.
const READ_WITHOUT_LOCK: [&str; 12] =
    ["local", "s3", "gcs", "azurerm", "http", "pg", "kubernetes", "oss", "cos", "oci", "remote", "cloud"];

/// Answers questions until no more can come.
pub fn answer_all(terraform: &Process, errands: Receiver<Errand>) {
    let variables = terraform.id.variables();
    let variables =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let invocation = Invocation::new(terraform.argv.clone(), variables.collect());
    // Below sudo, neither its directory nor its variables can be seen.
    let directory = terraform.id.directory().unwrap_or_else(|| invocation.chdir().unwrap_or(".").into());
    let files = WorkingDirectory(directory);
    let sees_variables = !invocation.variables.is_empty() && invocation.parsed.saved_plan().is_none();
    let mut configuration = Configuration::new(&files, &invocation, sees_variables);
    // OpenTofu is often installed under the name `terraform`.
    configuration.is_tofu = identify::is_tofu(&terraform.id.executable()).unwrap_or(configuration.is_tofu);
    let mut sources = LimitSources {
        configuration,
        terraform,
        invocation: &invocation,
        files: &files,
        stored: OnceCell::new(),
    };
    for (question, reply) in errands {
        reply.send(sources.answer(&question)).or_log("hand back a declared limit");
    }
}

struct LimitSources<'a> {
    terraform: &'a Process,
    invocation: &'a Invocation,
    files: &'a WorkingDirectory,
    configuration: Configuration<'a>,
    /// Its saved plan or its state, which is read once. `None` inside if it cannot be.
    stored: OnceCell<Option<StoredLimits>>,
}

impl LimitSources<'_> {
    fn answer(&mut self, question: &LimitQuestion) -> Declared {
        let Some(address) = InstanceAddress::parse(&question.vertex) else { return Declared::Nothing };
        let action = question.action;
        let configured = self.configuration.declared(&address, action);
        let stored = match self.invocation.parsed.saved_plan() {
            Some(plan) => self.stored.get_or_init(|| query::run(self.terraform.id, StoredQuery::Plan(plan))),
            None if action == Action::Delete => self.stored.get_or_init(|| self.state()),
            None => return configured.unwrap_or(Declared::Nothing),
        };
        match (stored.as_ref().map(|stored| stored.declared(&address, action)), configured) {
            // A limit that was raised for this very delete has not reached state, but shows what is wanted.
            (Some(stored), Some(limit @ Declared::Limit(_))) if action == Action::Delete => stored.max(limit),
            (Some(stored), _) => stored,
            (None, configured) => configured.unwrap_or(Declared::Unknown),
        }
    }

    fn state(&self) -> Option<StoredLimits> {
        let Configuration { data_directory, workspace, .. } = &self.configuration;
        let settings = self.files.read(&data_directory.join("terraform.tfstate"));
        let settings: Value = settings.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let backend = settings["backend"]["type"].as_str().unwrap_or("local");
        if backend == "local" {
            let setting = |name: &str| settings["backend"]["config"][name].as_str();
            let chosen = self.invocation.parsed.value("state");
            let path = match (chosen, workspace.as_str()) {
                (Some(path), _) => path.into(),
                (_, "default") => setting("path").unwrap_or("terraform.tfstate").into(),
                _ => Path::new(setting("workspace_dir").unwrap_or("terraform.tfstate.d"))
                    .join(workspace)
                    .join("terraform.tfstate"),
            };
            let read =
                self.files.open(&path).and_then(|file| StoredLimits::from_state(BufReader::new(file)).ok());
            // One that is encrypted, or was being rewritten just then, is left to Terraform itself.
            if read.is_some() || chosen.is_some() {
                return read;
            }
        }
        if READ_WITHOUT_LOCK.contains(&backend) || (backend == "consul" && workspace == "default") {
            return query::run(self.terraform.id, StoredQuery::State);
        }
        tracing::debug!(backend, "state is not read, because that could take its lock");
        None
    }
}
