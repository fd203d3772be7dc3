//! Measures an installed tfwatch beside its baselines, in alternating turns. `scripts/bench` runs it.

mod bodies;
mod crowds;
mod figures;
mod measure;
mod rows;
mod workshop;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use workshop::Workshop;

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    /// Plan of random_id resources in state: time, disk, own CPU and memory
    PlanRandom,
    /// Plan of new AWS resources
    PlanAws,
    /// Apply of new random_id resources
    ApplyRandom,
    /// Apply of new AWS resources, against a fake on loopback
    ApplyAws,
    /// `terraform version`, with the prefix and through the alias
    Version,
    /// A hang with many waiting vertices: CPU, and how late the interrupt is
    Hang,
    /// Bulk output through a pipe
    Pipe,
    /// Bulk output through a terminal
    Terminal,
    /// `explain` beside a search with rg: time and memory
    Explain,
    /// `status` and `history` with many records
    Status,
    /// The HTML report of a large run
    Html,
    /// Disk and memory while a live trace keeps growing
    Endless,
    /// Apply of one large object with the Google and AWS providers: time, and the provider's memory
    Upload,
    /// Apply of large Kubernetes manifests
    Manifests,
    /// Plan with a large state
    LargeState,
    /// Idle CPU after a script has run Terraform many times
    Idle,
    /// Idle CPU on a machine with many processes and connections
    Crowd,
    /// Plan of many Terragrunt units
    Units,
}

#[derive(Parser)]
#[command(bin_name = "scripts/bench", about = "Prints medians, with the least and the most in brackets")]
struct Options {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// Turns for each command; those that take milliseconds get ten times as many
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// Resources in the plans and applies, such as 1000,10000
    #[arg(long, value_delimiter = ',', default_value = "1000")]
    resources: Vec<usize>,
    /// Megabytes of trace, such as 60,600,6000
    #[arg(long, value_delimiter = ',', default_value = "600")]
    trace_mb: Vec<u64>,
    /// Megabytes of output
    #[arg(long, default_value_t = 200)]
    output_mb: u64,
    /// Vertices that wait on the hang
    #[arg(long, default_value_t = 5000)]
    waiting: usize,
    /// Seconds for which the hang lasts
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u64).range(5..))]
    hang_seconds: u64,
    /// Records for `status`
    #[arg(long, default_value_t = 1000)]
    records: usize,
    /// Resources in the HTML report, and in one of every fifty records
    #[arg(long, value_delimiter = ',', default_value = "10000")]
    report_resources: Vec<usize>,
    /// Megabytes to upload
    #[arg(long, default_value_t = 50)]
    upload_mb: u64,
    /// Manifests of a megabyte each
    #[arg(long, default_value_t = 10)]
    manifests: u64,
    /// Megabytes of state
    #[arg(long, default_value_t = 100)]
    state_mb: u64,
    /// Terraforms that the script runs before it idles
    #[arg(long, default_value_t = 600)]
    terraforms: usize,
    /// Other processes, and connections, on the machine
    #[arg(long, default_value_t = 3000)]
    crowd: usize,
    /// Terragrunt units
    #[arg(long, default_value_t = 100)]
    units: usize,
    /// Resources in each of them
    #[arg(long, default_value_t = 20)]
    unit_resources: usize,
    #[arg(long, hide = true)]
    tfwatch: PathBuf,
    #[arg(long, hide = true)]
    tools: PathBuf,
    #[arg(long, hide = true)]
    scratch: PathBuf,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    if !std::env::args().any(|word| word == "--tfwatch") {
        return eprintln!("Run scripts/bench, which installs what this measures.");
    }
    let options = Options::parse();
    // tfwatch's keeper and supervisor leave their parent, and so become this process's children.
    nix::sys::prctl::set_child_subreaper(true).unwrap();
    let shop = Workshop::new(&options);
    let chosen = if options.rows.is_empty() { Row::value_variants() } else { &options.rows };
    for row in chosen {
        let (resources, traces) = (options.resources.iter(), options.trace_mb.iter());
        match row {
            Row::PlanRandom => resources.for_each(|count| rows::plan_random(&shop, *count)),
            Row::PlanAws => resources.for_each(|count| rows::plan_aws(&shop, *count)),
            Row::ApplyRandom => resources.for_each(|count| rows::apply_random(&shop, *count)),
            Row::ApplyAws => resources.for_each(|count| rows::apply_aws(&shop, *count)),
            Row::Upload => bodies::upload(&shop, options.upload_mb),
            Row::Manifests => bodies::manifests(&shop, options.manifests),
            Row::LargeState => bodies::large_state(&shop, options.state_mb),
            Row::Idle => crowds::idle_after(&shop, options.terraforms),
            Row::Crowd => crowds::crowd(&shop, options.crowd),
            Row::Units => crowds::units(&shop, options.units, options.unit_resources),
            Row::Version => rows::version(&shop),
            Row::Hang => rows::hang(&shop, options.waiting, options.hang_seconds),
            Row::Pipe => rows::pipe(&shop, options.output_mb),
            Row::Terminal => rows::terminal(&shop, options.output_mb),
            Row::Explain => traces.for_each(|size| rows::explain(&shop, *size)),
            Row::Status => rows::status(&shop, options.records, options.report_resources[0]),
            Row::Html => options.report_resources.iter().for_each(|count| rows::html(&shop, *count)),
            Row::Endless => traces.for_each(|size| rows::endless(&shop, *size)),
        }
    }
}
