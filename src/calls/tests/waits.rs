//! Retries that name no call, healthy errors, announced sleeps, and the facts that they give.

use super::*;
use crate::record::ConnectionState;

const GITHUB: &str = "provider.terraform-provider-github_v6.9.0";

impl Played {
    /// One failed attempt, as Google logs it without `TF_LOG`.
    fn retry_google(&mut self, status: u16, reason: &str) -> &mut Self {
        self.split(&format!(
            "[DEBUG] Dismissed an error as retryable. Retryable - googleapi: got HTTP response code {status} with body: \
             HTTP/1.1 {status}\nContent-Type: application/json\n\n{{\"errors\":[{{\"reason\":\"{reason}\"}}]}}\n\
             [DEBUG] Retry Transport: Waiting 10s before trying request again"
        ))
    }

    fn wait_until(&mut self, at: u64) -> &mut Self {
        self.at(at);
        self.calls.pass_time(self.now);
        self
    }
}

#[test]
fn unnamed_failures_are_no_life_however_many_fail_alike() {
    let mut trace = Played::default();
    trace.create(1, "google_compute_network").create(2, "google_compute_network");
    for at in [0, 10, 20, 30] {
        trace.at(at).retry_google(429, "rateLimitExceeded").retry_google(429, "rateLimitExceeded");
        trace.log(GOOGLE, "[TRACE] Waiting 500ms before next try");
    }
    let status = trace.of(2);
    assert_eq!((status.alive_at, status.cause), (None, Some(Cause::ApiThrottled)));
    assert_eq!(status.api.unwrap().code.as_deref(), Some("rateLimitExceeded"));
}

#[test]
fn an_unnamed_failure_hides_no_poll_and_ends_with_its_retries() {
    let mut trace = Played::default();
    trace.create(1, "google_compute_network").create(2, "google_sql_database");
    for at in [0, 10, 20] {
        trace.at(at).retry_google(503, "backendError").log(GOOGLE, "[TRACE] Waiting 10s before next try");
    }
    assert_eq!((trace.alive(2), trace.of(1).cause), (second(20), Some(Cause::ApiFailing)));
    assert_eq!(trace.at(400).of(1).cause, None);
    trace.retry_google(503, "backendError").retry_google(503, "backendError");
    trace.log(GOOGLE, "[DEBUG] Retry Transport: Stopping retries, last request was successful");
    assert_eq!((trace.alive(1), trace.of(1).api), (second(400), None));
}

#[test]
fn healthy_errors_are_life_with_a_reason() {
    for (operation, status, error, reason) in [
        ("EKS/DeleteCluster", 409, "<Code>ResourceInUseException</Code>", Some("running on the cluster")),
        ("RDS/DeleteDBInstance", 400, "<Code>InvalidDBInstanceState</Code>", Some("the database is")),
        ("CloudFront/DeleteFunction", 409, "<Code>FunctionInUse</Code>", Some("CloudFront deploys")),
        ("Lambda/DeleteFunction", 400, "because it is a replicated function", Some("replicas")),
        ("Network/Put", 409, r#"{"code":"AnotherOperationInProgress"}"#, Some("another operation")),
        ("ACM/DeleteCertificate", 400, "<Code>ResourceInUseException</Code>", None),
        ("EC2/DeleteSubnet", 400, "<Code>DependencyViolation</Code>", None),
    ] {
        let mut trace = Played::default();
        trace.create(1, "aws_thing");
        for at in [0, 10, 20] {
            let fields = format!("rpc.method={operation} tf_req_id=a tf_rpc=ApplyResourceChange");
            trace.at(at).log(AWS, &format!("HTTP Request Sent: {fields}"));
            let body = format!("http.response.body=\n  | {error}\n");
            trace.log(AWS, &format!("HTTP Response Received: http.status_code={status} {fields} {body}"));
        }
        let found = trace.of(1);
        let expected = match reason {
            Some(_) => (second(20), Some(Cause::ApiPolling), true),
            None => (None, Some(Cause::ApiFailing), false),
        };
        assert_eq!((found.alive_at, found.cause, found.is_expected), expected, "{operation}");
        assert!(found.detail.contains(reason.unwrap_or("failed 3 times")), "{}", found.detail);
    }
}

#[test]
fn only_the_latest_error_says_whether_a_wait_is_healthy() {
    let mut trace = Played::default();
    trace.create(1, "google_sql_database");
    for (at, reason) in [(0, "conflict"), (10, "conflict"), (20, "operationInProgress"), (40, "conflict")] {
        trace.at(at).retry_google(409, reason);
    }
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(30), Some(Cause::ApiFailing)));
}

#[test]
fn polls_give_the_state_that_they_saw_and_lambdas_interfaces_their_reason() {
    for (action, body, ending) in [
        ("DescribeVpcs", "<state>pending</state>", "polled 2 times, last state pending"),
        ("DescribeVpcs", "<state>S3cr3t</state><name>pending</name>", "polled 2 times"),
        (
            "DescribeNetworkInterfaces",
            "AWS Lambda VPC ENI-app",
            "take 45m (EC2/DescribeNetworkInterfaces polled 2 times)",
        ),
    ] {
        let mut trace = Played::default();
        trace.create(1, "aws_vpc").aws("a", action, 200, body).at(10).aws("a", action, 200, body);
        assert!(trace.of(1).detail.ends_with(ending), "{}", trace.of(1).detail);
    }
}

#[test]
fn an_announced_sleep_is_life_until_it_ends() {
    for line in [
        "[WARN] Rate limit 5000 reached, sleeping for 50m0.2s (until 2027-01-02 01:49:18 +0000 UTC) before retrying",
        "GitHub API primary rate limit detected.: reset_time=2027-01-02T01:50:00.2Z timestamp=2027-01-02T01:00:00.000Z",
        "[DEBUG] GET https://api.test/a (status: 429): retrying in 50m0.2s (3 left)",
    ] {
        let mut trace = Played::default();
        let asleep = trace.create(1, "github_team").log(GITHUB, line).wait_until(600).of(1);
        assert_eq!((asleep.alive_at, asleep.cause), (second(600), Some(Cause::ApiThrottled)), "{line}");
        assert!(
            asleep.is_expected && asleep.is_certain && asleep.detail.contains("resets in 40m"),
            "{asleep:?}"
        );
        let overslept = trace.wait_until(4000).of(1);
        assert!(overslept.alive_at < second(3001) && !overslept.is_expected, "{overslept:?}");
    }
}

#[test]
fn a_connection_that_does_not_open_is_named_and_may_be_certain() {
    for (error, peer, state, is_certain) in [
        (
            "dial tcp 127.0.0.1:81: connect: connection refused",
            "127.0.0.1:81",
            ConnectionState::Refused,
            true,
        ),
        (
            "dial tcp: lookup api.test on 10.0.0.2:53: no such host",
            "api.test",
            ConnectionState::Unresolved,
            true,
        ),
        ("dial tcp [fd00::1]:443: i/o timeout", "[fd00::1]:443", ConnectionState::Connecting, false),
    ] {
        let mut trace = Played::default();
        trace.create(1, "acme_vm");
        for at in [0, 2] {
            trace.at(at).log(ACME, &format!("[ERR] GET https://api.test/a request failed: Get: {error}"));
            trace.log(ACME, "[DEBUG] GET https://api.test/a: retrying in 2s (9 left)");
        }
        let status = trace.of(1);
        assert_eq!(
            (status.connection, status.is_certain),
            (Some(Connection { peer: peer.into(), state }), is_certain)
        );
        assert!(status.detail.contains(peer), "{}", status.detail);
    }
}

#[test]
fn expired_credentials_are_certain() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc").aws("a", "CreateVpc", 403, "ExpiredToken").aws(
        "a",
        "CreateVpc",
        403,
        "ExpiredToken",
    );
    assert!(trace.of(1).is_certain && trace.of(1).detail.ends_with("the credentials have expired"));
}

#[test]
fn a_plugin_that_asks_for_a_sign_in_is_noted_for_its_provider_alone() {
    let mut trace = Played::default();
    let printed =
        |text: &str| format!("unexpected data: registry.terraform.io/hashicorp/helm:stderr=\"{text}\"");
    trace.create(1, "helm_release").create(2, "aws_vpc").log("", &printed("a warning"));
    assert!(!trace.of(1).asks_sign_in);
    trace.log("", &printed("Please visit the following URL in your browser: http://localhost:8000"));
    assert_eq!([1, 2].map(|work| trace.of(work).asks_sign_in), [true, false]);
}

/// The lines are written from each provider's source.
#[test]
fn the_retries_of_other_dialects_are_no_life() {
    let azapi = [
        "[DEBUG] Jan  2 10:00:00.000000 Retry: =====> Try=2 for PUT https://arm.test/vnets/a",
        "[DEBUG] Jan  2 10:00:00.000000 Request: ==> OUTGOING REQUEST (Try=2)",
        "   PUT https://arm.test/vnets/a?api-version=1",
        r#"[DEBUG] Live traffic: {"request":{"headers":{},"method":"PUT","url":"https://arm.test/vnets/a?api-version=1","body":"x"},"response":{"statusCode":400,"headers":{},"body":"{\"error\":{\"code\":\"InUseSubnet\"}}"}}"#,
        "[DEBUG] Jan  2 10:00:00.000000 Retry: End Try #2, Delay=4.2s",
    ];
    let databricks = [
        "POST /api/2.0/jobs/create\n> {}\n< HTTP/2.0 429 Too Many Requests\n< {\n<   \"error_code\": \"REQUEST_LIMIT_EXCEEDED\"\n< }: tf_req_id=a",
        "Attempting retry because of \"limit\": tf_req_id=a",
    ];
    let cloudflare = [
        "\nPOST /client/v4/zones HTTP/1.1\n> authorization: [redacted]\n>\n\n{}\n: tf_req_id=a",
        "\n< HTTP/2.0 503 Service Unavailable\n< server: cloudflare\n<\n\n{}\n: tf_req_id=a",
    ];
    let vault = [
        "[DEBUG] Retrying role \"app\" in 2s after error: Error making API request.\n\nCode: 503. Errors:\n\n* Vault is sealed",
    ];
    for (lines, detail) in [
        (&azapi[..], "PUT /vnets/a failed 3 times with InUseSubnet"),
        (&databricks, "POST /api/2.0/jobs/create throttled 3 times"),
        (&cloudflare, "POST /client/v4/zones failed 3 times with HTTP 503"),
        (&vault, "a call failed 3 times with HTTP 503: Vault is sealed"),
    ] {
        let mut trace = Played::default();
        trace.create(1, "acme_vm");
        for at in [0, 5, 10] {
            lines.iter().fold(trace.at(at), |trace, line| trace.log(ACME, line));
        }
        assert_eq!((trace.alive(1), trace.of(1).detail.as_str()), (None, detail));
    }
}

#[test]
fn ocis_polls_are_life_though_they_are_logged_as_retries() {
    let mut trace = Played::default();
    let line = "INFO 2027/01/02 08:58:06.331595 Time elapsed for retry: 9s;  Expected retry duration: 0s ";
    trace.create(1, "acme_vm").log(ACME, line).at(9).log(ACME, line);
    assert_eq!((trace.alive(1), trace.of(1).cause), (second(9), Some(Cause::ApiPolling)));
}

#[test]
fn an_unknown_providers_own_words_count_only_if_they_leave_no_doubt() {
    for (line, alive_at, detail) in [
        (
            "Throttling API requests; sleeping for 58 seconds until reset",
            second(30),
            "the API's rate limit resets in 48s",
        ),
        (
            "[INFO] Sleeping 3m0s while the cluster starts",
            second(30),
            "the provider says that it sleeps for 2m 50s",
        ),
        (
            "[WARN] Retrying after: GET /a: 503 Service Unavailable",
            None,
            "a call failed 3 times with HTTP 503",
        ),
        (
            "[WARN] dial tcp 10.0.0.1:22: connect: connection refused, retrying",
            None,
            "10.0.0.1:22 refuses connections",
        ),
        ("[WARN] the server is not ready, retrying", second(20), ""),
        ("[DEBUG] Sleeping 1s between operations", second(20), ""),
    ] {
        let mut trace = Played::default();
        let status = trace
            .create(1, "acme_vm")
            .log(ACME, line)
            .at(10)
            .log(ACME, line)
            .at(20)
            .log(ACME, line)
            .wait_until(30)
            .of(1);
        assert_eq!((status.alive_at, status.detail.is_empty()), (alive_at, detail.is_empty()), "{line}");
        assert!(status.detail.contains(detail), "{}", status.detail);
    }
}

#[test]
fn a_sleep_between_the_attempts_of_a_failing_call_is_no_life() {
    let mut trace = Played::default();
    trace.create(1, "aws_vpc");
    for at in [0, 30, 60] {
        trace.at(at).aws("a", "CreateVpc", 500, "").log(AWS, "[DEBUG] Sleeping 30s: tf_req_id=a");
    }
    assert_eq!((trace.wait_until(70).alive(1), trace.of(1).cause), (None, Some(Cause::ApiFailing)));
}

#[test]
fn a_waiter_says_whether_it_retries_or_has_only_begun() {
    let mut trace = Played::default();
    trace.create(1, "acme_vm").log(ACME, "[DEBUG] Waiting for state to become: [IDLE NORMAL]");
    assert_eq!(
        (trace.at(100).of(1).cause, &trace.of(1).detail[..]),
        (None, "it last logged a wait for state IDLE")
    );
    trace
        .log(ACME, "[DEBUG] Waiting for state to become: [success]")
        .at(101)
        .log(ACME, "[TRACE] Waiting 1s before next try");
    assert_eq!(trace.of(1).detail, "without logging why, the provider keeps repeating a call");
}

#[test]
fn azuread_is_read_like_azurerm() {
    let mut trace = Played::default();
    trace.create(1, "acme_user");
    for at in [0, 10] {
        let request = "==== Begin AzureAD Request ====\nRequest ID: 1\n\nGET /beta/users/a HTTP/1.1\nHost: graph.test\n";
        let response =
            "==== Begin AzureAD Response ====\nGET https://graph.test/beta/users/a\n\nHTTP/1.1 404 Not Found";
        trace.at(at).log(ACME, request).log(ACME, response);
    }
    assert_eq!(trace.of(1).detail, "GET /beta/users/a polled 2 times, not found");
}

#[test]
fn the_pause_before_a_poll_is_life_but_a_failing_calls_back_off_is_not() {
    let mut trace = Played::default();
    trace.create(1, "acme_vm").log(ACME, "[TRACE] Waiting 10s before next try");
    assert_eq!((trace.wait_until(7).alive(1), trace.wait_until(60).alive(1)), (second(7), second(10)));
    for (reason, alive_at) in [("operationInProgress", second(7)), ("conflict", None)] {
        let mut trace = Played::default();
        trace.create(1, "google_sql_database").retry_google(409, reason);
        assert_eq!(trace.wait_until(7).alive(1), alive_at);
    }
}
