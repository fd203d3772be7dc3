//! Settings and spans for the units of a Terragrunt stack.

use super::alerts::{attribute, decode};
use super::receiver::Receiver;
use super::{HANG, HANG_RULE};
use crate::support::{Project, Tool};

#[test]
fn each_unit_has_its_own_windows_and_its_own_span() {
    let project = Project::new(Tool::TERRAFORM, "");
    project.link("terragrunt", Tool::TERRAGRUNT.path());
    project.write("tfwatch.toml", &format!("[[rule]]\nunit = 'named'\nwindow = '1h'\n{HANG_RULE}"));
    project.write("own/tfwatch.toml", &HANG_RULE.replace("2s", "1h"));
    // One after another, so that no unit's work is a sign of life for the next.
    for (unit, after, seconds) in
        [("own", "", "4"), ("named", "\"../own\"", "4"), ("plain", "\"../named\"", "1000")]
    {
        project
            .write(&format!("{unit}/terragrunt.hcl"), &format!("dependencies {{\n paths = [{after}]\n}}\n"));
        project.write(&format!("{unit}/main.tf"), &HANG.replace("1000", seconds));
    }
    let receiver = Receiver::start();
    let variables = format!("TFWATCH_OTLP=1 OTEL_EXPORTER_OTLP_ENDPOINT={}", receiver.url());
    project
        .run(&format!("{variables} tfwatch -- terragrunt run --all --non-interactive apply"))
        .assert_code(124);
    let record = project.record();
    assert!(record["blockers"][0]["unit"].as_str().unwrap().ends_with("/plain"), "{record:#}");

    let (_, spans) = decode(&receiver.take()[0].body);
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    for (unit, cause) in [("own", None), ("named", None), ("plain", Some("local_command"))] {
        let unit = named(unit);
        assert_eq!(unit.parent_span_id, named("terragrunt apply").span_id);
        assert_eq!(attribute(&unit.attributes, "tfwatch.cause"), cause);
        assert!(spans.iter().any(|it| it.name == "terraform_data.hang" && it.parent_span_id == unit.span_id));
    }
}
