//! Sends news of a run to a webhook and an OpenTelemetry collector, each from a thread of its own.
//! With neither set, nothing here starts a thread or opens a connection.

mod http;
mod otlp;
mod spans;
mod webhook;

use std::thread::{self, JoinHandle};

use crate::failure::OrLog;
use crate::record::Record;
use crate::settings::AlertSettings;
use crate::text::printable;
use webhook::WebhookEvent;

/// A send that is under way. Its error is a line for the user.
type Sending = JoinHandle<Result<(), String>>;

pub struct Alerts {
    settings: AlertSettings,
    has_posted: bool,
    has_told_of_webhook: bool,
    webhook: Option<Sending>,
    spans: Option<Sending>,
}

impl Alerts {
    pub fn new(settings: AlertSettings) -> Self {
        Self { settings, has_posted: false, has_told_of_webhook: false, webhook: None, spans: None }
    }

    /// Whether `stuck` would send anything, and so needs an up-to-date record.
    pub fn wants_stuck(&self) -> bool {
        self.settings.webhook.is_some() && !self.has_posted
    }

    /// Some work has had a notice that it is stuck. Only the first call posts.
    pub fn stuck(&mut self, record: &Record) {
        if self.wants_stuck() {
            self.post(WebhookEvent::Stuck, record);
        }
    }

    /// The run has ended, and this is its final record.
    pub fn ended(&mut self, record: &Record) {
        if self.has_posted || !record.stalls.is_empty() {
            self.post(WebhookEvent::Ended, record);
        }
        if self.settings.otlp {
            let record = record.clone();
            self.spans =
                start(move || otlp::send(&record).map_err(|why| format!("cannot send spans: {why}")));
        }
    }

    /// Adds a line to `failures` for each receiver that has failed, once a run. Returns whether
    /// nothing is still being sent.
    pub fn reap(&mut self, failures: &mut Vec<String>) -> bool {
        failures.extend(failure(&mut self.spans));
        if let Some(line) = failure(&mut self.webhook)
            && !self.has_told_of_webhook
        {
            self.has_told_of_webhook = true;
            failures.push(line);
        }
        self.webhook.is_none() && self.spans.is_none()
    }

    fn post(&mut self, event: WebhookEvent, record: &Record) {
        let Some(url) = self.settings.webhook.clone() else { return };
        tracing::debug!(?event, "posting to the webhook");
        let body = webhook::message(event, record);
        let earlier = self.webhook.take();
        self.has_posted = true;
        self.webhook = start(move || {
            // The news of the end must not overtake the first post.
            let earlier = earlier.and_then(|sending| sending.join().ok()).unwrap_or(Ok(()));
            let posted =
                webhook::post(&url, body).map_err(|why| format!("cannot post to the webhook: {why}"));
            posted.and(earlier)
        });
    }
}

fn start(send: impl FnOnce() -> Result<(), String> + Send + 'static) -> Option<Sending> {
    thread::Builder::new().spawn(send).or_log("start a thread for an alert")
}

fn failure(sending: &mut Option<Sending>) -> Option<String> {
    let result = sending.take_if(|thread| thread.is_finished())?.join().ok()?;
    result.err().map(|line| printable(&line))
}
