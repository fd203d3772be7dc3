//! `explain` says nothing of a log's entries that they do not show.

use super::{explain, gist};

const POLL: &str = "[DEBUG] provider.terraform-provider-aws_v5.80.0_x5: HTTP Request Sent: rpc.service=EKS \
                    rpc.method=DescribeCluster tf_resource_type=aws_eks_cluster tf_req_id=r1";
const BEGIN: &str = "[DEBUG] aws_eks_cluster.a: applying the planned Create change";
const FAIL: &str = "[ERROR] vertex \"aws_vpc.v\" error: quota";
const UNLOCK: &str = "[TRACE] statemgr.Filesystem: unlocking terraform.tfstate using fcntl flock";

/// The log of one command, with a second between entries.
fn log(subcommand: &str, entries: &[&str]) -> String {
    let arguments = format!("[INFO]  CLI args: []string{{\"terraform\", \"{subcommand}\"}}");
    let entries = ["[INFO]  Terraform version: 1.9.0", &arguments].into_iter().chain(entries.iter().copied());
    entries
        .enumerate()
        .map(|(second, entry)| format!("2025-03-01T10:00:{second:02}.000Z {entry}\n"))
        .collect()
}

#[test]
fn an_outcome_needs_an_entry_that_shows_it() {
    let exit = |name: &str| {
        format!("[INFO]  provider: plugin process exited: plugin=x/terraform-provider-{name}_v1 id=1")
    };
    let planning = ["[DEBUG] Starting graph walk: walkPlan", "[TRACE] vertex \"root\": visit complete"];
    let planned = "[INFO]  backend/local: plan operation completed";
    let versions = "[DEBUG] GET https://registry.example/v1/providers/a/b/versions";
    let cases: &[(&str, &[&str], &str)] = &[
        ("plan", &[planning[0], planning[1], planned, UNLOCK], "succeeded"),
        ("plan", &[planning[0], planned], "lost"),
        ("plan", &[planned, UNLOCK], "lost"),
        ("apply", &[planning[0], planning[1], UNLOCK], "lost"),
        ("plan", &["[TRACE] Meta.Backend: instantiated backend of type *s3.Backend"], "lost"),
        ("validate", &[], "lost"),
        ("output", &["[TRACE] Stdout is not a terminal"], "lost"),
        ("init", &["[DEBUG] Service discovery for registry.example", versions], "lost"),
        ("apply", &[BEGIN, POLL], "stalled aws_eks_cluster.a:api_unanswered"),
        ("apply", &[BEGIN, POLL, &exit("random")], "stalled aws_eks_cluster.a:api_unanswered"),
        ("apply", &[BEGIN, POLL, &exit("aws")], "lost"),
        ("apply", &[BEGIN, POLL, FAIL], "failed"),
        ("apply", &[BEGIN, FAIL, POLL], "stalled aws_eks_cluster.a:api_unanswered"),
        ("apply", &["[TRACE] Executing graph transform *terraform.A", planning[0]], "lost"),
    ];
    for (subcommand, entries, expected) in cases {
        assert_eq!(gist(log(subcommand, entries)), *expected, "{subcommand} {entries:?}");
    }
}

#[test]
fn below_trace_an_interrupt_cuts_only_what_is_shown_in_flight() {
    let record = explain(log(
        "apply",
        &[
            "[DEBUG] a.done: applying the planned Create change",
            "[DEBUG] a.cut: applying the planned Delete change",
            "[WARN]  terraform: Stop called, initiating interrupt sequence",
            "[ERROR] vertex \"a.cut\" error: context canceled",
        ],
    ));
    assert_eq!(super::vertices(&record), ["a.cut"]);
    assert_eq!(record["unconfirmed"][0]["action"], "delete");
}

#[test]
fn the_next_runs_header_adds_no_time() {
    let header = ["[INFO]  Terraform version: 1.9.0", "[DEBUG] using github.com/hashicorp/hcl/v2 v2.20.0"];
    let later = header.map(|entry| format!("2025-03-09T00:00:00.000Z {entry}\n")).concat();
    assert_eq!(explain(log("apply", &[BEGIN]) + &later)["ended_at"], "2025-03-01T10:00:02Z");
}
