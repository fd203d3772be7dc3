//! `[alerts]`: where news of a run is sent.

use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct AlertSettings {
    pub webhook: Option<WebhookUrl>,
    pub otlp: bool,
}

/// Whoever knows a webhook's URL can post to it, so this type never prints its content.
#[derive(Clone)]
pub struct WebhookUrl(String);

impl WebhookUrl {
    /// Empty text means no webhook, which lets one layer switch off a lower layer's.
    pub fn new(text: &str) -> Option<Self> {
        match text.trim() {
            "" => None,
            url => Some(Self(url.to_owned())),
        }
    }

    pub fn is_http(&self) -> bool {
        self.0.starts_with("https://") || self.0.starts_with("http://")
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for WebhookUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("WebhookUrl(***)")
    }
}
