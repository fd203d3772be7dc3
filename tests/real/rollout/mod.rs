//! Releases, the Action, the alias, shared settings and alerts.
