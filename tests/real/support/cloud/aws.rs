//! STS, EC2's security groups and placement groups, and S3 as a state backend. Key pairs and launch
//! templates can only fail to be created.

use std::net::SocketAddr;

use super::Fault::{self, Expired, Failing, Missing, Needed, Pending, Silent, Throttled};
use super::{Reply, Request, SECRET, World};

fn credentials() -> String {
    format!("region = \"eu-west-1\"\naccess_key = \"test\"\nsecret_key = \"{SECRET}\"\ntoken = \"{SECRET}\"")
}

pub fn settings(address: SocketAddr) -> String {
    let own_path = ["cloudfront", "eks", "lambda", "rds"].map(|service| (service, service));
    let endpoints = [("ec2", "aws"), ("iam", "aws"), ("sts", "aws")].into_iter().chain(own_path);
    let endpoints = endpoints.map(|(service, path)| format!("{service} = \"http://{address}/{path}\"\n"));
    format!("{}\nendpoints {{\n{}}}", credentials(), endpoints.collect::<String>())
}

pub fn backend(address: SocketAddr, bucket: &str) -> String {
    format!(
        "terraform {{\n backend \"s3\" {{\n{}\nbucket = \"{bucket}\"\nkey = \"app.tfstate\"\nuse_path_style = true\n\
         skip_s3_checksum = true\nmax_retries = 50\nendpoints = {{ s3 = \"http://{address}/s3\", sts = \"http://{address}/aws\", \
         iam = \"http://{address}/aws\" }}\n }}\n}}\n",
        credentials()
    )
}

/// STS takes its name from its endpoint, `/aws/NAME`.
pub fn answer(world: &mut World, request: &Request) -> Option<Reply> {
    let field =
        |key: &str| request.body.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    let action = field("Action").unwrap_or_default();
    if action == "DescribeNetworkInterfaces" {
        return Some(super::aws_waits::network_interfaces(world, &request.body));
    }
    let name = ["GroupName", "GroupName.1", "GroupId", "GroupId.1", "KeyName", "LaunchTemplateName"]
        .into_iter()
        .find_map(field);
    let name = name.unwrap_or_default().trim_start_matches("sg-");
    let name =
        if action == "GetCallerIdentity" { request.path.split('/').nth(2).unwrap_or_default() } else { name };
    let faults: &[Fault] = match action {
        "DeleteSecurityGroup" => &[Needed],
        "DescribePlacementGroups" => &[Throttled, Failing, Silent, Expired, Pending, Missing],
        _ => &[Throttled, Failing, Silent, Expired],
    };
    let fault = world.meet(name, faults);
    let exists = world.objects.contains_key(name);
    let content = match (action, fault) {
        (_, Some(Silent)) => return None,
        (_, Some(Throttled)) => return ec2_error(503, "RequestLimitExceeded"),
        (_, Some(Failing)) => return ec2_error(500, "InternalError"),
        (_, Some(Expired)) => return ec2_error(400, "RequestExpired"),
        (_, Some(Needed)) => return ec2_error(400, "DependencyViolation"),
        ("GetCallerIdentity", _) => "<GetCallerIdentityResult><Arn>arn:aws:iam::123456789012:user/test</Arn>\
             <UserId>TEST</UserId><Account>123456789012</Account></GetCallerIdentityResult>"
            .into(),
        ("CreateSecurityGroup" | "CreatePlacementGroup", _) => {
            world.objects.insert(name.into(), request.body.clone());
            format!("<groupId>sg-{name}</groupId>")
        }
        ("DeleteSecurityGroup" | "DeletePlacementGroup", _) => {
            world.objects.remove(name);
            String::new()
        }
        ("DescribeSecurityGroups", _) if name.is_empty() => String::new(),
        ("DescribeSecurityGroups", _) if !exists => return ec2_error(400, "InvalidGroup.NotFound"),
        ("DescribeSecurityGroups", _) => format!(
            "<securityGroupInfo><item><ownerId>123456789012</ownerId><groupId>sg-{name}</groupId>\
             <groupName>{name}</groupName><groupDescription>Managed by Terraform</groupDescription></item>\
             </securityGroupInfo>"
        ),
        ("DescribePlacementGroups", _) => {
            let state = match (fault, exists) {
                (Some(Pending), true) => "pending",
                (Some(Pending), false) => "deleting",
                (None, true) => "available",
                _ => return ec2_error(400, "InvalidPlacementGroup.Unknown"),
            };
            format!(
                "<placementGroupSet><item><groupName>{name}</groupName><groupId>pg-1</groupId>\
                 <strategy>cluster</strategy><state>{state}</state></item></placementGroupSet>"
            )
        }
        _ => String::new(),
    };
    Some(Reply::xml(200, format!("<{action}Response>{content}</{action}Response>")))
}

fn ec2_error(status: u16, code: &str) -> Option<Reply> {
    let error = format!("<Error><Code>{code}</Code><Message>Refused for {SECRET}.</Message></Error>");
    Some(Reply::xml(status, format!("<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>")))
}

pub fn answer_s3(world: &mut World, request: &Request, path: &[&str]) -> Option<Reply> {
    let error = |status, code| {
        Reply::xml(status, format!("<Error><Code>{code}</Code><Message>{SECRET}</Message></Error>"))
    };
    let key = path.join("/");
    Some(match (world.meet(path[0], &[Throttled, Silent]), request.method.as_str()) {
        (Some(Silent), _) => return None,
        (Some(_), _) => error(503, "SlowDown"),
        _ if request.query.contains("list-type") => Reply::xml(200, "<ListBucketResult/>".into()),
        (_, "PUT") => {
            world.objects.insert(key, request.body.clone());
            Reply::xml(200, String::new())
        }
        _ => world.objects.get(&key).map_or(error(404, "NoSuchKey"), |state| Reply::xml(200, state.clone())),
    })
}
