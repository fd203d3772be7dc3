//! One function for each row: it sets up the work, runs it and prints its figures.

use std::fs;

use jiff::ToSpan;
use tfwatch::record::Record;
use tfwatch::store::Store;
use tfwatch::store::files::write_to;

use crate::bodies::copy_instance;
use crate::figures::{beside, cpu_share, disk, figure, memory, time};
use crate::workshop::{APPLY, INGRESS_RULE, LOG_STREAM, TRACED, Workshop, aws, provisioned, random_ids};

/// The floor: neither Terraform nor a provider's SDK logs anything.
const SILENCED: &str = "env TF_LOG_SDK=off TF_LOG_SDK_FRAMEWORK=off TF_LOG_SDK_HELPER_SCHEMA=off \
    TF_LOG_SDK_MUX=off TF_LOG_SDK_PROTO=off";

/// What people search a trace for when a run hangs.
const SIGNS: &str = "RequestLimitExceeded|Throttl|RequestTimeout|retrying request|http.status_code=5|\
    Waiting for state lock|Acquiring state lock|local-exec|Still reading|Still creating|Still modifying";

pub fn plan_random(shop: &Workshop, count: usize) {
    println!("plan-random: {count} random_id resources in state");

    shop.project(&random_ids(1));
    shop.run(APPLY, 0);
    copy_instance(shop, count);
    fs::write(shop.path("main.tf"), random_ids(count)).unwrap();
    terraform(shop, "terraform plan", "at most 0.7, aim 0.5", || ());
}

pub fn plan_aws(shop: &Workshop, count: usize) {
    for (kind, resources) in
        [("log streams (SDK v2)", LOG_STREAM), ("ingress rules (plugin framework)", INGRESS_RULE)]
    {
        println!("plan-aws: {count} new {kind}");
        shop.project(&aws(resources, count));
        // The first start reads the provider from disk.
        shop.run("terraform validate", 0);
        terraform(shop, "terraform plan", "at most 0.95, aim 0.8", || ());
    }
}

pub fn apply_random(shop: &Workshop, count: usize) {
    println!("apply-random: {count} new random_id resources");
    apply(shop, &random_ids(count));
}

pub fn apply_aws(shop: &Workshop, count: usize) {
    println!("apply-aws: {count} new log streams");
    apply(shop, &aws(LOG_STREAM, count));
}

fn apply(shop: &Workshop, config: &str) {
    shop.project(config);
    shop.run("terraform validate", 0);
    terraform(shop, APPLY, "", || shop.forget_state());
}

fn terraform(shop: &Workshop, command: &str, target: &str, reset: impl Fn()) {
    let lines = ["", "tfwatch --", TRACED, SILENCED].map(|prefix| format!("{prefix} {command}"));
    let [bare, watched, traced, silenced] =
        shop.turns(shop.pairs, lines.each_ref().map(String::as_str), reset);
    time("tfwatch", &watched, "");
    beside("bare", &watched, &bare, target);
    beside("TF_LOG=TRACE", &watched, &traced, "aim 0.5");
    beside("no logs at all", &watched, &silenced, "");
    disk("tfwatch's disk", &watched, "20");
    let shares =
        watched.iter().zip(&traced).map(|(watched, traced)| watched.disk as f64 / traced.disk as f64);
    figure("its disk / TF_LOG=TRACE's", "x", shares, "aim 0.25");
    cpu_share(&watched);
    memory(&watched, "32");
}

pub fn version(shop: &Workshop) {
    println!("version: terraform version");
    shop.clear();
    let [watched, bare] =
        shop.turns(shop.pairs * 10, ["tfwatch -- terraform version", "terraform version"], || ());
    time("tfwatch", &watched, "");
    beside("bare", &watched, &bare, "at most 1.2");
    std::os::unix::fs::symlink(shop.path("../bin/tfwatch"), shop.path("terraform")).unwrap();
    let path = format!("env PATH={}:{}", shop.path("").display(), shop.path("../bin").display());
    let lines = [format!("{path} terraform version"), "env terraform version".to_owned()];
    let [aliased, bare] = shop.turns(shop.pairs * 10, lines.each_ref().map(String::as_str), || ());
    beside("bare, through the alias", &aliased, &bare, "at most 1.2");
}

pub fn hang(shop: &Workshop, waiting: usize, seconds: u64) {
    println!("hang: {waiting} waiting vertices, for {seconds}s");
    let waiters = format!("count = {waiting}\ndepends_on = [terraform_data.first]");
    shop.project(&format!(
        "{}resource \"terraform_data\" \"next\" {{\n{waiters}\n}}\n",
        provisioned("sleep 86400")
    ));
    let (mut costs, mut loads, mut delays) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..shop.pairs {
        shop.forget_state();
        let cost = shop.run(&format!("tfwatch --stall {seconds}s --report run.json -- {APPLY}"), 124);
        let record = shop.read_record("run.json");
        assert_eq!(record.blockers[0].vertex.as_deref(), Some("terraform_data.first"));
        let (since, interrupt) = (record.blockers[0].since.unwrap(), record.interrupts[0].at);
        delays.push((interrupt.duration_since(since).as_secs_f64() - seconds as f64) * 1000.0);
        loads.push(cost.load_in(since + 1.seconds()..interrupt - 1.seconds()));
        costs.push(cost);
    }
    figure("tfwatch's CPU, of one core", "%", loads, "under 0.5");
    figure("interrupt after its deadline", "ms", delays, "within 250");
    memory(&costs, "32");
}

fn write_output(shop: &Workshop, megabytes: u64) {
    shop.clear();
    let line =
        "      \x1b[32m+\x1b[0m\x1b[0m description = \"a line of a long plan\" -> (known after apply)\n";
    shop.repeat("output", line.repeat(1000).as_bytes(), megabytes);
}

pub fn pipe(shop: &Workshop, megabytes: u64) {
    println!("pipe: {megabytes} MB of output");
    write_output(shop, megabytes);
    let lines = ["cat output", "tfwatch -- cat output", "cat output | cat"]
        .map(|line| format!("sh -c '{line} | cat'"));
    let [direct, watched, relayed] = shop.turns(shop.pairs, lines.each_ref().map(String::as_str), || ());
    time("tfwatch", &watched, "");
    beside("cat in its place", &watched, &relayed, "at most 1.5");
    beside("nothing between", &watched, &direct, "");
}

pub fn terminal(shop: &Workshop, megabytes: u64) {
    println!("terminal: {megabytes} MB of output");
    write_output(shop, megabytes);
    // The outer script is the terminal.
    let lines = ["tfwatch -- cat output", r#"script -qec "cat output" /dev/null"#, "cat output"];
    let lines = lines.map(|line| format!("script -qec '{line}' /dev/null"));
    let [watched, script, direct] = shop.turns(shop.pairs, lines.each_ref().map(String::as_str), || ());
    time("tfwatch", &watched, "");
    beside("script", &watched, &script, "at most 1");
    beside("nothing between", &watched, &direct, "");
}

pub fn explain(shop: &Workshop, megabytes: u64) {
    let heartbeat = |index| {
        let wait = format!("vertex \"random_id.r[{index}]\" is waiting for \"random_id.r (expand)\"");
        format!("2027-01-02T00:00:00.000Z [TRACE] dag/walk: {wait}\n")
    };
    let heartbeats: String = (0..5000).map(heartbeat).collect();
    let in_job = |line: &[u8]| [b"2027-01-02T00:00:00.0000000Z ", line].concat();
    let job: Vec<u8> =
        shop.recorded().console.split_inclusive(|byte| *byte == b'\n').flat_map(in_job).collect();
    let still = |line: usize| {
        let (index, minutes) = (line % 10, line / 10);
        format!(
            "\x1b[0m\x1b[1mrandom_id.r[{index}]: Still creating... [{minutes:02}m00s elapsed]\x1b[0m\x1b[0m\n"
        )
    };
    let hang: String = (0..600).map(still).collect();
    let recorded = shop.recorded();
    for (shape, trace, target) in [
        ("plans", &recorded.trace[..], "aim 1"),
        ("heartbeats", heartbeats.as_bytes(), "at most 3, aim 1"),
        ("plans as JSON", &recorded.json_trace, "at most 4"),
        ("console output", &recorded.console, "at most 3"),
        ("a hang's console output", hang.as_bytes(), "at most 3"),
        ("a CI job's log", &job, "at most 3"),
        ("Terragrunt's output", &recorded.terragrunt_console, "at most 3"),
        ("-json output", &recorded.json_console, "at most 4"),
    ] {
        println!("explain: {megabytes} MB of {shape}");
        shop.clear();
        shop.repeat("trace.log", trace, megabytes);
        explain_beside_search(shop, target);
    }
}

fn explain_beside_search(shop: &Workshop, target: &str) {
    // With its output discarded rg stops at the first match, and with no match it exits 1.
    let search = format!("sh -c 'rg -n \"{SIGNS}\" trace.log >found; test $? -le 1'");
    // The floor for output: finding the lines about resources, which `explain` has to take apart.
    let count = "sh -c 'rg -c \": (Creat|Still )\" trace.log >found; test $? -le 1'";
    let lines = ["tfwatch explain trace.log", &search, count, "dd if=trace.log of=/dev/null bs=512k"];
    let [explained, searched, counted, read] = shop.turns(shop.pairs, lines, || ());
    time("tfwatch", &explained, "");
    beside("rg", &explained, &searched, target);
    beside("rg -c of resources' lines", &explained, &counted, "");
    time("reading it with dd", &read, "");
    memory(&explained, "64");
}

pub fn status(shop: &Workshop, records: usize, large: usize) {
    println!("status: {records} records, one in fifty with {large} resources");
    let (small, large) = (shop.record(100), shop.record(large));
    shop.clear();
    let store = Store::at(shop.path("tfwatch"));
    for index in 0..records {
        let record = if index % 50 == 0 { &large } else { &small };
        store.save(&Record { id: format!("{index:08}"), ..record.clone() }).unwrap();
    }
    let prefix = format!("env XDG_STATE_HOME={:?} tfwatch", shop.path(""));
    let text = format!("{prefix} status");
    let [text, json] = shop.turns(shop.pairs * 10, [&text, &format!("{text} --json")], || ());
    time("status", &text, "50 ms");
    time("status --json", &json, "50 ms");
    let [history] = shop.turns(shop.pairs, [&format!("{prefix} history")], || ());
    time("history", &history, "200 ms");
}

pub fn html(shop: &Workshop, resources: usize) {
    println!("html: {resources} resources");
    write_to(&shop.path("run.json"), &shop.record(resources)).unwrap();
    let [costs] = shop.turns(shop.pairs, ["tfwatch report run.json --format html"], || ());
    time("tfwatch", &costs, "1 s");
}

pub fn endless(shop: &Workshop, megabytes: u64) {
    println!("endless: a live trace that grows by {megabytes} MB, at up to 50 MB a second");
    let is_providers = |line: &&[u8]| memchr::memmem::find(line, b"] provider.").is_some();
    let lines: Vec<_> = shop
        .recorded()
        .trace
        .split_inclusive(|byte| *byte == b'\n')
        .filter(is_providers)
        .take(1000)
        .collect();
    let rounds = megabytes.div_ceil(5);
    shop.project(&provisioned(&format!(
        "for _ in $(seq {rounds}); do cat more >>\"$TF_LOG_PATH\"; sleep 0.1; done"
    )));
    shop.repeat("more", &lines.concat(), 5);
    let reset = || shop.forget_state();
    let [costs] = shop.turns(shop.pairs, [&format!("tfwatch -- {APPLY}")], reset);
    disk("tfwatch's peak disk", &costs, "20");
    memory(&costs, "32");
}
