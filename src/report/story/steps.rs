//! Next steps as a report shows them: each sentence once, with all its commands below it.

use std::collections::{HashMap, HashSet};

use crate::record::Advice;
use crate::text::printable;

#[derive(Clone, Debug, PartialEq)]
pub struct NextStep {
    pub sentence: String,
    pub commands: Vec<String>,
}

impl NextStep {
    pub fn merged<'a>(advice: impl IntoIterator<Item = &'a Advice>) -> Vec<Self> {
        let mut steps: Vec<Self> = Vec::new();
        let (mut places, mut seen) = (HashMap::new(), HashSet::new());
        for Advice { sentence, command } in advice {
            let place = *places.entry(sentence).or_insert_with(|| {
                steps.push(Self { sentence: printable(sentence), commands: Vec::new() });
                steps.len() - 1
            });
            if seen.insert((place, command)) {
                steps[place].commands.extend(command.as_deref().map(printable));
            }
        }
        steps
    }
}
