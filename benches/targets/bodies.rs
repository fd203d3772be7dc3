//! Rows in which much data passes through a provider or the state.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::figures::{beside, disk, figure, time};
use crate::workshop::{APPLY, Workshop, aws_provider, serve};

/// The floor: Terraform logs what tfwatch needs, and nothing stores or reads that.
const LOGGED: &str = "env TF_LOG_CORE=TRACE TF_LOG_PROVIDER=DEBUG TF_LOG_SDK=WARN TF_LOG_PATH=/dev/null";

/// Lambda takes no larger archive in a request.
const LARGEST_ARCHIVE_MB: u64 = 50;

pub fn upload(shop: &Workshop, megabytes: u64) {
    let endpoint = serve(|request| {
        let mut body = Vec::new();
        request.as_reader().read_to_end(&mut body).unwrap();
        // One answer holds what each of the three APIs is asked for.
        let function = json!({"FunctionName": "f", "FunctionArn": "arn:aws:lambda:eu-west-1:123456789012:function:f",
            "State": "Active", "LastUpdateStatus": "Successful", "Version": "$LATEST", "PackageType": "Zip"});
        let answer = json!({"name": "o", "bucket": "b", "Configuration": function, "Code": {}, "Versions": [function]});
        let is_s3 = request.url().starts_with("/b/");
        let text = if is_s3 { "<Result><UploadId>1</UploadId></Result>".into() } else { answer.to_string() };
        // Google's uploads go in pieces, and all but the last have no total yet.
        let status = if header(request, "Content-Range").ends_with("/*") { 308 } else { 200 };
        let headers = [
            format!("Location: http://{}/upload/session", header(request, "Host")),
            format!("X-Http-Status-Code-Override: {status}"),
            "ETag: e".into(),
        ];
        let headers = headers.into_iter().map(|line| line.parse::<tiny_http::Header>().unwrap());
        headers.fold(tiny_http::Response::from_string(text), tiny_http::Response::with_header)
    });
    let google = format!(
        "provider \"google\" {{\nproject = \"p\"\naccess_token = \"t\"\nstorage_custom_endpoint = \"{endpoint}/storage/v1/\"\n}}\n\
         resource \"google_storage_bucket_object\" \"o\" {{\nname = \"o\"\nbucket = \"b\"\nsource = \"object\"\n}}\n"
    );
    let s3 = "resource \"aws_s3_object\" \"o\" {\nbucket = \"b\"\nkey = \"o\"\nsource = \"object\"\n}\n";
    let lambda = "resource \"aws_lambda_function\" \"f\" {\nfunction_name = \"f\"\nfilename = \"object\"\nhandler = \"h\"\n\
        runtime = \"python3.12\"\nrole = \"arn:aws:iam::123456789012:role/r\"\n}\n";
    let aws = |resource| aws_provider(&endpoint) + resource;
    let noise: Vec<u8> =
        (0..1_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for (kind, config) in
        [("a Google object", google), ("an S3 object", aws(s3)), ("a Lambda archive", aws(lambda))]
    {
        if kind.contains("Lambda") && megabytes > LARGEST_ARCHIVE_MB {
            continue;
        }
        println!("upload: {megabytes} MB as {kind}");
        shop.project(&config);
        shop.repeat("object", &noise, megabytes);
        shop.run("terraform validate", 0);
        // The Google provider asks Google who it is. The proxy keeps that on this machine.
        let lines =
            ["tfwatch --", "", LOGGED].map(|prefix| format!("env HTTPS_PROXY={endpoint} {prefix} {APPLY}"));
        let [watched, bare, logged] =
            shop.turns(shop.pairs, lines.each_ref().map(String::as_str), || shop.forget_state());
        time("tfwatch", &watched, "");
        beside("bare", &watched, &bare, "at most 1.1");
        beside("its logs alone", &watched, &logged, "");
        let shares =
            watched.iter().zip(&bare).map(|(a, b)| a.provider_memory as f64 / b.provider_memory as f64);
        figure("provider's memory / bare", "x", shares, "at most 1.1");
        disk("tfwatch's peak disk", &watched, "20");
    }
}

fn header(request: &tiny_http::Request, name: &'static str) -> String {
    request
        .headers()
        .iter()
        .find(|header| header.field.equiv(name))
        .map(|it| it.value.to_string())
        .unwrap_or_default()
}

pub fn large_state(shop: &Workshop, megabytes: u64) {
    println!("large-state: a plan with {megabytes} MB of state");
    let config = |count| {
        format!("resource \"terraform_data\" \"r\" {{\ncount = {count}\ninput = file(\"text\")\n}}\n")
    };
    shop.project(&config(1));
    // An instance holds its text twice, as input and as output.
    fs::write(shop.path("text"), "0123456789".repeat(50_000)).unwrap();
    shop.run(APPLY, 0);
    copy_instance(shop, megabytes as usize);
    fs::write(shop.path("main.tf"), config(megabytes)).unwrap();
    let lines = ["tfwatch --", "", LOGGED].map(|prefix| format!("{prefix} terraform plan"));
    let [watched, bare, logged] = shop.turns(shop.pairs, lines.each_ref().map(String::as_str), || ());
    time("tfwatch", &watched, "");
    beside("bare", &watched, &bare, "at most 1");
    beside("its logs alone", &watched, &logged, "");
}

pub fn manifests(shop: &Workshop, megabytes: u64) {
    println!("manifests: {megabytes} Kubernetes config maps of 1 MB");
    static STORED: Mutex<BTreeMap<Vec<u8>, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let endpoint = serve(|request| {
        let name_in = |text: &[u8]| text[memchr::memmem::find(text, b"map-").unwrap()..][..9].to_vec();
        let (mut body, mut stored) = (Vec::new(), STORED.lock().unwrap());
        request.as_reader().read_to_end(&mut body).unwrap();
        let name = name_in(if body.is_empty() { request.url().as_bytes() } else { &body });
        let encoding: tiny_http::Header =
            "Content-Type: application/vnd.kubernetes.protobuf".parse().unwrap();
        tiny_http::Response::from_data(stored.entry(name).or_insert(body).clone()).with_header(encoding)
    });
    shop.project(&format!(
        "provider \"kubernetes\" {{ host = \"{endpoint}\" }}\nresource \"kubernetes_config_map_v1\" \"r\" {{\n\
         count = {megabytes}\nmetadata {{ name = format(\"map-%05d\", count.index) }}\ndata = {{ text = file(\"text\") }}\n}}\n"
    ));
    fs::write(shop.path("text"), "0123456789".repeat(100_000)).unwrap();
    let [watched, bare] =
        shop.turns(shop.pairs, [&format!("tfwatch -- {APPLY}"), APPLY], || shop.forget_state());
    time("tfwatch", &watched, "");
    beside("bare", &watched, &bare, "at most 1.1");
}

/// Makes `count` instances of the one in state, since an apply's time grows with the square of its size.
pub fn copy_instance(shop: &Workshop, count: usize) {
    let path = shop.path("terraform.tfstate");
    let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let instances = &mut state["resources"][0]["instances"];
    let copy = |index: usize| {
        let mut instance = instances[0].clone();
        instance["index_key"] = index.into();
        instance
    };
    *instances = (0..count).map(copy).collect();
    fs::write(path, state.to_string()).unwrap();
}
