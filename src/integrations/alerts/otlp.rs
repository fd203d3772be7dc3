//! Exports a run's spans over OTLP/HTTP. OpenTelemetry's own SDK reads most `OTEL_*` variables.

use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fs};

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter, SpanProcessor};
use ureq::tls::{Certificate, PemItem, parse_pem};

use crate::failure::OrLog;
use crate::record::Record;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// The user waits for the export, so a longer `OTEL_EXPORTER_OTLP_TIMEOUT` is cut to this.
const LONGEST_TIME_LIMIT: Duration = Duration::from_secs(30);
/// Keeps a request well under the 4 MB that many collectors accept.
const SPANS_PER_REQUEST: usize = 2000;

pub fn send(record: &Record) -> Result<(), String> {
    let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(());
    }
    let protocol = match exporter_variable("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(_) => return Err("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json".into()),
    };
    let limit = exporter_variable("TIMEOUT").and_then(|text| text.parse().ok()).map(Duration::from_millis);
    let limit = limit.filter(|limit| !limit.is_zero()).unwrap_or(DEFAULT_TIME_LIMIT).min(LONGEST_TIME_LIMIT);
    let failure = Arc::new(OnceLock::new());
    let transport =
        OtlpTransport { deadline: Instant::now() + limit, roots: own_roots()?, failure: failure.clone() };
    let mut exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .with_http_client(transport)
        .with_retry_policy(RetryPolicy::disabled())
        .build()
        // The library's message would repeat the endpoint, which may hold a token.
        .map_err(|_| "the endpoint or the compression in OTEL_EXPORTER_OTLP_* is not valid")?;
    exporter.set_resource(&resource());
    for batch in spans(record).chunks(SPANS_PER_REQUEST) {
        let exported = futures_executor::block_on(exporter.export(batch.to_vec()));
        exported.map_err(|error| failure.get().cloned().unwrap_or_else(|| error.to_string()))?;
    }
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn exporter_variable(key: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{key}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{key}")))
}

fn own_roots() -> Result<Vec<Certificate<'static>>, String> {
    let Some(path) = exporter_variable("CERTIFICATE") else { return Ok(Vec::new()) };
    let pem = fs::read(&path).map_err(|error| format!("cannot read the certificate {path}: {error}"))?;
    let certificate =
        |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    Ok(parse_pem(&pem).filter_map(certificate).collect())
}

fn resource() -> Resource {
    let resource =
        Resource::builder().with_service_name("tfwatch").with_detector(Box::new(EnvResourceDetector::new()));
    match variable("OTEL_SERVICE_NAME") {
        Some(name) => resource.with_service_name(name).build(),
        None => resource.build(),
    }
}

/// The spans that the sampler keeps, below the span in `TRACEPARENT` if there is one.
fn spans(record: &Record) -> Vec<SpanData> {
    let carried = ["TRACEPARENT", "TRACESTATE"].map(|name| Some((name.to_lowercase(), variable(name)?)));
    let parent =
        TraceContextPropagator::new().extract(&carried.into_iter().flatten().collect::<HashMap<_, _>>());
    let (sender, ended) = channel();
    let provider = SdkTracerProvider::builder().with_span_processor(SpanCollector(sender)).build();
    super::spans::record_run(&provider.tracer("tfwatch"), &parent, record);
    ended.try_iter().collect()
}

/// Keeps every span. The SDK's batching drops spans when it is behind, and hides its errors.
#[derive(Debug)]
struct SpanCollector(Sender<SpanData>);

impl SpanProcessor for SpanCollector {
    fn on_start(&self, _: &mut opentelemetry_sdk::trace::Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            self.0.send(span).or_log("keep a span");
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

#[derive(Debug)]
struct OtlpTransport {
    /// For all the requests of a run together.
    deadline: Instant,
    roots: Vec<Certificate<'static>>,
    /// Why a request failed. The exporter itself only says "network error".
    failure: Arc<OnceLock<String>>,
}

#[async_trait::async_trait]
impl HttpClient for OtlpTransport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let limit = self.deadline.saturating_duration_since(Instant::now());
        match super::http::send(request.map(Vec::from), limit, &self.roots) {
            Ok(()) => Ok(Response::default()),
            Err(why) => Err(self.failure.get_or_init(|| why).as_str().into()),
        }
    }
}
