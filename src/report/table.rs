//! Plain-text tables, and the cells that those of `status` and `history` share.

use std::time::Duration;

use jiff::Timestamp;

use crate::text::{between, spoken, typed};

const COMMAND_LENGTH: usize = 36;

/// A line for the header and one for each row, with the cells in columns.
pub(super) fn aligned<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: Vec<_> =
        (0..N).filter_map(|column| rows.iter().map(|row| row[column].chars().count()).max()).collect();
    let line = |row: &[String; N]| {
        let padding = |cell: &str, width: usize| " ".repeat(width + 2 - cell.chars().count());
        let padded: String =
            row.iter().zip(&widths).map(|(cell, &width)| cell.clone() + &padding(cell, width)).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// `14m ago`
pub(super) fn ago(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or("-".into(), |then| format!("{} ago", spoken(age(then, now))))
}

pub(super) fn age(since: Timestamp, now: Timestamp) -> Duration {
    between(since, now).max(Duration::from_secs(1))
}

/// The start of a command line.
pub(super) fn command_cell(command: &[String]) -> String {
    let mut command = typed(command);
    if let Some((end, _)) = command.char_indices().nth(COMMAND_LENGTH) {
        command.replace_range(end.., "…");
    }
    command
}
