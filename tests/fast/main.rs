//! The tests that need no real tools.

mod cli;
mod corpus;
mod explain;
mod history;
mod layout;
mod live;
mod records;
mod reports;
mod sandbox;
mod settings;
