//! Keeps a panic's message and place. The supervisor's stderr is closed, so they would be lost.

use std::sync::{Mutex, PoisonError};

static LATEST: Mutex<Option<String>> = Mutex::new(None);

pub fn keep_messages() {
    std::panic::set_hook(Box::new(|panic| {
        // Rust quotes the data at fault between backticks or quotes, and that may be part of a trace.
        let message = panic.payload_as_str().and_then(|text| text.split(['`', '"', '\n']).next());
        let place = panic.location().map(|at| format!(", at {}:{}", at.file(), at.line()));
        let text = format!("{}{}", message.unwrap_or("a panic").trim_end(), place.unwrap_or_default());
        tracing::error!("{text}");
        *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
    }));
}

/// The latest panic since the last call, in any thread.
pub fn take() -> Option<String> {
    LATEST.lock().unwrap_or_else(PoisonError::into_inner).take()
}
