//! The commands and steps for invented runs. `tests/real/reports/pasting.rs` runs such commands.

use std::collections::BTreeMap;
use std::time::Duration;

use tfwatch::diagnosis::advice::commands::{Commands, TypedCommand};
use tfwatch::diagnosis::blockers::InFlight;
use tfwatch::diagnosis::{Calendar, Diagnosis};
use tfwatch::record::{
    Action, Advice, Api, Blocker, Cause, Connection, ConnectionState, Phase, Program, Record,
};
use tfwatch::state::Origin;
use tfwatch::state::invocation::Invocation;
use tfwatch::state::terraform::Terraform;
use tfwatch::state::vertex::Fate;
use tfwatch::time::Moment;

use crate::sandbox::assert_holds;

const HERE: &str = "/work";

/// A line of shell, whose first words may set variables.
fn typed(line: &str) -> TypedCommand {
    let mut command = shlex::split(line).unwrap();
    let settings = command.iter().take_while(|word| word.contains('=')).count();
    let pair = |word: String| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let variables: BTreeMap<_, _> = command.drain(..settings).filter_map(pair).collect();
    TypedCommand { command, variables, ..TypedCommand::default() }
}

/// A Terraform that was started with this line, and has begun to change things.
fn started(line: &str, unit: Option<&str>) -> Terraform {
    let TypedCommand { command, variables, .. } = typed(line);
    let mut terraform = Terraform::new(Origin { unit: unit.map(String::from), ..Origin::default() });
    terraform.invocation = Some(Invocation::new(command, variables));
    terraform.has_changed = true;
    terraform
}

fn direct(line: &str) -> Commands {
    Commands::new(&typed(line), Some(&started(line, None)), Some(HERE))
}

fn text(steps: &[Advice]) -> String {
    steps.iter().cloned().map(|step| String::from(step) + "\n").collect()
}

fn lines(steps: &[Advice]) -> Vec<&str> {
    steps.iter().filter_map(|step| step.command.as_deref()).collect()
}

fn work(vertex: &str, action: Action, cause: Cause) -> InFlight {
    let phase = if action.is_change() { Phase::Apply } else { Phase::Plan };
    let blocker =
        Blocker { vertex: Some(vertex.into()), action: Some(action), cause, phase, ..Blocker::default() };
    InFlight { blocker, ..InFlight::default() }
}

fn diagnose(commands: &Commands, work: InFlight) -> Record {
    let now = Moment::default();
    let calendar = Calendar { first: now, now, wall: None };
    let mut record = Record::default();
    let diagnosis = Diagnosis { calendar, at: now, was_cut: true, patience: &|_| Duration::ZERO };
    diagnosis.write(&mut record, vec![work], None, commands);
    record
}

fn steps(line: &str, work: InFlight) -> Vec<Advice> {
    diagnose(&direct(line), work).blockers.remove(0).next_steps
}

#[test]
fn to_resume_is_the_users_own_command_without_its_approval() {
    for (line, expected) in [
        ("terraform destroy -auto-approve -target a.b", "terraform destroy -target=a.b"),
        (
            "./bin/tofu -chdir=e/p apply --auto-approve=true -json -input=false -destroy",
            "./bin/tofu -chdir=e/p apply -destroy",
        ),
        (
            r#"terraform apply '-replace=a.b["k=v w"]' -var-file e=p.tfvars"#,
            r#"terraform apply '-replace=a.b["k=v w"]' -var-file=e=p.tfvars"#,
        ),
        (
            "TF_WORKSPACE=prod TF_DATA_DIR='a b' terraform plan -out=p",
            "TF_DATA_DIR='a b' TF_WORKSPACE=prod terraform plan -out=p",
        ),
        ("terraform apply -var db-pw=hunter2", r#"terraform apply -var db-pw="${VAR_db_pw:?}""#),
        ("terraform plan -var-file=/dev/fd/63", r#"terraform plan -var-file="${VAR_var_file:?}""#),
        ("terraform apply -state=old -state-out=new", "terraform apply -state=new"),
        ("terraform init -force-copy", "terraform init -migrate-state"),
        ("terraform apply -auto-approve tfplan", "terraform show tfplan"),
    ] {
        assert_eq!(direct(line).resume_run().unwrap().command.as_deref(), Some(expected), "{line}");
    }
}

#[test]
fn the_program_keeps_its_name_and_only_on_its_own_machine_its_path() {
    for (launch, program, expected) in [
        ("./deploy", "/opt/1.5.7/terraform", "/opt/1.5.7/terraform apply"),
        ("./deploy", "terraform1.5.7", "terraform1.5.7 apply"),
        ("", "/home/atlantis/bin/terraform1.5.7", "terraform1.5.7 apply"),
        ("", "/tmp/setup/tofu-bin", "tofu apply"),
        ("", r"'C:\bin\terraform.exe'", "terraform apply"),
        ("", "/bin/rm", "terraform apply"),
    ] {
        let terraform = started(&format!("{program} apply"), None);
        let resume = Commands::new(&typed(launch), Some(&terraform), None).resume_run();
        assert_eq!(resume.unwrap().command.as_deref(), Some(expected), "{program}");
    }
}

#[test]
fn what_is_masked_unknown_or_also_touched_is_said() {
    for (line, said) in [
        ("terraform apply -var pw=hunter2", "The value of pw is masked: set VAR_pw"),
        ("TF_VAR_pw=hunter2 terraform apply", "needs the same TF_VAR_pw"),
        ("terraform apply tfplan", "the options that it was made with are unknown"),
        ("terraform apply -replace=a.b", "already replaced"),
        ("terraform import a.b hunter2", "run your own command again"),
        ("terragrunt run --all destroy", "without showing its plan"),
    ] {
        let advice = text(&[direct(line).resume_run().unwrap()]);
        assert!(advice.contains(said) && !advice.contains("hunter2"), "{advice}");
    }
}

#[test]
fn without_a_terraform_the_typed_command_is_taken_apart() {
    for (line, expected) in [
        (
            "aws-vault exec terraform -- tofu -chdir=x apply -auto-approve",
            Some("aws-vault exec terraform -- tofu -chdir=x apply"),
        ),
        (
            "TF_CLI_ARGS_apply='-auto-approve -target=a.b' terraform apply",
            Some("TF_CLI_ARGS_apply='' terraform apply -target=a.b"),
        ),
        (
            "terragrunt apply --auto-approve --working-dir db",
            Some("terragrunt run --working-dir=db -- apply"),
        ),
        (
            "terragrunt apply -a --non-interactive --parallelism 2 -parallelism=3",
            Some("terragrunt run --all --parallelism=2 -- apply -parallelism=3"),
        ),
        (
            "terragrunt run --filter name=db -- destroy -auto-approve",
            Some("terragrunt run --filter=name=db -- destroy"),
        ),
        (
            "terragrunt run-all apply --terragrunt-non-interactive --terragrunt-exclude-dir x",
            Some("terragrunt run-all apply --terragrunt-exclude-dir=x"),
        ),
        ("terragrunt run --all --out-dir plans apply", None),
        ("terraform-deploy prod", Some("terraform-deploy prod")),
        ("sh -c 'terraform apply -auto-approve; echo'", None),
        ("make apply PASSWORD=hunter2", None),
    ] {
        let advice = Commands::new(&typed(line), None, Some(HERE)).resume_run().unwrap();
        assert_eq!(advice.command.as_deref(), expected, "{line}");
    }
}

#[test]
fn a_unit_is_resumed_with_what_was_typed_and_not_with_what_terragrunt_ran() {
    let run = typed(
        "TG_DOWNLOAD_DIR=/cache terragrunt run --all --tf-path ./tf --filter ./a* -- destroy -target=a.b",
    );
    let expected =
        "(cd db && TG_DOWNLOAD_DIR=/cache terragrunt run --tf-path=/work/./tf -- destroy -target=a.b)";
    let in_init = Commands::new(&run, Some(&started("terraform init", Some("/work/db"))), Some(HERE));
    let not_started = Commands::new(&run, None, Some(HERE)).within(Some("/work/db"), Some(HERE));
    for commands in [in_init, not_started] {
        assert_eq!(commands.resume_unit().unwrap().command.as_deref(), Some(expected));
    }
    let dependency = started("terraform output -json", Some("/vpc"));
    assert_eq!(
        Commands::new(&typed("terragrunt destroy"), Some(&dependency), Some(HERE)).resume_unit(),
        None
    );
}

#[test]
fn terragrunts_variables_choose_the_same_units_and_approve_nothing() {
    let run =
        typed("TG_FILTER=db TG_NON_INTERACTIVE=true TG_PROVIDER_CACHE_TOKEN=hunter2 terragrunt destroy");
    let unit = started("terraform destroy -auto-approve -auto-approve", Some("/work/db"));
    let commands = Commands::new(&run, Some(&unit), Some(HERE));
    let steps = [commands.resume_run().unwrap(), commands.resume_unit().unwrap()];
    assert_eq!(
        lines(&steps),
        [
            "TG_FILTER=db TG_NON_INTERACTIVE=false terragrunt destroy",
            "(cd db && TG_FILTER='' TG_NON_INTERACTIVE=false terragrunt destroy)",
        ]
    );
    assert_holds(
        &steps[1].sentence,
        &["same TG_PROVIDER_CACHE_TOKEN", "configuration approves it in advance"],
    );
}

#[test]
fn a_saved_plan_that_the_run_made_keeps_its_options() {
    let made = ["terraform plan -out=./p -destroy -target=a.b", "terraform -chdir=other plan -out=p"];
    let (made, apply) = (made.map(|line| started(line, None)), started("terraform apply p", None));
    let commands = Commands::new(&typed("./deploy.sh"), Some(&apply), Some(HERE));
    let advice = commands.with_earlier(&apply, made.iter()).resume_run().unwrap();
    assert_eq!(advice.command.as_deref(), Some("terraform apply -destroy -target=a.b"));
    assert_holds(&advice.sentence, &["only the Terraform step of ./deploy.sh"]);
}

#[test]
fn no_step_is_wider_than_the_run() {
    let throttled = || work("a.b", Action::Delete, Cause::ApiThrottled);
    let line = "terraform destroy -auto-approve -target=a.b -parallelism=20";
    assert_eq!(lines(&steps(line, throttled())), ["terraform destroy -target=a.b -parallelism=1"]);
    assert_eq!(steps("terraform destroy -parallelism=1", throttled()), []);
    for commands in [direct("terraform apply tfplan"), Commands::new(&TypedCommand::default(), None, None)] {
        let steps = diagnose(&commands, throttled()).blockers.remove(0).next_steps;
        assert!(lines(&steps).is_empty() && text(&steps).contains("add -parallelism=1"), "{steps:?}");
    }
    let polling = |action| work("a.b", action, Cause::ApiPolling);
    let destroy = steps("terraform destroy", polling(Action::Delete));
    assert_eq!(lines(&destroy), ["terraform destroy -target=a.b", "terraform state rm a.b"]);
    assert_holds(&text(&destroy), &["also destroys whatever still depends on it"]);
    assert_eq!(lines(&steps("terraform apply", polling(Action::Delete)))[0], "terraform apply -target=a.b");
    for action in [Action::Create, Action::Update] {
        assert_eq!(lines(&steps("terraform apply", polling(action))), [""; 0]);
    }
}

#[test]
fn a_step_is_given_only_where_it_can_help() {
    let has = |line: &str, work: InFlight, part: &str| text(&steps(line, work)).contains(part);
    for (line, vertex, action, expected) in [
        ("terraform plan", "a.b", Action::Read, true),
        ("terraform plan -refresh-only", "a.b", Action::Read, false),
        ("terraform plan", "data.a.b", Action::Read, false),
        ("terraform apply", "a.b", Action::Create, false),
    ] {
        assert_eq!(
            has(line, work(vertex, action, Cause::ApiUnanswered), "-refresh=false"),
            expected,
            "{line} {vertex}"
        );
    }
    let pod = || work("kubernetes_pod_v1.p", Action::Create, Cause::ProviderSilent);
    assert!(
        !has("terraform apply", pod(), "-upgrade") && has("terraform apply", pod(), "kubectl get events")
    );
    let mut starting = pod();
    starting.blocker.vertex = None;
    assert!(has("terraform apply", starting, "rewrites the lock file.\nterraform init -upgrade"));

    let call = |cause, host: &str, status| {
        let mut work = work("aws_vpc.v", Action::Create, cause);
        let (operation, region) = (Some("EFS/CreateFileSystem".into()), Some("eu-west-1".into()));
        let (host, provider) = (Some(host.into()), Some("aws".into()));
        work.blocker.api = Some(Api { operation, region, host, provider, status, ..Api::default() });
        work
    };
    let aws = "elasticfilesystem.eu-west-1.amazonaws.com";
    assert_eq!(
        lines(&steps("AWS_PROFILE=prod terraform apply", call(Cause::ApiFailing, aws, Some(503)))),
        [
            "AWS_PROFILE=prod aws health describe-events --filter regions=eu-west-1,global,eventStatusCodes=open,eventTypeCategories=issue --region us-east-1"
        ]
    );
    assert!(has("terraform apply", call(Cause::ApiThrottled, aws, Some(400)), "cloudtrail"));
    assert!(!has("terraform apply", call(Cause::ApiFailing, aws, Some(400)), "Health"));
    assert!(!has("terraform apply", call(Cause::ApiThrottled, "127.0.0.1:4566", Some(503)), "aws "));
    let mut refused = call(Cause::ApiUnanswered, aws, None);
    refused.blocker.connection =
        Some(Connection { peer: "[::1]:3128".into(), state: ConnectionState::Refused });
    assert_eq!(lines(&steps("terraform apply", refused)), ["nc -vz -w 5 ::1 3128"]);
}

#[test]
fn a_sign_in_and_an_announced_sleep_get_their_own_steps() {
    let mut sign_in = work("kubernetes_pod.p", Action::Read, Cause::Credentials);
    sign_in.blocker.process = Some(Program { name: "kubelogin".into(), ..Program::default() });
    assert_holds(
        &text(&steps("terraform plan", sign_in)),
        &["kubelogin may be waiting for someone to sign in"],
    );
    let asleep =
        InFlight { is_expected: true, ..work("data.github_user.u", Action::Read, Cause::ApiThrottled) };
    let asleep = steps("terraform plan", asleep);
    assert!(lines(&asleep).is_empty() && text(&asleep).contains("go on by itself"), "{asleep:?}");
}

#[test]
fn an_id_is_used_unless_it_may_be_a_secret() {
    for (vertex, id, is_shown) in [
        ("aws_security_group.g", "sg-0123456789abcdef0", true),
        ("aws_key_pair.k", "deploy", true),
        ("random_string.s", "hunter2", false),
        ("aws_iam_access_key.k", "AKIAIOSFODNN7EXAMPLE", false),
        ("a.b", "postgres://me:hunter2@db/x", false),
    ] {
        let mut cut = work(vertex, Action::Delete, Cause::ApiFailing);
        (cut.fate, cut.remote_id) = (Some(Fate::Absent), Some(id.into()));
        let record = diagnose(&direct("terraform destroy -var-file=p"), cut);
        let shown = if is_shown { id } else { "ID" };
        assert_eq!(record.unconfirmed[0].id.as_deref(), is_shown.then_some(id));
        assert_eq!(
            lines(&record.unconfirmed[0].next_steps),
            [format!("terraform import -var-file=p {vertex} {shown}")]
        );
        let finds_culprit =
            text(&record.blockers[0].next_steps).contains(&format!("Name=group-id,Values={id}"));
        assert_eq!(finds_culprit, vertex == "aws_security_group.g");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_order_of_arguments_keeps_an_approval_or_loses_a_limit(
        tool in "terraform|terragrunt|terragrunt run --all --|terragrunt run-all",
        flags in proptest::collection::vec(r"--?(auto-approve(=true)?|destroy|no-color|target[= ]a\.[b-e]|var[= ]x=hunter2|lock-timeout[= ]1s)", 0..6),
    ) {
        let line = format!("{tool} apply {}", flags.join(" "));
        let resume = Commands::new(&typed(&line), None, None).resume_run().unwrap().command.unwrap();
        proptest::prop_assert!(!resume.contains("approve") && !resume.contains("hunter2"), "{resume}");
        for part in ["-destroy", "-target", "a.b", "a.c", "-var"] {
            proptest::prop_assert_eq!(resume.matches(part).count(), line.matches(part).count(), "{}", &resume);
        }
    }
}
