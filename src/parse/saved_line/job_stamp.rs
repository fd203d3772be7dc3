//! The time that a CI system puts before each line of a job's log.

use crate::parse::log_line::{TO_SECONDS, TimeForm, time_form};

/// Takes off the time: `TIME ` in GitHub Actions and Azure DevOps, `TIME 01O ` in GitLab, `[TIME] ` in
/// Jenkins, and `JOB<tab>STEP<tab>TIME ` from `gh run view`, which is looked for only if `may_have_tabs`.
/// The time is empty if the line has none.
#[inline(always)]
pub fn split(line: &[u8], may_have_tabs: bool) -> (&[u8], &[u8]) {
    split_if_dated(line, may_have_tabs).unwrap_or((&[], line))
}

#[inline(always)]
fn split_if_dated(line: &[u8], may_have_tabs: bool) -> Option<(&[u8], &[u8])> {
    if let Some(rest) = line.strip_prefix(b"[")
        && let Some((stamp, rest)) = split_time(rest)
    {
        let rest = rest.strip_prefix(b"]")?;
        return Some((stamp, rest.strip_prefix(b" ").unwrap_or(rest)));
    }
    let (stamp, rest) = match split_time(line) {
        Some(parts) => parts,
        None if may_have_tabs => split_time(after_job_and_step(line)?)?,
        None => return None,
    };
    Some(match rest {
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E'] | [] => (stamp, &[]),
        [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E', b' ' | b'+', text @ ..] | [b' ', text @ ..] => {
            (stamp, text)
        }
        _ => return None,
    })
}

fn after_job_and_step(line: &[u8]) -> Option<&[u8]> {
    let rest = &line[memchr::memchr_iter(b'\t', line).nth(1)? + 1..];
    Some(rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest))
}

/// Splits after a time such as `2025-03-01T10:58:40.1000000Z`.
#[inline(always)]
fn split_time(text: &[u8]) -> Option<(&[u8], &[u8])> {
    if time_form(text)? != TimeForm::Iso || text.len() == TO_SECONDS {
        return None;
    }
    // GitHub and Azure DevOps write seven decimals, GitLab six and Jenkins three.
    match text.get(22..) {
        Some([_, b'0'..=b'9', _, _, b'0'..=b'9', b'Z', ..]) => return Some(text.split_at(28)),
        Some([_, b'0'..=b'9', _, b'0'..=b'9', b'Z', ..]) => return Some(text.split_at(27)),
        Some([b'0'..=b'9', b'Z', ..]) => return Some(text.split_at(24)),
        _ => {}
    }
    let more = text[TO_SECONDS..].iter().take(17).take_while(|byte| !matches!(byte, b' ' | b']')).count();
    Some(text.split_at(TO_SECONDS + more))
}
