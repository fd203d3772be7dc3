//! Waits that look stuck and are healthy, as tables: errors that mean "not yet", and sleeps that a
//! provider announces. To teach tfwatch another, add a row. Only a row's own words are ever shown.

use std::time::Duration;

use bstr::ByteSlice;
use jiff::{SignedDuration, Timestamp};

use super::message::{Message, duration, past};

/// An error that a provider retries until something else has finished.
struct HealthyError {
    /// Part of the operation's name or path. Empty fits any call, even one that the log does not name.
    operation: &'static str,
    sign: ErrorSign,
    reason: &'static str,
}

enum ErrorSign {
    /// The start of the error's code.
    Code(&'static str),
    /// Words in its message.
    Says(&'static str),
    /// The status with which a write is refused, where the log has no code for it.
    RefusedWrite(u16),
}

const fn code(operation: &'static str, code: &'static str, reason: &'static str) -> HealthyError {
    HealthyError { operation, sign: ErrorSign::Code(code), reason }
}

const fn says(operation: &'static str, words: &'static str, reason: &'static str) -> HealthyError {
    HealthyError { operation, sign: ErrorSign::Says(words), reason }
}

const fn refused(operation: &'static str, status: u16, reason: &'static str) -> HealthyError {
    HealthyError { operation, sign: ErrorSign::RefusedWrite(status), reason }
}

const ANOTHER_OPERATION: &str = "another operation is in progress";
const CLUSTER_OPERATION: &str = "another operation is running on the cluster";
const DATABASE_OPERATION: &str = "the database is in the middle of another operation";
const DISTRIBUTION: &str = "CloudFront is still deploying a change to the distribution";
const NOT_READY: &str = "something that it needs is not ready yet";
pub const LAMBDA_INTERFACES: &str = "Lambda has yet to release its network interfaces, which can take 45m";

/// The first row that fits gives the reason.
const HEALTHY_ERRORS: &[HealthyError] = &[
    // Google
    code("/clusters/", "failedPrecondition", CLUSTER_OPERATION),
    says("", "running incompatible operation", CLUSTER_OPERATION),
    code("", "operationInProgress", ANOTHER_OPERATION),
    code("", "resourceNotReady", NOT_READY),
    says("", "Waiting for other concurrent", ANOTHER_OPERATION),
    says("", "Waiting for other enqueued operations", ANOTHER_OPERATION),
    says("", "Waiting for parent resource to be ready", NOT_READY),
    says("", "peering operation", "another peering operation is in progress on the network"),
    says("", "until background deletion completes", "an object of that name is still being deleted"),
    // AWS
    code("EKS/", "ResourceInUseException", CLUSTER_OPERATION),
    code("", "InvalidDBInstanceState", DATABASE_OPERATION),
    code("", "InvalidDBClusterState", DATABASE_OPERATION),
    code("", "InvalidGlobalClusterState", DATABASE_OPERATION),
    code("", "InvalidCacheClusterState", CLUSTER_OPERATION),
    code("", "InvalidReplicationGroupState", CLUSTER_OPERATION),
    code("Redshift/", "InvalidClusterState", CLUSTER_OPERATION),
    code("DynamoDB/", "ResourceInUseException", "the table is in the middle of another operation"),
    code("", "DistributionNotDisabled", DISTRIBUTION),
    says("CloudFront/", "InUse", "a distribution still uses it, and CloudFront deploys changes slowly"),
    says("Lambda/", "replicated function", "CloudFront has yet to delete the function's replicas"),
    says("Lambda/", "update is in progress", "the function is still being updated"),
    says("EC2/", "ela-attach", LAMBDA_INTERFACES),
    code("EC2/", "InvalidNetworkInterface.InUse", "the network interface has yet to be released"),
    code("", "ScalingActivityInProgress", "the group is still scaling"),
    code("", "ConcurrentModification", ANOTHER_OPERATION),
    code("", "OperationInProgress", ANOTHER_OPERATION),
    code("", "UpdateInProgress", ANOTHER_OPERATION),
    code("S3/", "OperationAborted", "S3 is busy with another operation on that bucket name"),
    // Azure. Its networks answer 429 `RetryableError`, and give the real code in the details.
    says("", "AnotherOperation", ANOTHER_OPERATION),
    says("", "ReferencedResourceNotProvisioned", NOT_READY),
    code("", "AnotherOperationInProgress", ANOTHER_OPERATION),
    code("", "ConflictingServerOperation", ANOTHER_OPERATION),
    code("", "ServiceLocked", ANOTHER_OPERATION),
    code("", "ReferencedResourceNotProvisioned", NOT_READY),
    // azurerm logs only the status of an answer that it retries.
    refused(
        "/Microsoft.Network/",
        429,
        "another operation is in progress on the network, or Azure throttles it",
    ),
    refused("/subscriptions/", 409, ANOTHER_OPERATION),
    // Any API
    says("", "nother operation", ANOTHER_OPERATION),
    says("", "operation is in progress", ANOTHER_OPERATION),
    says("", "operation in progress", ANOTHER_OPERATION),
    says("", "already in progress", ANOTHER_OPERATION),
];

/// Why a call has to wait, if its error is a healthy one. `text` is the error's raw message or body.
pub fn reason_for_error(
    operation: &str,
    status: Option<u16>,
    code: &str,
    text: &[u8],
) -> Option<&'static str> {
    let operation = operation.to_ascii_lowercase();
    let fits = |row: &&HealthyError| {
        let has_sign = match row.sign {
            ErrorSign::Code(start) => code.starts_with(start),
            ErrorSign::Says(words) => text.contains_str(words),
            ErrorSign::RefusedWrite(refusal) => {
                status == Some(refusal) && code.is_empty() && !operation.starts_with("get ")
            }
        };
        has_sign && operation.contains(&row.operation.to_ascii_lowercase())
    };
    HEALTHY_ERRORS.iter().find(fits).map(|row| row.reason)
}

/// A retry loop that logs no error, known by a line that it writes at each attempt.
pub struct QuietRetry {
    line: &'static str,
    /// The start of the resource types that have this loop.
    pub resource_type: &'static str,
    pub reason: &'static str,
}

static QUIET_RETRIES: &[QuietRetry] = &[QuietRetry {
    line: "Instantiating GKE client",
    resource_type: "google_container_",
    reason: "the provider repeats its call to GKE, as it does while another operation is running on the cluster",
}];

pub fn quiet_retry(message: Message<'_>) -> Option<&'static QuietRetry> {
    QUIET_RETRIES.iter().find(|row| message.after(row.line).is_some())
}

/// A sleep that a provider has announced.
#[derive(Clone, Copy)]
pub struct AnnouncedSleep {
    pub length: Duration,
    /// The rate limit that it waits out, if it names one.
    pub rate_limit: Option<&'static str>,
}

enum SleepLength {
    /// A duration follows these words.
    After(&'static str),
    /// This field holds the time at which it ends.
    Until(&'static str),
}

pub const ANY_RATE_LIMIT: &str = "the API's rate limit";

/// The start of the line, where it gives the sleep's length, and the rate limit that it waits out.
const SLEEPS: &[(&str, SleepLength, &str)] = &[
    ("Rate limit ", SleepLength::After(", sleeping for "), "GitHub's rate limit"),
    ("Abuse detection mechanism ", SleepLength::After(", sleeping for "), "GitHub's secondary rate limit"),
    ("GitHub API primary rate limit", SleepLength::Until("reset_time"), "GitHub's rate limit"),
    ("GitHub API secondary rate limit", SleepLength::Until("reset_time"), "GitHub's secondary rate limit"),
];

pub fn announced_sleep(message: Message<'_>) -> Option<AnnouncedSleep> {
    let (_, length, rate_limit) = SLEEPS.iter().find(|(start, ..)| message.after(start).is_some())?;
    let length = match *length {
        SleepLength::After(words) => duration(past(message.text, words)?)?,
        SleepLength::Until(field) => {
            let [end, start] = message.fields([field, "timestamp"]).map(|time| time.to_str_lossy());
            let length: SignedDuration = end.parse::<Timestamp>().ok()?.duration_since(start.parse().ok()?);
            length.try_into().ok()?
        }
    };
    Some(AnnouncedSleep { length, rate_limit: Some(rate_limit) })
}
