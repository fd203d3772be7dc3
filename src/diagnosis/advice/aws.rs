//! The names by which AWS Health knows a service and a region.

use crate::record::Api;

/// Health's code for the service of a call. Most are the SDK's name in capitals.
pub fn health_service(api: &Api) -> Option<String> {
    let (name, _) =
        api.operation.as_ref()?.split_once('/').filter(|(name, _)| !name.ends_with([' ', ':']))?;
    let code = name.replace([' ', '-'], "").to_uppercase();
    let code = match code.as_str() {
        "ELASTICLOADBALANCINGV2" => "ELASTICLOADBALANCING",
        "APIGATEWAYV2" => "APIGATEWAY",
        "CLOUDWATCHLOGS" => "CLOUDWATCH",
        "EVENTBRIDGE" => "EVENTS",
        "EFS" => "ELASTICFILESYSTEM",
        "OPENSEARCH" | "ELASTICSEARCHSERVICE" => "ES",
        other => other,
    };
    (code.len() > 1 && code.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| code.to_owned())
}

/// The region of the one Health endpoint in this region's partition.
pub fn health_endpoint(region: Option<&str>) -> &'static str {
    match region {
        Some(region) if region.starts_with("cn-") => "cn-northwest-1",
        Some(region) if region.starts_with("us-gov-") => "us-gov-west-1",
        _ => "us-east-1",
    }
}
