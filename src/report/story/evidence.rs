//! The facts about a run as a whole.

use super::{Fact, is_saved_log};
use crate::record::{Api, Record};
use crate::text::{name_of, typed, utc};

/// What an incident needs to know about the run as a whole.
pub fn evidence(record: &Record) -> Vec<Fact> {
    let of_calls = |field: fn(&Api) -> &Option<String>| {
        let mut values: Vec<_> =
            record.blockers.iter().filter_map(|blocker| field(blocker.api.as_ref()?).clone()).collect();
        values.sort_unstable();
        values.dedup();
        Some(values.join(", "))
    };
    let versions: Vec<_> =
        record.versions.iter().map(|tool| format!("{} {}", tool.name, tool.version)).collect();
    let interrupts = record.interrupts.iter().map(|interrupt| {
        let pid = interrupt.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
        ("Interrupt", Some(format!("{} ({}{pid})", utc(interrupt.at), name_of(interrupt.reason))))
    });
    let logs = record.logs.iter().map(|path| ("Raw log", Some(path.display().to_string())));
    let origin = record.origin.clone().unwrap_or_default();
    let started_by: Vec<_> = origin.user.into_iter().chain(origin.host).collect();
    let before = [
        ("Run", (!is_saved_log(record)).then(|| record.id.clone())),
        ("Command", Some(typed(&record.command))),
        ("Directory", record.directory.clone()),
        ("Workspace", origin.workspace),
        ("Commit", origin.commit),
        ("Started by", Some(started_by.join("@"))),
        ("CI job", origin.ci_url),
        ("Account", of_calls(|api| &api.account)),
        ("Region", of_calls(|api| &api.region)),
        ("Started", record.started_at.map(utc)),
    ];
    let after = [
        ("Ended", record.ended_at.map(utc)),
        ("Exit code", record.exit_code.map(|code| code.to_string())),
        ("Versions", Some(versions.join(", "))),
        ("Service", record.service.clone()),
        ("Remote run", record.remote_run.clone()),
    ];
    Fact::known(before.into_iter().chain(interrupts).chain(after).chain(logs))
}
