//! A command for a person to paste, and what they must know before they do.

use crate::masking;
use crate::record::Advice;
use crate::text::{printable, typed};

#[derive(Clone, Debug, Default)]
pub struct ShellCommand {
    /// Where a subshell goes first.
    pub directory: Option<String>,
    pub variables: Vec<(String, String)>,
    pub words: Vec<ShellWord>,
    /// Whole sentences: what is masked or unknown, and what else the command would touch.
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum ShellWord {
    Text(String),
    /// Text that ends in a value which is not shown. The shell takes it from a variable, and refuses
    /// the command while that is unset, so a mask is never applied as if it were the value.
    Withheld {
        prefix: String,
        variable: String,
    },
}

impl ShellCommand {
    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut command = Self::default();
        command.extend(words);
        command
    }

    /// A word with a secret in an address's key or in a URL is withheld. With a mask in its place the
    /// command would still run, and `-exclude` would then spare nothing.
    pub fn extend(&mut self, words: impl IntoIterator<Item = impl Into<String>>) {
        for word in words.into_iter().map(Into::into) {
            let masked = masking::advice(&word);
            if masked == word {
                self.words.push(ShellWord::Text(word));
                continue;
            }
            match masked.split_once('=').filter(|(flag, _)| flag.starts_with('-')) {
                Some((flag, value)) => {
                    self.withhold(&format!("{flag}="), flag, &format!("is masked ({value})"))
                }
                None => self.withhold("", "an argument", &format!("is masked ({masked})")),
            }
        }
    }

    /// Adds words that the user typed, without their secrets.
    pub fn extend_masked(&mut self, words: &[String]) {
        for (word, masked) in words.iter().zip(masking::command(words)) {
            if *word == masked {
                self.extend([word]);
                continue;
            }
            let prefix = masked.strip_suffix(masking::MASK).filter(|prefix| word.starts_with(prefix));
            let prefix = prefix.unwrap_or_default();
            let name = prefix.trim_end_matches('=').rsplit('=').next().unwrap_or_default();
            let name = if name.is_empty() { "an argument" } else { name };
            self.withhold(prefix, name, "is masked");
        }
    }

    /// Adds a word that ends in the value of `name`, which cannot be shown for this `reason`.
    pub fn withhold(&mut self, prefix: &str, name: &str, reason: &str) {
        let bare = name.trim_start_matches('-').replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let mut variable = format!("VAR_{bare}");
        while self.withheld().any(|taken| taken == variable) {
            variable.push('_');
        }
        self.caveats.push(format!("The value of {name} {reason}: set {variable} to it first."));
        self.words.push(ShellWord::Withheld { prefix: prefix.to_owned(), variable });
    }

    fn withheld(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(|word| match word {
            ShellWord::Text(_) => None,
            ShellWord::Withheld { variable, .. } => Some(variable.as_str()),
        })
    }

    pub fn with_caveat(mut self, sentence: impl Into<String>) -> Self {
        self.caveats.push(sentence.into());
        self
    }

    /// The same command, run by another program.
    pub fn below(mut self, program: &[&str]) -> Self {
        self.words.splice(..0, Self::of(program.iter().copied()).words);
        self
    }

    /// The command as a POSIX shell reads it.
    pub fn line(&self) -> String {
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={}", typed([value])));
        // Text is quoted a stretch at a time: `typed` guards the start of a line, and `::1` is none.
        let is_text = |word: &ShellWord| matches!(word, ShellWord::Text(_));
        let words = self.words.chunk_by(|a, b| is_text(a) && is_text(b)).map(|stretch| match stretch {
            [ShellWord::Withheld { prefix, variable }] => {
                let prefix = if prefix.is_empty() { String::new() } else { typed([prefix]) };
                format!("{prefix}\"${{{variable}:?}}\"")
            }
            _ => typed(
                stretch.iter().map(|(ShellWord::Text(text) | ShellWord::Withheld { prefix: text, .. })| text),
            ),
        });
        let line = variables.chain(words).collect::<Vec<_>>().join(" ");
        match &self.directory {
            Some(directory) if directory.starts_with('-') => {
                format!("(cd -- {} && {line})", typed([directory]))
            }
            Some(directory) => format!("(cd {} && {line})", typed([directory])),
            None => line,
        }
    }

    /// The command under a sentence that says what it is for. `purpose` has no final punctuation.
    pub fn advice(&self, purpose: &str) -> Advice {
        let sentence = match self.caveats.as_slice() {
            [] => format!("{purpose}:"),
            caveats if purpose.rsplit(". ").next().is_some_and(|last| last.starts_with("To ")) => {
                format!("{purpose}, run this. {}", caveats.join(" "))
            }
            caveats => format!("{purpose}. {}", caveats.join(" ")),
        };
        Advice { sentence: printable(&sentence), command: Some(self.line()) }
    }
}
