//! Whose run it is. This reads a few variables and small files and starts no program, so that a
//! run does not start later for it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use nix::sys::utsname::uname;
use nix::unistd::{User, getuid};

use crate::declared::configuration::{ReadVariable, workspace};
use crate::identify::{self, WorkingDirectory};
use crate::masking;
use crate::process::tool_named;
use crate::record::RunOrigin;

/// The person behind a CI job comes before the account that runs it.
const USER_VARIABLES: [&str; 9] = [
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_REQUESTEDFOR",
    "SUDO_USER",
    "USER",
    "LOGNAME",
];
/// GitLab, Buildkite, CircleCI, Jenkins and Atlantis.
const URL_VARIABLES: [&str; 5] =
    ["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL", "PULL_URL"];
const COMMIT_VARIABLES: [&str; 6] =
    ["GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "CIRCLE_SHA1", "GIT_COMMIT", "HEAD_COMMIT"];

/// The origin of a run of this command, started by this process.
pub fn of_run(command: &[OsString]) -> RunOrigin {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let directory = identify::working_directory(command);
    let tool = command.first().and_then(|program| tool_named(program.to_str()?));
    // A script or Terragrunt may choose another directory or workspace for its Terraform.
    let is_terraform = matches!(tool, Some("terraform" | "tofu"));
    RunOrigin {
        user: user(&variable).or_else(|| Some(User::from_uid(getuid()).ok()??.name)),
        host: uname().ok().map(|system| system.nodename().to_string_lossy().into()),
        workspace: if is_terraform {
            Some(workspace(&WorkingDirectory(directory.clone()), &variable))
        } else {
            variable("TF_WORKSPACE")
        },
        commit: checked_out_commit(&directory)
            .or_else(|| first(&COMMIT_VARIABLES, &variable).and_then(commit_id)),
        ci_url: ci_url(&variable).map(|url| masking::url(&url)),
    }
}

fn first(names: &[&str], variable: ReadVariable) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

fn user(variable: ReadVariable) -> Option<String> {
    // USER_NAME is too common a name to trust outside Atlantis.
    let commenter = variable("ATLANTIS_TERRAFORM_VERSION").and(variable("USER_NAME"));
    commenter.or_else(|| first(&USER_VARIABLES, variable))
}

fn ci_url(variable: ReadVariable) -> Option<String> {
    let github = || {
        let [server, repository, run] =
            ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(variable);
        Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
    };
    let url = github().or_else(|| first(&URL_VARIABLES, variable))?;
    (url.starts_with("https://") || url.starts_with("http://")).then_some(url)
}

/// The commit at `HEAD` of the Git repository, worktree or submodule that holds this directory.
fn checked_out_commit(directory: &Path) -> Option<String> {
    let root = directory.ancestors().find(|above| above.join(".git").exists())?;
    let git = match first_line(&root.join(".git")) {
        Some(pointer) => root.join(pointer.strip_prefix("gitdir: ")?),
        None => root.join(".git"),
    };
    let head = first_line(&git.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return commit_id(head) };
    let shared = git.join(first_line(&git.join("commondir")).unwrap_or_default());
    let packed = || {
        let mut lines =
            BufReader::new(File::open(shared.join("packed-refs")).ok()?).lines().map_while(Result::ok);
        lines.find_map(|line| Some(line.strip_suffix(branch)?.strip_suffix(' ')?.to_owned()))
    };
    first_line(&shared.join(branch)).or_else(packed).and_then(commit_id)
}

fn commit_id(text: String) -> Option<String> {
    let is_id = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(text)
}

/// The first line of a small regular file, unless it is empty.
fn first_line(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() < 4096)?;
    let text = fs::read_to_string(path).ok()?;
    text.trim().lines().next().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(line: &'static str) -> impl Fn(&str) -> Option<String> {
        move |name| line.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    #[test]
    fn the_selected_workspace_is_the_name_in_a_small_file() {
        let directory = tempfile::tempdir().unwrap();
        let files = WorkingDirectory(directory.path().into());
        for (text, expected) in [("\n prod\r\n", "prod"), ("\n", "default"), (&"x".repeat(4096), "default")] {
            fs::write(directory.path().join("environment"), text).unwrap();
            assert_eq!(workspace(&files, &variables("TF_DATA_DIR=.")), expected);
        }
    }

    #[test]
    fn a_ci_job_names_its_person_and_its_page() {
        let github = "USER=runner GITHUB_ACTOR=ann GITHUB_SERVER_URL=https://git.test GITHUB_REPOSITORY=a/b GITHUB_RUN_ID=7";
        for (line, person, url) in [
            (github, "ann", Some("https://git.test/a/b/actions/runs/7")),
            (
                "USER=root GITLAB_USER_LOGIN=bo CI_JOB_URL=https://git.test/j/1",
                "bo",
                Some("https://git.test/j/1"),
            ),
            ("USER=atlantis ATLANTIS_TERRAFORM_VERSION=1.9.8 USER_NAME=cy", "cy", None),
            ("USER=di USER_NAME=admin BUILD_URL=javascript:x", "di", None),
        ] {
            assert_eq!(user(&variables(line)).as_deref(), Some(person));
            assert_eq!(ci_url(&variables(line)).as_deref(), url);
        }
    }
}
