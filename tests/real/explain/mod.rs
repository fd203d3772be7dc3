//! Explaining what the real tools print and log.
