//! Limits in configurations as people write them, in state and plans, and the windows that they give.

use std::path::Path;

use serde_json::json;

use super::configuration::{Configuration, ProjectFiles};
use super::instance::InstanceAddress;
use super::stored::StoredLimits;
use super::*;
use crate::calls::Calls;
use crate::record::Phase;
use crate::state::invocation::Invocation;

struct Written<'a>(&'a [(&'a str, &'a str)]);

impl ProjectFiles for Written<'_> {
    fn read(&self, path: &Path) -> Option<String> {
        self.0.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| (*text).into())
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let paths =
            self.0.iter().map(|(name, _)| Path::new(name)).filter(|path| path.parent() == Some(directory));
        paths.map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect()
    }
}

fn minutes(count: u64) -> Declared {
    Declared::Limit(Duration::from_mins(count))
}

/// `line` is a command line, which may start with variables.
fn create_limit(files: &[(&str, &str)], line: &str, address: &str) -> Option<Declared> {
    let (variables, argv): (Vec<_>, _) =
        shlex::split(line).unwrap().into_iter().partition(|it| it.starts_with("TF_"));
    let variables = variables.iter().map(|it| it.split_once('=').unwrap()).map(|(a, b)| (a.into(), b.into()));
    let invocation = Invocation::new(argv, variables.collect());
    let address = InstanceAddress::parse(address).unwrap();
    Configuration::new(&Written(files), &invocation, true).declared(&address, Action::Create)
}

#[test]
fn expressions_give_their_limits() {
    let declarations = r#"
        variable "none" { default = {} }
        variable "asked" {}
        variable "shaped" {
          type    = object({ create = optional(string, "25m"), delete = optional(string) })
          default = {}
        }
        locals {
          base  = 10
          sizes = { small = { wait = "5m", subnet = aws_subnet.a.id }, "large" = { wait = "50m" } }
          loop  = local.loop
        }"#;
    for (expression, expected) in [
        (r#""1h30m""#, minutes(90)),
        (r#""1.5h""#, minutes(90)),
        (r#""${local.base + 2 * 5}m""#, minutes(20)),
        (r#"format("%dm", max(local.base, 45))"#, minutes(45)),
        ("local.sizes.small.wait", minutes(5)),
        (r#"merge(local.sizes["small"], { wait = "7m" }).wait"#, minutes(7)),
        (r#"[for name, size in local.sizes : size.wait if name != "small"][0]"#, minutes(50)),
        (r#"terraform.workspace == "default" && local.base > 1 ? "2h" : "1m""#, minutes(120)),
        ("var.shaped.create", minutes(25)),
        (r#"coalesce(var.shaped.delete, "3m")"#, minutes(3)),
        ("try(var.none.create, null)", Declared::Nothing),
        (r#"lookup(var.none, "create", null)"#, Declared::Nothing),
        (r#"try(aws_ssm_parameter.wait.value, "1m")"#, Declared::Unknown),
        (r#"trimspace(file("wait"))"#, Declared::Unknown),
        ("var.asked", Declared::Unknown),
        ("local.loop", Declared::Unknown),
        (r#""soon""#, Declared::Unknown),
    ] {
        let main =
            format!("resource \"a_b\" \"c\" {{\r\n timeouts {{\r\n create = {expression}\r\n }}\r\n}}");
        let files = [("main.tf", main.as_str()), ("values.tf", declarations)];
        assert_eq!(create_limit(&files, "terraform apply", "a_b.c"), Some(expected), "{expression}");
    }
}

#[test]
fn variables_come_from_the_strongest_source() {
    let main = "variable \"wait\" { default = 60 }\nresource \"helm_release\" \"app\" { timeout = var.wait }";
    let files = [
        ("main.tf", main),
        ("prod.tfvars", "wait = 300"),
        ("terraform.tfvars", "wait = 180"),
        ("a.auto.tfvars.json", r#"{"wait": 240}"#),
    ];
    for (count, line, expected) in [
        (1, "terraform apply", minutes(1)),
        (1, "TF_VAR_wait=120 terraform apply", minutes(2)),
        (3, "TF_VAR_wait=120 terraform apply", minutes(3)),
        (4, "terraform apply", minutes(4)),
        (4, "terraform apply -var wait=360 -var-file prod.tfvars", minutes(5)),
        (4, "terraform apply -var-file=prod.tfvars --var=wait=360", minutes(6)),
        (4, "'TF_CLI_ARGS_apply=-var wait=420' terraform apply", minutes(7)),
        (4, "terraform apply -var-file=/dev/fd/63", Declared::Unknown),
        (4, "terraform apply -var-file=/dev/fd/63 -var wait=60", minutes(1)),
    ] {
        assert_eq!(create_limit(&files[..count], line, "helm_release.app"), Some(expected), "{line}");
    }
}

#[test]
fn a_limit_is_followed_through_modules_and_their_instances() {
    let root = r#"
        variable "databases" { type = map(object({ timeouts = optional(map(string)) })) }
        module "db" {
          source   = "./db"
          for_each = var.databases
          timeouts = each.value.timeouts
        }"#;
    let db = r#"
        variable "timeouts" { default = null }
        resource "aws_db_instance" "this" {
          dynamic "timeouts" {
            for_each = var.timeouts != null ? [var.timeouts] : []
            content { create = timeouts.value.create }
          }
        }
        resource "a_b" "counted" {
          count    = 2
          timeouts = { default = ["1m", "2m"][count.index] }
        }"#;
    let manifest = r#"{"Modules":[{"Key":"","Dir":"."},{"Key":"db","Dir":"db"}]}"#;
    let files = [("main.tf", root), ("db/main.tf", db), (".terraform/modules/modules.json", manifest)];
    let line = r#"'TF_VAR_databases={"a.b":{"timeouts":{"create":"3h"}},"plain":{}}' terraform apply"#;
    for (address, expected) in [
        (r#"module.db["a.b"].aws_db_instance.this"#, Some(minutes(180))),
        (r#"module.db["plain"].aws_db_instance.this"#, Some(Declared::Nothing)),
        (r#"module.db["plain"].a_b.counted[1]"#, Some(minutes(2))),
        (r#"module.db["plain"].a_b.removed"#, None),
        ("module.removed.a_b.c", None),
    ] {
        assert_eq!(create_limit(&files, line, address), expected, "{address}");
    }
}

#[test]
fn json_override_and_tofu_files_count() {
    let block = |limit: &str| format!("resource \"a_b\" \"c\" {{\n timeouts {{ create = \"{limit}\" }}\n}}");
    let json = json!({
        "locals": [{ "wait": 4 }],
        "resource": { "a_b": { "c": { "//": "generated", "timeouts": [{ "create": "${local.wait}m" }] } } },
    });
    let (one, two, json) = (block("1m"), block("2m"), json.to_string());
    for (files, tool, expected) in [
        (&[("cdk.tf.json", &json[..])][..], "terraform", minutes(4)),
        (&[("a_override.tf", &two), ("main.tf", &one)], "terraform", minutes(2)),
        (&[("override.tf", "¿"), ("main.tf", &one)], "terraform", Declared::Unknown),
        (&[("main.tofu", &two), ("main.tf", &one)], "terraform", minutes(1)),
        (&[("main.tofu", &two), ("main.tf", &one)], "/usr/bin/tofu", minutes(2)),
        (&[("main.tf", "resource \"a_b\" \"c\" { timeouts { ¿ } }")], "terraform", Declared::Unknown),
    ] {
        assert_eq!(create_limit(files, &format!("{tool} apply"), "a_b.c"), Some(expected), "{files:?}");
    }
}

#[test]
fn state_and_plans_give_limits() {
    let instances = json!([
        { "index_key": "x", "attributes": { "password": "p", "timeouts": { "create": null, "delete": "40m" } } },
        { "index_key": "y", "attributes": { "timeouts": null } },
    ]);
    let resource = json!({ "module": "module.m[0]", "mode": "managed", "type": "a_b", "name": "c", "instances": instances });
    let state = StoredLimits::from_state(json!({ "resources": [resource] }).to_string().as_bytes()).unwrap();
    let change = json!({
        "before": { "timeouts": { "delete": "9m" } },
        "after": { "timeouts": { "create": "8m" } },
        "after_unknown": { "id": true, "timeouts": { "update": true } },
    });
    let plan = json!({ "resource_changes": [{ "address": "a_b.c", "change": change }] });
    let plan = StoredLimits::from_plan(plan.to_string().as_bytes()).unwrap();
    for (stored, address, action, expected) in [
        (&state, r#"module.m[0].a_b.c["x"]"#, Action::Delete, minutes(40)),
        (&state, r#"module.m[0].a_b.c["y"]"#, Action::Delete, Declared::Nothing),
        (&state, "a_b.moved", Action::Delete, minutes(40)),
        (&state, "a_other.c", Action::Delete, Declared::Nothing),
        (&plan, "a_b.c", Action::Create, minutes(8)),
        (&plan, "a_b.c", Action::Delete, minutes(9)),
        (&plan, "a_b.c", Action::Update, Declared::Unknown),
    ] {
        assert_eq!(stored.declared(&InstanceAddress::parse(address).unwrap(), action), expected, "{address}");
    }
}

fn minute(count: u64) -> Moment {
    Moment(Duration::from_mins(count))
}

fn after(count: u64) -> Option<Limit> {
    Some(Limit::After(Duration::from_mins(count)))
}

fn running(name: &str, step: Step) -> RunningVertex {
    let mut running = RunningVertex::new(WorkId(1), name.as_bytes().into(), Phase::Apply, minute(0));
    running.step_to(step, &mut Calls::default(), minute(0));
    running
}

fn patience(rule: Option<&Rule>) -> Patience<'_> {
    let windows = Windows { window: after(30).unwrap(), busy_window: after(600).unwrap() };
    Patience { windows, rule, first_notice: Duration::from_mins(2) }
}

#[test]
fn a_limit_is_asked_for_once_and_only_when_work_is_slow() {
    let (create, mut limits) = (running("a_b.c", Step::Change(Action::Create)), DeclaredLimits::default());
    assert_eq!(limits.least_window(&create, Some(minute(50)), patience(None), minute(50)), None);
    assert_eq!(limits.take_questions(), []);

    assert_eq!(
        limits.least_window(&create, Some(minute(50)), patience(None), minute(51)),
        Some(Limit::Never)
    );
    assert!(limits.is_pending(create.id));
    let [question] = &limits.take_questions()[..] else { panic!("not one question") };
    limits.answer(question, minutes(90));

    assert_eq!(limits.least_window(&create, Some(minute(50)), patience(None), minute(52)), after(91));
    assert_eq!(limits.reason(create.id).unwrap(), "its declared timeout is 1h 30m");
    assert_eq!(limits.take_questions(), []);
}

#[test]
fn only_a_rule_shortens_a_limit_and_doubt_favours_the_work() {
    let create = running("a_b.c", Step::Change(Action::Create));
    let rule = |window, busy_window| Some(Rule { window, busy_window, ..Rule::default() });
    for (rule, declared, expected) in [
        (None, Declared::Unknown, after(24 * 60)),
        (None, Declared::Nothing, None),
        (rule(after(5), None), minutes(90), None),
        (rule(None, after(600)), minutes(90), after(91)),
        (rule(None, after(40)), minutes(90), after(40)),
    ] {
        let mut limits = DeclaredLimits::default();
        limits.least_window(&create, None, patience(rule.as_ref()), minute(1));
        limits.take_questions().iter().for_each(|question| limits.answer(question, declared));
        assert_eq!(
            limits.least_window(&create, None, patience(rule.as_ref()), minute(2)),
            expected,
            "{rule:?}"
        );
    }
}

#[test]
fn a_long_read_needs_no_look_up_and_a_provisioner_has_no_limit() {
    for (name, step, expected) in [
        ("data.aws_lambda_invocation.migrate", Step::Read, after(16)),
        ("a_b.c", Step::Provision { remote: false }, None),
        ("terraform_data.c", Step::Change(Action::Create), None),
    ] {
        let mut limits = DeclaredLimits::default();
        assert_eq!(limits.least_window(&running(name, step), None, patience(None), minute(5)), expected);
        assert_eq!(limits.take_questions(), []);
    }
}
