//! A cloud on loopback that gives real providers canned answers.
//!
//! An object's name says how the cloud treats it: see [`Fault`]. The cloud is also the projects'
//! proxy, and refuses whatever comes to it that way, so no request leaves the machine.

mod aws;
mod aws_waits;
mod azure;
mod github;
mod google;
mod kubernetes;
pub mod server;

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Project, Tool};
pub use aws_waits::INVOCATION;
use server::{Reply, Request};

/// In every credential that providers are given, and in the cloud's error messages and cookies.
pub const SECRET: &str = "PLANTEDs3cr3t";

/// What the cloud does to calls about an object whose name holds the fault's, in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Throttled,
    Failing,
    /// Never answered.
    Silent,
    /// The caller's token has expired.
    Expired,
    /// Creating or deleting it is accepted, and stays in progress.
    Pending,
    /// Creating it is accepted, and then it cannot be found.
    Missing,
    /// Something depends on it, so it cannot be deleted.
    Needed,
    /// Another operation is running on its parent, so it cannot be created or deleted yet.
    Queued,
}

#[derive(Default)]
struct World {
    healed: Vec<Fault>,
    /// When each fault was met.
    met: HashMap<Fault, Vec<Instant>>,
    /// The body with which each object was created.
    objects: HashMap<String, String>,
}

impl World {
    /// The fault that a call about `name` meets, of those that the call is open to.
    fn meet(&mut self, name: &str, open_to: &[Fault]) -> Option<Fault> {
        let applies = |fault: &Fault| {
            name.contains(&format!("{fault:?}").to_lowercase()) && !self.healed.contains(fault)
        };
        let fault = open_to.iter().copied().find(applies)?;
        self.met.entry(fault).or_default().push(Instant::now());
        Some(fault)
    }
}

pub struct Cloud {
    pub address: SocketAddr,
    certificate: String,
    world: Arc<Mutex<World>>,
}

impl Cloud {
    pub fn start() -> Self {
        let world = Arc::<Mutex<World>>::default();
        let shared = world.clone();
        let (address, certificate) = server::start(move |address, request| {
            let reply = route(&mut shared.lock().unwrap(), address, request)?;
            Some(reply.with("Set-Cookie", format!("session={SECRET}")))
        });
        Self { address, certificate, world }
    }

    /// A project that talks to this cloud alone, with `providers` installed and configured.
    pub fn project(&self, tool: Tool, providers: &[&str], config: &str) -> Project {
        self.connect(Project::new(tool, config), providers)
    }

    /// The same for an existing project, such as one whose backend has been initialised.
    pub fn connect(&self, mut project: Project, providers: &[&str]) -> Project {
        install(&project, providers);
        let (mut sources, mut blocks) = (String::new(), String::new());
        for &name in providers {
            let settings = match name {
                "aws" => aws::settings(self.address),
                "azurerm" => azure::settings(self.address),
                "github" => github::settings(self.address),
                "google" => google::settings(self.address),
                "kubernetes" => kubernetes::settings(self.address),
                _ => String::new(),
            };
            sources += &format!("{name} = {{ source = \"registry.terraform.io/hashicorp/{name}\" }}\n");
            blocks += &format!("provider \"{name}\" {{\n{settings}\n}}\n");
        }
        project.write(
            "providers.tf",
            &format!("terraform {{\n required_providers {{\n{sources}}}\n}}\n{blocks}"),
        );
        project.write("../cloud.pem", &self.certificate);
        project.env.extend([
            ("SSL_CERT_FILE".into(), project.path("../cloud.pem").display().to_string()),
            ("HTTPS_PROXY".into(), format!("http://{}", self.address)),
            ("HTTP_PROXY".into(), format!("http://{}", self.address)),
            ("GCE_METADATA_HOST".into(), self.address.to_string()),
        ]);
        project
    }

    /// The `terraform` block of an S3 backend whose bucket has this name.
    pub fn s3_backend(&self, bucket: &str) -> String {
        aws::backend(self.address, bucket)
    }

    /// From now on, no call meets this fault.
    pub fn heal(&self, fault: Fault) {
        self.world().healed.push(fault);
    }

    /// How many calls have met this fault.
    pub fn count(&self, fault: Fault) -> usize {
        self.world().met.get(&fault).map_or(0, Vec::len)
    }

    /// The time from the first to the latest call that met this fault.
    pub fn lasted(&self, fault: Fault) -> Duration {
        self.world().met.get(&fault).map_or(Duration::ZERO, |times| times[times.len() - 1] - times[0])
    }

    pub fn add(&self, name: &str) {
        self.world().objects.insert(name.into(), String::new());
    }

    pub fn has(&self, name: &str) -> bool {
        self.world().objects.contains_key(name)
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }
}

/// Does what `init` would, but leaves checksums out of the lock file: hashing the AWS provider takes
/// seconds, in `init` and again in every command.
fn install(project: &Project, providers: &[&str]) {
    let mut locks = String::new();
    for name in providers {
        let source = format!("registry.terraform.io/hashicorp/{name}");
        let mirror =
            Path::new(&std::env::var_os("TFWATCH_TOOLS").unwrap()).join("providers/plugins").join(&source);
        let version = mirror.read_dir().unwrap().next().unwrap().unwrap().file_name();
        let installed = project.path(".terraform/providers").join(&source).join(&version);
        fs::create_dir_all(&installed).unwrap();
        for platform in mirror.join(&version).read_dir().unwrap().flatten() {
            symlink(platform.path(), installed.join(platform.file_name())).unwrap();
        }
        locks += &format!("provider \"{source}\" {{\n version = {version:?}\n}}\n");
    }
    project.write(".terraform.lock.hcl", &locks);
}

fn route(world: &mut World, address: SocketAddr, request: &Request) -> Option<Reply> {
    let Some(path) = request.path.strip_prefix('/') else {
        return Some(Reply::json(403, json!({ "error": "this proxy leads nowhere" })));
    };
    let parts: Vec<_> = path.split('/').collect();
    match parts[0] {
        "aws" => aws::answer(world, request),
        "cloudfront" | "eks" | "lambda" | "rds" => Some(aws_waits::answer(world, request, parts[0])),
        "s3" => aws::answer_s3(world, request, &parts[1..]),
        "container" => google::answer_gke(world, request, &parts[1..]),
        "sql" => google::answer_sql(world, request),
        "compute" => google::answer(world, request, &parts[1..]),
        "api" if parts.get(1) == Some(&"v3") => github::answer(world, &parts[2..]),
        "api" => kubernetes::answer(world, request, &parts[1..]),
        "web" => answer_web(world, parts[1]),
        _ => azure::answer(world, address, request, &parts),
    }
}

/// `/web/NAME/...`, for the `http` provider.
fn answer_web(world: &mut World, name: &str) -> Option<Reply> {
    let status = match world.meet(name, &[Fault::Throttled, Fault::Failing, Fault::Silent]) {
        Some(Fault::Throttled) => 429,
        Some(Fault::Failing) => 500,
        Some(_) => return None,
        None => 200,
    };
    Some(Reply::json(status, json!({ "message": SECRET })))
}
