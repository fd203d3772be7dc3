//! Next steps for a call to AWS: its Health service, and who else uses up a rate limit.

use super::commands::Commands;
use super::say;
use super::shell::ShellCommand;
use crate::process::details::split_port;
use crate::record::{Advice, Api, Cause};

pub const HEALTH_DASHBOARD: &str = "https://health.aws.amazon.com/health/home";

const DOMAINS: [&str; 4] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".amazonaws.eu"];

/// The service and the operation of a call such as `EC2/CreateSecurityGroup`.
pub fn service_and_operation(api: &Api) -> Option<(&str, &str)> {
    let (service, operation) = api.operation.as_ref()?.split_once('/')?;
    let is_name = !operation.is_empty() && operation.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_name && !service.is_empty() && !service.ends_with([' ', ':'])).then_some((service, operation))
}

/// Whether a call goes to AWS itself, and not to an emulator or to another cloud with the same API.
pub fn is_aws(api: &Api) -> bool {
    match api.host.as_deref().map(|host| split_port(host).0) {
        Some(host) => {
            DOMAINS.iter().any(|domain| host.ends_with(domain)) && service_and_operation(api).is_some()
        }
        None => api.provider.as_deref().is_some_and(|provider| provider.starts_with("aws")),
    }
}

/// The region of the one Health endpoint in this region's partition.
pub fn health_endpoint(region: Option<&str>) -> &'static str {
    match region {
        Some(region) if region.starts_with("cn-") => "cn-northwest-1",
        Some(region) if region.starts_with("us-gov-") => "us-gov-west-1",
        _ => "us-east-1",
    }
}

/// The aws CLI with these arguments, in this region.
pub(super) fn cli(arguments: &[&str], region: Option<&str>, commands: &Commands) -> ShellCommand {
    let mut command = commands.beside(["aws"].iter().chain(arguments).copied());
    match region {
        Some(region) => command.extend(["--region", region]),
        None => command.caveats.push("Use the provider's account and region.".into()),
    }
    command
}

pub(super) fn steps(cause: Cause, api: &Api, commands: &Commands) -> Vec<Advice> {
    // A 4xx that is no throttle is about the request, and no outage explains it.
    let is_about_request = cause == Cause::ApiFailing && api.status.is_some_and(|status| status < 500);
    if !is_aws(api) || is_about_request {
        return Vec::new();
    }
    // No service is named. Health's codes are not the SDK's, and it files the largest outages under
    // MULTIPLE_SERVICES, so a filter could make an outage read as "healthy".
    let regions = api.region.as_ref().map(|region| format!("regions={region},global,")).unwrap_or_default();
    let filter = format!("{regions}eventStatusCodes=open,eventTypeCategories=issue");
    let endpoint = health_endpoint(api.region.as_deref());
    let mut steps = vec![
        say(&format!("Look for an open event on the AWS Health dashboard: {HEALTH_DASHBOARD}")),
        cli(&["health", "describe-events", "--filter", &filter], Some(endpoint), commands)
            .advice("Or list the open events, if your support plan includes the Health API"),
    ];
    if let (Cause::ApiThrottled, Some((_, operation))) = (cause, service_and_operation(api)) {
        let usage = format!("Name=Resource,Value={operation}");
        let event = format!("AttributeKey=EventName,AttributeValue={operation}");
        steps.extend([
            cli(
                &["cloudwatch", "list-metrics", "--namespace", "AWS/Usage", "--dimensions", &usage],
                api.region.as_deref(),
                commands,
            )
            .advice("If AWS is healthy, find the usage metric of that call in CloudWatch"),
            cli(
                &["cloudtrail", "lookup-events", "--lookup-attributes", &event, "--max-items", "50"],
                api.region.as_deref(),
                commands,
            )
            .advice("And see in CloudTrail who else makes it"),
        ]);
    }
    steps
}
