//! Calls and their owners, with invented entries and times.

mod waits;

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const AWS: &str = "provider.terraform-provider-aws_v6.46.0";
const GOOGLE: &str = "provider.terraform-provider-google-beta_v7.33.0";
const ACME: &str = "provider.terraform-provider-acme";

#[derive(Default)]
struct Played {
    calls: Calls,
    now: Moment,
}

fn second(second: u64) -> Option<Moment> {
    Some(Moment(Duration::from_secs(second)))
}

impl Played {
    fn at(&mut self, at: u64) -> &mut Self {
        self.now = second(at).unwrap();
        self
    }

    fn begin(&mut self, work: u64, task: Task<'_>) -> &mut Self {
        self.calls.begin(WorkId(work), Owner { vertex: &format!("work{work}"), task }, self.now);
        self
    }

    fn create(&mut self, work: u64, resource_type: &str) -> &mut Self {
        self.begin(work, Task::Resource { resource_type, action: Some(Action::Create) })
    }

    fn log(&mut self, source: &str, text: &str) -> &mut Self {
        self.calls.read(LogEntry { source: source.as_bytes(), text: text.as_bytes() }, self.now);
        self
    }

    fn ask_aws(&mut self, rpc: &str, action: &str, body: &str) -> &mut Self {
        let fields = format!("rpc.method=EC2/{action} tf_rpc=ApplyResourceChange tf_resource_type=aws_vpc");
        self.log(
            AWS,
            &format!("HTTP Request Sent: {fields}\n  http.request.body=\n  | {body}\n   tf_req_id={rpc}"),
        )
    }

    fn aws(&mut self, rpc: &str, action: &str, status: u16, code: &str) -> &mut Self {
        let fields = format!("http.status_code={status} tf_req_id={rpc} rpc.method=EC2/{action}");
        let body = format!("http.response.body=\n  | <Code>{code}</Code> http.status_code=200\n");
        self.ask_aws(rpc, action, "").log(AWS, &format!("HTTP Response Received: {fields}\n  {body}"))
    }

    fn split(&mut self, text: &str) -> &mut Self {
        text.lines().fold(self, |trace, line| trace.log(GOOGLE, line))
    }

    fn ask_google(&mut self, request: &str) -> &mut Self {
        let rule = "-".repeat(53);
        self.split(&format!(
            "[DEBUG] Google API Request Details:\n{request} HTTP/1.1\nHost: g.test\n\n{rule}"
        ))
    }

    fn answer_google(&mut self, status: u16) -> &mut Self {
        self.split(&format!("[DEBUG] Google API Response Details:\nHTTP/2.0 {status} X\n\n{{\n}}"))
    }

    fn google(&mut self, request: &str, status: u16) -> &mut Self {
        self.ask_google(request).answer_google(status)
    }

    fn of(&self, work: u64) -> CallStatus {
        self.calls.status_at(WorkId(work), self.now)
    }

    fn alive(&self, work: u64) -> Option<Moment> {
        self.calls.alive_at(WorkId(work))
    }
}

#[test]
fn errors_have_causes() {
    for (status, code, cause) in [
        (503, "RequestLimitExceeded", Cause::ApiThrottled),
        (400, "ThrottlingException", Cause::ApiThrottled),
        (429, "", Cause::ApiThrottled),
        (400, "VpcLimitExceeded", Cause::ApiFailing),
        (500, "InternalError", Cause::ApiFailing),
        (403, "ExpiredToken", Cause::Credentials),
        (401, "", Cause::Credentials),
    ] {
        let mut trace = Played::default();
        trace.create(1, "aws_vpc").aws("a", "CreateVpc", status, code).at(2).aws(
            "a",
            "CreateVpc",
            status,
            code,
        );
        let CallStatus { alive_at, cause: found, api, .. } = trace.of(1);
        let api = api.unwrap();
        assert_eq!(
            (alive_at, found, api.status, api.attempts),
            (None, Some(cause), Some(status), 2),
            "{code}"
        );
    }
}

#[test]
fn the_first_repeated_error_is_kept() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc");
    for code in ["Unavailable", "InternalError", "InternalError", "Other"] {
        trace.aws("a", "CreateVpc", 500, code);
    }
    assert_eq!(trace.of(1).detail, "EC2/CreateVpc failed 4 times with InternalError");
}

#[test]
fn reads_and_waiter_lines_between_failures_are_no_life() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "google_compute_network");
    for at in [0, 1, 3, 7, 15, 25, 35, 45] {
        trace.at(at).aws("a", "DescribeVpcs", 200, "").aws("a", "DeleteVpc", 400, "DependencyViolation");
        trace.log(AWS, "[TRACE] Waiting 10s before next try");
        trace.google("GET /networks/a", 200).google("DELETE /networks/a", 400);
        trace.log(GOOGLE, "[TRACE] Waiting 10s before next try");
    }
    for work in [1, 2] {
        assert_eq!((trace.alive(work), trace.of(work).cause), (second(1), Some(Cause::ApiFailing)));
    }
}

#[test]
fn throttling_that_clears_is_life_again() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").aws("a", "CreateVpc", 429, "").at(5).aws("a", "CreateVpc", 429, "");
    trace.at(9).aws("a", "CreateVpc", 200, "");
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(9), None));
}

#[test]
fn polls_after_a_failure_that_was_given_up_are_life() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").aws("a", "CreateTags", 403, "").at(1).aws("a", "CreateTags", 403, "");
    trace.at(10).aws("a", "DescribeVpcs", 200, "").at(20).aws("a", "DescribeVpcs", 200, "");
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(20), Some(Cause::ApiPolling)));
}

#[test]
fn a_probe_that_is_refused_at_each_poll_does_not_hide_the_polls() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc");
    for at in [0, 10, 20, 30] {
        trace.at(at).aws("a", "DescribeVpcs", 200, "").aws("a", "DescribeVpcClassicLink", 400, "Unsupported");
    }
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(30), Some(Cause::ApiPolling)));
}

#[test]
fn polling_for_what_is_not_found_is_polling_until_it_stops() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "google_compute_network");
    for at in [0, 10, 20] {
        trace.at(at).aws("a", "DescribeVpcs", 400, "InvalidVpcID.NotFound").google("GET /networks/a", 404);
    }
    for work in [1, 2] {
        assert_eq!((trace.alive(work), trace.at(25).of(work).cause), (second(20), Some(Cause::ApiPolling)));
        assert_eq!(trace.at(600).of(work).cause, None);
    }
}

#[test]
fn a_request_that_is_repeated_without_a_response_is_unanswered() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc");
    for at in [0, 30, 200] {
        trace.at(at).log(AWS, "retrying request EC2/CreateVpc, attempt 2: tf_req_id=a").ask_aws(
            "a",
            "CreateVpc",
            "",
        );
    }
    assert_eq!((trace.alive(1), trace.of(1).cause), (None, Some(Cause::ApiUnanswered)));
}

#[test]
fn a_call_is_shared_until_its_siblings_finish() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "aws_vpc").create(3, "aws_subnet");
    trace.ask_aws("a", "CreateVpc", "").at(1).aws("b", "CreateVpc", 200, "");
    assert_eq!([1, 2, 3].map(|work| trace.alive(work)), [second(1), second(1), None]);
    assert_eq!(trace.of(1).api.unwrap().shared_with, ["work2"]);
    assert_eq!(trace.of(3), CallStatus::default());

    trace.calls.end(WorkId(2));
    trace.at(5).create(4, "aws_vpc").aws("c", "CreateVpc", 200, "").log(AWS, "[DEBUG] setting computed");
    assert_eq!((trace.alive(1), trace.alive(4)), (second(1), second(5)));
    assert_eq!(
        (trace.of(1).cause, trace.of(1).api.unwrap().shared_with),
        (Some(Cause::ApiUnanswered), vec![])
    );
    assert_eq!(trace.of(4).cause, None);
}

#[test]
fn a_sibling_that_failed_and_ended_does_not_lend_its_error() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "aws_vpc").ask_aws("a", "CreateVpc", "");
    trace.aws("b", "CreateVpc", 500, "").aws("b", "CreateVpc", 500, "");
    assert!(trace.of(1).detail.ends_with(", or EC2/CreateVpc unanswered"));
    trace.calls.end(WorkId(2));
    assert_eq!(trace.of(1).cause, Some(Cause::ApiUnanswered));
}

#[test]
fn records_that_come_after_their_work_has_ended_hide_no_hang() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "aws_vpc").create(3, "google_dns_zone").create(4, "google_dns_zone");
    trace.ask_aws("late", "DescribeVpcs", "").ask_aws("hung", "CreateVpc", "").ask_google("POST /zones");
    trace.at(1).calls.end(WorkId(2));
    trace.calls.end(WorkId(4));
    trace.aws("late", "DescribeVpcs", 200, "").aws("later", "CreateVpc", 500, "").google("GET /zones/a", 200);
    assert_eq!([1, 3].map(|work| trace.at(60).of(work).cause), [Some(Cause::ApiUnanswered); 2]);
}

#[test]
fn work_that_is_learnt_of_late_gets_the_calls_made_since_it_began() {
    let mut trace = Played::default();
    trace.at(1).ask_aws("before", "DeleteVpc", "").at(5).ask_aws("after", "CreateVpc", "");
    trace.at(3).create(1, "aws_vpc").create(2, "aws_vpc");
    let api = trace.at(60).of(1).api.unwrap();
    assert_eq!((api.operation.unwrap(), api.shared_with), ("EC2/CreateVpc".into(), vec!["work2".into()]));
}

#[test]
fn remote_ids_tell_siblings_apart_even_when_they_come_late() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").create(2, "aws_vpc");
    trace.ask_aws("a", "DeleteVpc", "VpcId=vpc-12&Version=1").ask_aws("b", "ModifyVpc", "Arn=arn%3Avpc-1");
    trace.calls.identify(WorkId(1), "arn:aws:ec2:vpc/vpc-1");
    trace.calls.identify(WorkId(2), "vpc-12");
    let api = |work| trace.of(work).api.map(|api| (api.operation.unwrap(), api.shared_with));
    assert_eq!(
        [api(1), api(2)],
        [Some(("EC2/ModifyVpc".into(), vec![])), Some(("EC2/DeleteVpc".into(), vec![]))]
    );
}

#[test]
fn a_failing_call_never_hides_a_sibling_that_polls() {
    let mut trace = Played::default();
    trace.create(1, "google_compute_network").create(2, "google_sql_database");
    for at in 0..20 {
        trace.at(at).google("POST /networks", 429).google("GET /operations/a", 200);
    }
    assert_eq!([trace.alive(1), trace.alive(2)], [second(19); 2]);
    trace.calls.end(WorkId(2));
    trace.at(20).google("POST /networks", 429).log(GOOGLE, "[DEBUG] anything");
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(19), Some(Cause::ApiThrottled)));
}

#[test]
fn a_response_given_to_the_wrong_request_is_taken_back() {
    let mut trace = Played::default();
    trace.create(1, "google_compute_network").create(2, "google_compute_network");
    trace.ask_google("GET /networks/polled").ask_google("GET /networks/silent").answer_google(200);
    trace.at(1).google("GET /networks/polled", 200).calls.end(WorkId(2));
    assert_eq!(trace.at(60).of(1).detail, "GET /networks/silent unanswered");
}

#[test]
fn without_responses_a_fresh_request_is_life_and_a_retry_is_not() {
    let poll = "2027/01/02 00:00:00 [DEBUG] GET https://api.acme.test/v1/operations/a";
    let mut trace = Played::default();
    trace.create(1, "acme_vm").log(ACME, "[DEBUG] POST https://api.acme.test/v1/vms");
    assert_eq!(trace.at(100).of(1).detail, "POST /v1/vms unanswered");
    trace.log(ACME, poll).at(102).log(ACME, poll).at(104).log(ACME, poll);
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(104), Some(Cause::ApiPolling)));
    assert_eq!(trace.at(500).of(1).detail, "GET /v1/operations/a unanswered");
    for at in [500, 510, 520] {
        trace.at(at).log(ACME, &format!("{poll} (status: 503): retrying in 1s (1 left)")).log(ACME, poll);
    }
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(104), Some(Cause::ApiFailing)));
    assert_eq!(trace.at(522).log(ACME, poll).alive(1), second(522));
}

#[test]
fn a_backend_that_asks_for_its_lock_again_is_not_alive() {
    let mut trace = Played::default();
    trace.begin(1, Task::Backend);
    for at in [0, 1, 3] {
        trace.at(at).log("", "LOCK https://state.test/app").log("", "anything else");
    }
    assert_eq!(trace.alive(1), None);
}

#[test]
fn any_line_of_an_unknown_dialect_is_life_for_that_provider_alone() {
    let mut trace = Played::default();
    trace.create(1, "acme_vm").create(2, "aws_vpc").at(7).log(ACME, "still thinking");
    assert_eq!(
        (trace.of(1), trace.alive(2)),
        (CallStatus { alive_at: second(7), ..CallStatus::default() }, None)
    );
    assert_eq!(trace.at(9).create(3, "acme_vm").alive(3), None);
}

#[test]
fn the_lines_of_a_dump_are_no_life_but_those_after_it_are() {
    let mut trace = Played::default();
    assert_eq!(trace.create(1, "google_dns_zone").ask_google("POST /zones").alive(1), None);
    assert_eq!(trace.at(7).log(GOOGLE, "uploaded 7%").alive(1), second(7));
}

#[test]
fn a_provider_may_serve_types_of_another_name() {
    let mut trace = Played::default();
    trace
        .log(AWS, "started")
        .at(1)
        .create(1, "aws_vpc")
        .create(2, "widget_big")
        .at(7)
        .log(ACME, "still thinking");
    assert_eq!([trace.alive(1), trace.alive(2)], [None, second(7)]);
}

#[test]
fn a_waiter_alone_is_polling() {
    let mut trace = Played::default();
    trace.create(1, "acme_vm").log(ACME, "[DEBUG] Waiting for state to become: [running]");
    trace.at(10).log(ACME, "[TRACE] Waiting 10s before next try");
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(10), Some(Cause::ApiPolling)));
    assert!(trace.of(1).detail.ends_with("waiting for state running"));
}

#[test]
fn a_lock_that_the_provider_never_gets_is_named() {
    let mut trace = Played::default();
    trace
        .create(1, "acme_vm")
        .log(ACME, "[DEBUG] Locking \"subnet.a\"")
        .log(ACME, "[DEBUG] Locked \"subnet.a\"");
    assert_eq!(trace.of(1).detail, "");
    trace.log(ACME, "[DEBUG] Locking \"subnet.a\"");
    assert_eq!(
        (trace.of(1).cause, &trace.of(1).detail[..]),
        (None, "the provider is waiting for its own lock on subnet.a")
    );
}

#[test]
fn ssh_names_its_host_and_never_its_command() {
    let mut trace = Played::default();
    trace.begin(1, Task::Provisioner);
    for at in [0, 15] {
        trace
            .at(at)
            .log("", "Connecting to 192.0.2.1:22 for SSH")
            .log("", "retryable error: dial tcp: timeout");
    }
    assert_eq!((trace.alive(1), &trace.of(1).detail[..]), (None, "SSH to 192.0.2.1:22 failed 2 times"));
    trace.at(30).log("", "Connecting to 192.0.2.1:22 for SSH").log("", "starting ssh KeepAlives");
    let activity = trace.log("", "starting remote command: login hunter2").of(1);
    assert_eq!((activity.alive_at, activity.cause), (second(30), Some(Cause::RemoteCommand)));
    assert_eq!(activity.detail, "a command is running on 192.0.2.1:22");
}

#[test]
fn a_search_for_credentials_is_named_so() {
    let mut trace = Played::default();
    trace.begin(1, Task::Configure { provider: "aws" });
    trace.log(
        AWS,
        "HTTP Request Sent: rpc.service=ec2imds rpc.method=GetToken tf_req_id=a tf_rpc=ConfigureProvider",
    );
    assert_eq!(trace.of(1).cause, Some(Cause::Credentials));
}

#[test]
fn an_account_is_given_only_if_there_is_one() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").ask_aws("a", "CreateVpc", "");
    let mut sign_in = |account: &str| {
        let fields =
            format!("rpc.method=STS/GetCallerIdentity http.response.body=<Account>{account}</Account>");
        trace
            .log(AWS, &format!("HTTP Response Received: http.status_code=200 {fields}"))
            .of(1)
            .api
            .unwrap()
            .account
    };
    assert_eq!([sign_in("111111111111"), sign_in("222222222222")], [Some("111111111111".into()), None]);
}

#[test]
fn calls_in_trouble_without_work_are_unowned() {
    let mut trace = Played::default();
    trace.log("", "GET https://registry.test/v1/providers").aws("a", "CreateVpc", 200, "");
    trace.aws("b", "CreateSubnet", 429, "").aws("c", "CreateSubnet", 429, "");
    let details: Vec<_> =
        trace.calls.unowned_at(trace.now).into_iter().map(|activity| activity.detail).collect();
    assert_eq!(details, ["EC2/CreateSubnet throttled once"]);
}

#[test]
fn urls_lose_all_that_could_be_a_secret() {
    for (url, operation) in [
        ("https://me:pass@h.test/v1beta1/vms/web-1?key=abc#frag", "GET /v1beta1/vms/web-1"),
        ("https://h.test/services/T0AAAAAAA/xoQpZrTbWnKsLmYc", "GET /services/*/*"),
        ("https://h.test/bot1234:abc/getMe", "GET /*/getMe"),
        ("https://h.test/run/3f2a9c1d-0b7e-4c55-9a10-7d3e5b8c2f41", "GET /run/*"),
        ("https://h.test/tokens/swordfish/renew", "GET /tokens/*/renew"),
        ("https://h.test/a/s3cr3t;jsessionid=1/\x1b[31m", "GET /a/*/*"),
        ("https://h.test?next=/a/b", "GET /"),
    ] {
        let mut trace = Played::default();
        let api = trace.create(1, "acme_vm").log(ACME, &format!("[DEBUG] GET {url}")).of(1).api.unwrap();
        assert_eq!((api.operation.as_deref(), api.host.as_deref()), (Some(operation), Some("h.test:443")));
    }
}

#[test]
fn only_what_looks_like_an_error_code_is_one() {
    for (body, code) in [
        (r#"{"__type":"com.amazon.coral#ThrottlingException"}"#, Some("ThrottlingException")),
        (r#"{\"code\":429,\"reason\":\"TooManyRequests\"}"#, Some("TooManyRequests")),
        (r#""reason": "RATE_LIMIT_EXCEEDED","#, Some("RATE_LIMIT_EXCEEDED")),
        ("<Code>InvalidDBInstanceState</Code>", Some("InvalidDBInstanceState")),
        (r#"{"code":"ghp_a1B2c3D4e5F6"}"#, None),
        (r#"{"reason":"password hunter2 is wrong"}"#, None),
    ] {
        assert_eq!(safe_text::code_in(body.as_bytes()).as_deref(), code);
    }
}

#[test]
fn a_hung_call_outlasts_any_number_of_others_in_bounded_memory() {
    let mut trace = Played::default();
    trace.create(0, "aws_vpc").ask_aws("hung", "CreateVpc", "");
    for work in 1..3000 {
        trace.at(work).create(work, "aws_vpc").ask_aws(&format!("rpc{work}"), "DescribeVpcs", "");
        trace.ask_google(&format!("GET /networks/{work}")).calls.end(WorkId(work));
    }
    assert_eq!(trace.of(0).detail, "EC2/CreateVpc unanswered");
    assert!(trace.calls.callers.iter().all(|caller| caller.exchanges.len().max(caller.open.len()) < 200));
}

const PIECES: [&str; 37] = [
    "HTTP Request Sent: ",
    "HTTP Response Received: ",
    "Sending HTTP Request: ",
    "Received HTTP Response: ",
    "[DEBUG] X API Request Details:\n",
    "[DEBUG] X API Response Details:\n",
    "[aws-sdk-go] DEBUG: Request a/b\n",
    "AzureRM Request:\n",
    "Rate limit , sleeping for ",
    "GET https://u:S3cr3tT0k3n@h/a",
    "GET /S3cr3tT0k3n?S3cr3tT0k3n HTTP/1.1\n",
    "HTTP/1.1 500\n",
    "HTTP/1.1 200\n",
    "Host: h\n",
    "--------------------\n",
    " (status: 429): retrying in ",
    " tf_req_id=a ",
    " tf_req_id=b tf_rpc=ReadResource ",
    " http.status_code=500 ",
    " http.status_code=200 ",
    " http.request.body=\"S3cr3tT0k3n\" ",
    "<Code>S3cr3tT0k3n",
    "Connecting to h for SSH",
    "Waiting ",
    "Dismissed an error as retryable. googleapi: Error 429: a, S3cr3tT0k3n",
    "creating manifest failed: S3cr3tT0k3n ",
    "dial tcp u:S3cr3tT0k3n@h: connection refused",
    "Current state of pod: \"S3cr3tT0k3n",
    "Live traffic: \"method\":\"GET\"url\":\"/\"statusCode\":",
    "GET /S3cr3tT0k3n\n< HTTP/2 ",
    "9999999h ",
    "Locking \"",
    "=",
    "\"",
    "\\",
    "\n",
    "é",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_mix_of_records_and_work_panics_or_shows_a_secret(
        steps in prop::collection::vec((0..8u8, 0..3u64, prop::collection::vec(prop::sample::select(&PIECES[..]), 0..5)), 0..80),
    ) {
        let mut trace = Played::default();
        for (at, (step, work, pieces)) in steps.into_iter().enumerate() {
            trace.at(at as u64);
            match step {
                0 => _ = trace.create(work, "acme_vm"),
                1 => trace.calls.end(WorkId(work)),
                2 => _ = trace.log("", &pieces.concat()),
                _ => _ = trace.log(ACME, &pieces.concat()),
            }
            let shown = format!("{:?}", (trace.of(work), trace.calls.unowned_at(trace.now)));
            prop_assert!(!shown.contains("S3cr3t"), "{shown}");
        }
    }
}
