//! Read-only commands that find what holds up the resource types that often hang.

use super::commands::{Commands, TypedCommand};
use super::shell::ShellCommand;
use super::{ID_UNKNOWN, aws};
use crate::address::Kind;
use crate::record::{Action, Advice, Failure};

struct Culprit {
    /// Resource types, without a suffix such as `_v1`.
    types: &'static [&'static str],
    /// For a delete, or else for a create or an update.
    deletes: bool,
    purpose: &'static str,
    /// Words parted by spaces. `{id}` stands for the remote object's id.
    command: &'static str,
}

const fn delete(types: &'static [&'static str], purpose: &'static str, command: &'static str) -> Culprit {
    Culprit { types, deletes: true, purpose, command }
}

const fn write(types: &'static [&'static str], purpose: &'static str, command: &'static str) -> Culprit {
    Culprit { types, deletes: false, purpose, command }
}

const WORKLOADS: &[&str] = &[
    "helm_release",
    "kubernetes_daemon_set",
    "kubernetes_daemonset",
    "kubernetes_deployment",
    "kubernetes_job",
    "kubernetes_pod",
    "kubernetes_stateful_set",
];
const GKE: &[&str] = &["google_container_cluster", "google_container_node_pool"];
const GKE_OPERATIONS: &str = "gcloud container operations list --filter=status=RUNNING";

const CULPRITS: &[Culprit] = &[
    delete(
        &["aws_security_group"],
        "Find the network interfaces that still use the group",
        "aws ec2 describe-network-interfaces --filters Name=group-id,Values={id} --query NetworkInterfaces[].[NetworkInterfaceId,Description]",
    ),
    delete(
        &["aws_security_group"],
        "Find the other groups whose rules name it",
        "aws ec2 describe-security-groups --filters Name=ip-permission.group-id,Values={id} --query SecurityGroups[].[GroupId,GroupName]",
    ),
    delete(
        &["aws_subnet"],
        "Find the network interfaces that are still in the subnet",
        "aws ec2 describe-network-interfaces --filters Name=subnet-id,Values={id} --query NetworkInterfaces[].[NetworkInterfaceId,Description]",
    ),
    delete(
        &["aws_vpc"],
        "Find the network interfaces that are still in the VPC",
        "aws ec2 describe-network-interfaces --filters Name=vpc-id,Values={id} --query NetworkInterfaces[].[NetworkInterfaceId,Description]",
    ),
    delete(
        &["aws_vpc"],
        "Find its security groups, of which only the default one may remain",
        "aws ec2 describe-security-groups --filters Name=vpc-id,Values={id} --query SecurityGroups[].[GroupId,GroupName]",
    ),
    delete(
        &["aws_internet_gateway"],
        "A gateway stays while its VPC has public addresses. Find them",
        "aws ec2 describe-network-interfaces --query NetworkInterfaces[?Association.PublicIp].[VpcId,NetworkInterfaceId,Description]",
    ),
    delete(
        &["aws_ebs_volume"],
        "Find the instance that the volume is attached to",
        "aws ec2 describe-volumes --volume-ids {id} --query Volumes[].Attachments",
    ),
    delete(
        &["aws_lb_target_group", "aws_alb_target_group"],
        "Find the load balancers that still use the target group",
        "aws elbv2 describe-target-groups --target-group-arns {id} --query TargetGroups[].LoadBalancerArns",
    ),
    delete(
        &["aws_acm_certificate"],
        "Find what still uses the certificate",
        "aws acm describe-certificate --certificate-arn {id} --query Certificate.InUseBy",
    ),
    delete(
        &["aws_eks_cluster"],
        "Find the node groups that the cluster still has",
        "aws eks list-nodegroups --cluster-name {id}",
    ),
    write(
        &["aws_acm_certificate_validation"],
        "Find the certificates that still wait for their DNS record",
        "aws acm list-certificates --certificate-statuses PENDING_VALIDATION",
    ),
    write(
        &["aws_autoscaling_group"],
        "See why its instances do not start",
        "aws autoscaling describe-scaling-activities --max-items 10 --query Activities[].[AutoScalingGroupName,StatusCode,StatusMessage]",
    ),
    delete(&["azurerm_subnet"], "Find what is still in the subnet", "az network vnet subnet show --ids {id}"),
    delete(GKE, "Find the operations that the cluster is busy with", GKE_OPERATIONS),
    write(GKE, "Find the operations that the cluster is busy with", GKE_OPERATIONS),
    delete(
        &["kubernetes_namespace"],
        "Find the objects and finalizers that keep the namespace",
        "kubectl get namespace {id} --output=jsonpath={.status.conditions}",
    ),
    write(
        WORKLOADS,
        "See why its pods are not ready",
        "kubectl get events --all-namespaces --field-selector=type=Warning",
    ),
    write(
        &["kubernetes_persistent_volume_claim", "kubernetes_service", "kubernetes_ingress"],
        "See why the cluster has not provided it",
        "kubectl get events --all-namespaces --field-selector=type=Warning",
    ),
];

const SAME_CLUSTER: &str = "Use the same cluster as the provider.";

pub(super) fn find(
    kind: Kind<'_>,
    action: Action,
    id: Option<&str>,
    region: Option<&str>,
    commands: &Commands,
) -> Vec<Advice> {
    let Kind::Resource(name) = kind else { return Vec::new() };
    let name = name.trim_end_matches("_v1").trim_end_matches("_v2");
    let fits = |culprit: &&Culprit| {
        culprit.types.contains(&name) && action.is_change() && culprit.deletes == (action == Action::Delete)
    };
    let advice = |culprit: &Culprit| {
        let words: Vec<_> =
            culprit.command.split(' ').map(|word| word.replace("{id}", id.unwrap_or("ID"))).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let mut command = match words[0] {
            "aws" => aws::cli(&words[1..], region, commands),
            "kubectl" => ShellCommand::of(words).with_caveat(SAME_CLUSTER),
            _ => ShellCommand::of(words),
        };
        if id.is_none() && culprit.command.contains("{id}") {
            command.caveats.push(ID_UNKNOWN.into());
        }
        command.advice(culprit.purpose)
    };
    CULPRITS.iter().filter(fits).map(advice).collect()
}

/// For a delete that AWS refused because the object is in use. Its provider words the error as
/// `deleting Security Group (sg-0123): ... DependencyViolation: ...`.
pub fn for_failure(failure: &Failure) -> Vec<Advice> {
    let summary = failure.summary.as_str();
    let is_in_use =
        ["DependencyViolation", "ResourceInUse", "VolumeInUse"].iter().any(|code| summary.contains(code));
    let id = summary.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map(|(id, _)| id);
    let id = id.filter(|id| !id.starts_with('-') && !id.contains([' ', '*']));
    // Terraform names no resource in the error of a delete.
    let kind = match (&failure.vertex, id.and_then(|id| id.split('-').next())) {
        _ if !is_in_use || !summary.to_lowercase().contains("deleting") => return Vec::new(),
        (Some(vertex), _) => Kind::of(vertex),
        (None, Some("sg")) => Kind::Resource("aws_security_group"),
        (None, Some("subnet")) => Kind::Resource("aws_subnet"),
        (None, Some("vpc")) => Kind::Resource("aws_vpc"),
        (None, Some("vol")) => Kind::Resource("aws_ebs_volume"),
        (None, _) => return Vec::new(),
    };
    find(kind, Action::Delete, id, None, &Commands::new(&TypedCommand::default(), None, None))
}

/// What a cut change leaves outside state that would make the next one fail.
pub(super) fn left_by_cut(kind: Kind<'_>) -> Option<Advice> {
    (kind == Kind::Resource("helm_release")).then(|| {
        ShellCommand::of(["helm", "list", "--all-namespaces", "--pending"])
            .with_caveat(SAME_CLUSTER)
            .advice("Helm refuses to change a release that was left pending. See whether it was")
    })
}
