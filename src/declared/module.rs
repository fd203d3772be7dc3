//! The blocks of one module, gathered from its files as Terraform gathers them.

use std::collections::BTreeMap;
use std::path::Path;

use hcl::expr::{Expression, TemplateExpr};
use hcl::{Attribute, Block, Body, Identifier, Structure};
use serde_json::Value as Json;

use super::configuration::ProjectFiles;
use super::expression;
use crate::failure::OrLog;

/// The blocks that bear on limits, and how many labels each has.
const BLOCKS: [(&str, usize); 7] = [
    ("resource", 2),
    ("data", 2),
    ("ephemeral", 2),
    ("action", 2),
    ("module", 1),
    ("variable", 1),
    ("locals", 0),
];

#[derive(Default)]
pub struct ModuleBlocks {
    /// By keyword and labels, joined with dots. All `locals` blocks are one.
    blocks: BTreeMap<String, Body>,
    /// A file that could not be read or parsed may declare a limit.
    pub has_gap: bool,
    /// Such a file may also change a limit that another declares.
    pub has_unread_override: bool,
}

impl ModuleBlocks {
    pub fn load(files: &dyn ProjectFiles, directory: &Path, is_tofu: bool) -> Self {
        let mut module = Self::default();
        let all = files.list(directory);
        let is_loaded = |name: &&String| match stem_and_language(name) {
            Some((_, "tofu")) => is_tofu,
            Some((stem, _)) => !is_tofu || !all.contains(&format!("{stem}.tofu{}", &name[stem.len() + 3..])),
            None => false,
        };
        let mut names: Vec<_> = all.iter().filter(is_loaded).collect();
        names.sort_by_key(|name| (is_override(name), *name));
        for name in names {
            let text = files.read(&directory.join(name));
            match text.as_deref().and_then(|text| parse(text, name.ends_with(".json"))) {
                Some(body) => body.into_blocks().for_each(|block| module.add(block)),
                None if is_override(name) => module.has_unread_override = true,
                None => module.has_gap |= text.is_none_or(|text| text.contains("timeout")),
            }
        }
        module
    }

    pub fn block(&self, keyword_and_labels: &[&str]) -> Option<&Body> {
        self.blocks.get(&keyword_and_labels.join("."))
    }

    /// What a later block sets replaces what an earlier one of the same name did.
    fn add(&mut self, block: Block) {
        let labels = block.labels.iter().map(|label| label.as_str());
        let name = [block.identifier()].into_iter().chain(labels).collect::<Vec<_>>().join(".");
        let body = &mut self.blocks.entry(name).or_default().0;
        body.retain(|earlier| block.body.iter().all(|later| name_of(later) != name_of(earlier)));
        body.extend(block.body);
    }
}

/// Of a configuration file's name: `main` and `tf` for `main.tf.json`. `None` for any other file.
pub fn stem_and_language(file: &str) -> Option<(&str, &str)> {
    let parts = file.strip_suffix(".json").unwrap_or(file).rsplit_once('.');
    parts.filter(|(_, language)| ["tf", "tofu"].contains(language) && !file.starts_with('.'))
}

fn is_override(file: &str) -> bool {
    stem_and_language(file).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}

/// The attribute that it sets. A dynamic block is named by its label.
pub fn name_of(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key(),
        Structure::Block(block) => match (block.identifier(), block.labels()) {
            ("dynamic", [label]) => label.as_str(),
            (name, _) => name,
        },
    }
}

pub fn attribute<'a>(body: &'a Body, name: &str) -> Option<&'a Expression> {
    body.attributes().find(|attribute| attribute.key() == name).map(Attribute::expr)
}

fn parse(text: &str, is_json: bool) -> Option<Body> {
    // Errors quote the file, which may hold secrets.
    if !is_json {
        return hcl::parse(text).map_err(|_| "it is not understood").or_log("parse a configuration file");
    }
    let json: Json = serde_json::from_str(text).or_log("parse a configuration file")?;
    let mut blocks = Vec::new();
    for (keyword, labels) in BLOCKS {
        json_blocks(&json[keyword], labels, Block::new(Identifier::unchecked(keyword)), &mut blocks);
    }
    Some(blocks.into_iter().collect())
}

/// In JSON each label is one more level of objects, and any level may be a list.
fn json_blocks(json: &Json, labels_left: usize, mut block: Block, found: &mut Vec<Block>) {
    match json {
        Json::Array(items) => {
            items.iter().for_each(|item| json_blocks(item, labels_left, block.clone(), found))
        }
        Json::Object(members) if labels_left > 0 => {
            for (label, inner) in members {
                let mut labelled = block.clone();
                labelled.labels.push(label.as_str().into());
                json_blocks(inner, labels_left - 1, labelled, found);
            }
        }
        Json::Object(members) => {
            for (name, value) in members {
                match (block.identifier(), name.as_str(), value) {
                    ("variable", "type", Json::String(written)) => {
                        block
                            .body
                            .0
                            .extend(expression::parse(written).map(|it| Attribute::new("type", it).into()));
                    }
                    (_, "dynamic", _) => {
                        let mut dynamic = Vec::new();
                        json_blocks(value, 1, Block::new("dynamic"), &mut dynamic);
                        block.body.0.extend(dynamic.into_iter().map(Structure::Block));
                    }
                    _ => block
                        .body
                        .0
                        .push(Attribute::new(Identifier::unchecked(name), json_expression(value)).into()),
                }
            }
            found.push(block);
        }
        _ => {}
    }
}

fn json_expression(json: &Json) -> Expression {
    match json {
        Json::Null => Expression::Null,
        Json::Bool(truth) => Expression::Bool(*truth),
        Json::Number(number) => number.as_f64().map_or(Expression::Null, Expression::from),
        Json::String(text) => TemplateExpr::QuotedString(text.clone()).into(),
        Json::Array(items) => items.iter().map(json_expression).collect(),
        Json::Object(members) => members
            .iter()
            .map(|(key, value)| (Expression::String(key.clone()), json_expression(value)))
            .collect(),
    }
}
