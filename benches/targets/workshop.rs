//! The scratch directory in which commands are measured, and the inputs that rows need.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tfwatch::record::{Record, Span};
use tiny_http::{Request, Response};

use crate::Options;
use crate::measure::{Cost, measure};

pub const APPLY: &str = "terraform apply -auto-approve";
pub const RUN_ALL: &str = "terragrunt run --all --non-interactive --parallelism 10";
/// What a runbook has people put before a command that hangs.
pub const TRACED: &str = "env TF_LOG=TRACE TF_LOG_PATH=../logs/trace.log";

pub struct Workshop {
    root: PathBuf,
    pub pairs: usize,
    recording: OnceCell<Recording>,
}

/// What real runs of 100 resources left.
pub struct Recording {
    pub trace: Vec<u8>,
    pub json_trace: Vec<u8>,
    pub console: Vec<u8>,
    pub json_console: Vec<u8>,
    pub terragrunt_console: Vec<u8>,
    record: Record,
}

impl Workshop {
    pub fn new(options: &Options) -> Self {
        let shop =
            Self { root: options.scratch.clone(), pairs: options.pairs.into(), recording: OnceCell::new() };
        for name in ["bin", "home", "tmp", "work"] {
            fs::create_dir(shop.root.join(name)).unwrap();
        }
        symlink(&options.tfwatch, shop.root.join("bin/tfwatch")).unwrap();
        for tool in ["terraform", "terragrunt"] {
            symlink(options.tools.join(tool).join("bin").join(tool), shop.root.join("bin").join(tool))
                .unwrap();
        }
        let mirror = options.tools.join("providers/plugins");
        let installation =
            format!("provider_installation {{\nfilesystem_mirror {{\npath = {mirror:?}\n}}\n}}\n");
        fs::write(shop.root.join("home/.terraformrc"), installation).unwrap();
        shop
    }

    /// A path from the working directory. Everything under `../logs` counts as disk used.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("work").join(name)
    }

    /// Empties the working directory.
    pub fn clear(&self) {
        self.renew("work");
    }

    fn renew(&self, name: &str) {
        let _ = fs::remove_dir_all(self.root.join(name));
        fs::create_dir(self.root.join(name)).unwrap();
    }

    pub fn project(&self, config: &str) {
        self.clear();
        fs::write(self.path("main.tf"), config).unwrap();
        self.run("terraform init", 0);
    }

    /// Makes the working directory a stack of Terragrunt units.
    pub fn units(&self, count: usize, resources: usize) {
        self.clear();
        for index in 0..count {
            let unit = self.path(&format!("unit-{index}"));
            fs::create_dir(&unit).unwrap();
            fs::write(unit.join("terragrunt.hcl"), "").unwrap();
            fs::write(unit.join("main.tf"), random_ids(resources)).unwrap();
        }
    }

    /// Runs a command, split as by a shell but with none in between.
    pub fn run(&self, line: &str, expected_code: i32) -> Cost {
        self.renew("logs");
        let words = shlex::split(line).unwrap();
        let path = format!("{}:{}", self.root.join("bin").display(), std::env::var("PATH").unwrap());
        // Found here, since a search in the child would need a fork of this whole process.
        let installed = self.root.join("bin").join(&words[0]);
        let mut command = Command::new(if installed.exists() { installed } else { words[0].clone().into() });
        command.args(&words[1..]).current_dir(self.path("")).env_clear().env("PATH", path);
        for (variable, name) in [("HOME", "home"), ("TMPDIR", "tmp"), ("XDG_STATE_HOME", "logs")] {
            command.env(variable, self.root.join(name));
        }
        command.envs([("CHECKPOINT_DISABLE", "1"), ("AWS_EC2_METADATA_DISABLED", "true"), ("TERM", "xterm")]);
        measure(&mut command, expected_code, &self.root.join("logs"))
    }

    /// Runs each command once a turn, in an order that reverses from turn to turn.
    pub fn turns<const N: usize>(&self, turns: usize, lines: [&str; N], reset: impl Fn()) -> [Vec<Cost>; N] {
        let (mut costs, mut order) =
            ([(); N].map(|()| Vec::new()), std::array::from_fn::<_, N, _>(|index| index));
        for _ in 0..turns {
            for index in order {
                reset();
                costs[index].push(self.run(lines[index], 0));
            }
            order.reverse();
        }
        costs
    }

    pub fn read_record(&self, name: &str) -> Record {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Using it for the first time empties the working directory.
    pub fn recorded(&self) -> &Recording {
        self.recording.get_or_init(|| {
            self.project(&random_ids(100));
            self.run(&format!("sh -c 'tfwatch --report run.json -- {APPLY} >console'"), 0);
            let [trace, json_trace] = [TRACED.to_owned(), TRACED.replace("=TRACE", "=JSON")].map(|prefix| {
                self.run(&format!("{prefix} terraform plan"), 0);
                fs::read(self.path("../logs/trace.log")).unwrap()
            });
            let console = fs::read(self.path("console")).unwrap();
            let record = self.read_record("run.json");
            let json_console = self.output_of(&format!("{APPLY} -json -destroy"));
            self.units(4, 25);
            let terragrunt_console = self.output_of(&format!("{RUN_ALL} apply"));
            Recording { trace, json_trace, console, json_console, terragrunt_console, record }
        })
    }

    fn output_of(&self, line: &str) -> Vec<u8> {
        self.run(&format!("sh -c '{line} >output 2>&1'"), 0);
        fs::read(self.path("output")).unwrap()
    }

    pub fn forget_state(&self) {
        let _ = fs::remove_file(self.path("terraform.tfstate"));
    }

    /// The record of a real apply, its timeline repeated until it has this many resources.
    pub fn record(&self, resources: usize) -> Record {
        let real = &self.recorded().record;
        let length = real.timeline.iter().filter_map(|span| span.end_ms).max().expect("a timeline");
        let repeat = |copy: usize| {
            let later = move |millis| millis + copy as u64 * length;
            real.timeline.iter().map(move |span| Span {
                vertex: format!("module.copy[{copy}].{}", span.vertex),
                start_ms: later(span.start_ms),
                end_ms: span.end_ms.map(later),
                after: span.after.map(|after| after + copy * real.timeline.len()),
                ..span.clone()
            })
        };
        Record { timeline: (0..resources.div_ceil(100)).flat_map(repeat).collect(), ..real.clone() }
    }

    /// Writes whole copies of `piece` until the file is at least this large.
    pub fn repeat(&self, name: &str, piece: &[u8], megabytes: u64) {
        let mut file = File::create(self.path(name)).unwrap();
        for _ in 0..(megabytes * 1_000_000).div_ceil(piece.len() as u64) {
            file.write_all(piece).unwrap();
        }
        file.sync_all().unwrap();
    }
}

pub fn random_ids(count: usize) -> String {
    format!("resource \"random_id\" \"r\" {{\ncount = {count}\nbyte_length = 8\n}}\n")
}

/// A resource's type and arguments. The AWS provider has two kinds, whose logging costs differ.
pub const LOG_STREAM: [&str; 2] =
    ["aws_cloudwatch_log_stream", "name = \"stream-${count.index}\"\nlog_group_name = \"group\""];
pub const INGRESS_RULE: [&str; 2] = [
    "aws_vpc_security_group_ingress_rule",
    "security_group_id = \"sg-1\"\ncidr_ipv4 = \"10.0.0.0/8\"\nip_protocol = \"tcp\"\n\
     from_port = count.index\nto_port = count.index",
];

/// Answers requests on loopback for as long as this process lives. Returns its URL.
pub fn serve(answer: fn(&mut Request) -> Response<Cursor<Vec<u8>>>) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let response = if request.method().as_str() == "CONNECT" {
                Response::from_string("").with_status_code(403)
            } else {
                answer(&mut request)
            };
            let _ = request.respond(response);
        }
    });
    endpoint
}

/// The fake answers a log stream's two calls.
pub fn aws([kind, arguments]: [&str; 2], count: usize) -> String {
    let endpoint = serve(|request| {
        let asked: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        Response::from_string(
            json!({"logStreams": [{"logStreamName": asked["logStreamNamePrefix"]}]}).to_string(),
        )
    });
    format!("{}resource \"{kind}\" \"r\" {{\ncount = {count}\n{arguments}\n}}\n", aws_provider(&endpoint))
}

pub fn aws_provider(endpoint: &str) -> String {
    format!(
        r#"provider "aws" {{
  region                      = "eu-west-1"
  access_key                  = "a"
  secret_key                  = "b"
  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  endpoints {{
    ec2    = "{endpoint}"
    logs   = "{endpoint}"
    s3     = "{endpoint}"
    lambda = "{endpoint}"
  }}
}}
"#
    )
}

pub fn provisioned(command: &str) -> String {
    let provisioner =
        format!("provisioner \"local-exec\" {{\ninterpreter = [\"bash\", \"-c\"]\ncommand = {command:?}\n}}");
    format!("resource \"terraform_data\" \"first\" {{\n{provisioner}\n}}\n")
}
