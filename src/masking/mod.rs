//! Masks secrets in all free text that leaves a run: first the values that the run is known to have
//! been given, then whatever looks like a secret. Pick the function by the kind of text.
//!
//! The known values are one set for the whole process, which [`learn`] adds to. So pure code can
//! mask a line before it cuts it, and [`hide`] catches the values that were learnt later.

mod keys;
mod known_values;
mod patterns;
mod record;
mod shell;

use known_values::Secrecy;

pub use known_values::{Given, learn};
pub use patterns::MASK;
pub use record::hide;

const LINE_LENGTH: usize = 200;
/// How much of a line is looked at.
const LONGEST_LINE: usize = 4096;

/// One line that someone else wrote, such as output or an error's summary, cut to 200 characters.
/// It is empty for a CI runner's command.
pub fn line(text: &str) -> String {
    // A value may hold escape sequences, and so may the text in the middle of a value.
    let known = known_values::mask(&text[..text.floor_char_boundary(LONGEST_LINE)], Secrecy::Possible);
    let plain = known_values::mask(&anstream::adapter::strip_str(&known).to_string(), Secrecy::Possible);
    let plain = known_values::mask_cut_ends(plain.trim());
    if patterns::is_runner_command(&plain) {
        return String::new();
    }
    let labelled = patterns::labelled(shell::without_traced_arguments(&plain));
    let mut masked = patterns::tokens(&patterns::urls(&shell::script(&labelled, 0)));
    if let Some((end, _)) = masked.char_indices().nth(LINE_LENGTH) {
        masked.replace_range(end.., "...");
    }
    masked
}

/// A command line, with as many words as before. Masked are the values of `-var`, `-backend-config`
/// and their like, and the id given to `import`.
pub fn command(words: &[String]) -> Vec<String> {
    let mut command = shell::Words::default();
    words.iter().map(|word| command.mask(&known_values::mask(word, Secrecy::Certain), 0)).collect()
}

/// A URL without its user, password, query and fragment.
pub fn url(text: &str) -> String {
    patterns::bare_url(&known_values::mask(text, Secrecy::Likely))
}

/// Text that tfwatch wrote itself around names: an address, a notice, a piece of advice. Names and
/// paths stay usable; secrets in `for_each` keys and in URLs do not stay.
pub fn sentence(text: &str) -> String {
    advice(&known_values::mask(text, Secrecy::Certain))
}

/// What tfwatch has taken from a provider's log, such as a call or an error's code.
pub fn detail(text: &str) -> String {
    sentence(&known_values::mask(text, Secrecy::Likely))
}

/// Advice is built from masked arguments, and a mask in its workspace or directory would aim it at
/// the wrong state.
pub fn advice(text: &str) -> String {
    let masked = keys::mask(text);
    patterns::mask_ranges(&masked, patterns::url_passwords(&masked))
}

/// A remote object's id, unless it may be a secret.
pub fn id(text: &str) -> Option<String> {
    let is_secret = known_values::contains_exactly(text, Secrecy::Possible)
        || patterns::tokens(&keys::mask_key(&sentence(text))) != text;
    (!is_secret).then(|| text.to_owned())
}
