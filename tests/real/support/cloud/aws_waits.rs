//! AWS services that make a delete wait for something else, and a Lambda function that is slow to answer.

use std::time::Duration;

use serde_json::json;

use super::Fault::Queued;
use super::{Reply, Request, SECRET, World};

/// How long a function takes.
pub const INVOCATION: Duration = Duration::from_secs(15);

/// An object that is not `Queued` is already gone.
pub fn answer(world: &mut World, request: &Request, service: &str) -> Reply {
    if request.path.ends_with("/invocations") {
        return Reply { delay: INVOCATION, ..Reply::json(200, json!({})) };
    }
    let is_queued = world.meet(&format!("{} {}", request.path, request.body), &[Queued]).is_some();
    let (status, code, message) = match (service, is_queued) {
        ("cloudfront", true) if request.method == "GET" => return disabled_distribution(),
        ("cloudfront", true) => (409, "DistributionNotDisabled", "It has not been disabled."),
        ("cloudfront", false) => (404, "NoSuchDistribution", ""),
        ("rds", true) => {
            (400, "InvalidDBClusterStateFault", "Delete the replica cluster before deleting it.")
        }
        ("rds", false) => (404, "DBInstanceNotFound", ""),
        ("eks", true) => (409, "ResourceInUseException", "The cluster has an update in progress."),
        ("lambda", true) => {
            (400, "InvalidParameterValueException", "Not now, because it is a replicated function.")
        }
        _ => (404, "ResourceNotFoundException", ""),
    };
    let message = format!("{message} {SECRET}");
    if matches!(service, "eks" | "lambda") {
        Reply::json(status, json!({ "message": message })).with("X-Amzn-Errortype", code)
    } else {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        Reply::xml(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
    }
}

fn disabled_distribution() -> Reply {
    let body = "<Distribution><Status>Deployed</Status><LastModifiedTime>2027-01-01T00:00:00Z</LastModifiedTime>\
        <ActiveTrustedKeyGroups/><ActiveTrustedSigners/><DistributionConfig><Enabled>false</Enabled>\
        <Origins/><OriginGroups/><ViewerCertificate/></DistributionConfig></Distribution>";
    Reply::xml(200, body.into()).with("ETag", "1")
}

/// A `Queued` security group is held by an interface that Lambda has yet to release.
pub fn network_interfaces(world: &mut World, query: &str) -> Reply {
    let item = world.meet(query, &[Queued]).map_or("", |_| {
        "<item><networkInterfaceId>eni-queued</networkInterfaceId><status>in-use</status>\
         <description>AWS Lambda VPC ENI-app</description><interfaceType>lambda</interfaceType>\
         <attachment><attachmentId>ela-attach-1</attachmentId><instanceOwnerId>amazon-aws</instanceOwnerId>\
         <status>attached</status></attachment></item>"
    });
    Reply::xml(200, format!("<Response><networkInterfaceSet>{item}</networkInterfaceSet></Response>"))
}
