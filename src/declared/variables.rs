//! The values that a run gives to its root module's variables, and the types that shape all variables.

use std::collections::BTreeMap;
use std::path::Path;

use hcl::Body;
use hcl::expr::Expression;

use super::configuration::ProjectFiles;
use super::expression::{self, Evaluator, NoReferences};
use super::functions;
use super::module::attribute;
use super::value::Evaluated;
use crate::state::invocation::Invocation;

enum Assignment {
    /// From `-var` or the environment. The variable's type says whether it is a string or an expression.
    Typed(String),
    Filed(Evaluated),
}

#[derive(Default)]
pub struct RootVariables {
    assigned: BTreeMap<String, Assignment>,
    /// A source of values could not be read, so only those from later sources are known.
    has_gap: bool,
}

/// The variable files that Terraform reads without being told to, the strongest last.
pub fn automatic_files(files: &dyn ProjectFiles) -> Vec<String> {
    let mut names = files.list(Path::new(""));
    names.retain(|name| {
        let name = name.trim_end_matches(".json");
        name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
    });
    names.sort_by_key(|name| (name.contains(".auto.tfvars"), name.clone()));
    names
}

impl RootVariables {
    /// For a run whose values cannot be seen.
    pub fn unknown() -> Self {
        Self { has_gap: true, ..Self::default() }
    }

    /// Takes each source in Terraform's order, the strongest last.
    pub fn read(mut self, files: &dyn ProjectFiles, invocation: &Invocation) -> Self {
        for (name, value) in &invocation.variables {
            if let Some(name) = name.strip_prefix("TF_VAR_") {
                self.assigned.insert(name.into(), Assignment::Typed(value.clone()));
            }
        }
        automatic_files(files).iter().for_each(|name| self.read_file(files, name));
        for flag in &invocation.parsed.flags {
            let value = flag.value.as_deref().unwrap_or_default();
            match (flag.name.as_str(), value.split_once('=')) {
                ("var", Some((name, value))) => {
                    self.assigned.extend([(name.into(), Assignment::Typed(value.into()))])
                }
                ("var-file", _) => self.read_file(files, value),
                _ => {}
            }
        }
        self
    }

    fn read_file(&mut self, files: &dyn ProjectFiles, name: &str) {
        match files.read(Path::new(name)).and_then(|text| values_in(&text, name.ends_with(".json"))) {
            Some(values) => {
                self.assigned.extend(values.into_iter().map(|(name, it)| (name, Assignment::Filed(it))))
            }
            None => *self = Self::unknown(),
        }
    }

    /// `None` if nothing sets it, so that it has its default.
    pub fn given(&self, name: &str, declaration: &Body) -> Option<Evaluated> {
        let is_primitive = match attribute(declaration, "type") {
            Some(Expression::Variable(name)) => matches!(name.as_str(), "string" | "number" | "bool"),
            declared => declared.is_none(),
        };
        match self.assigned.get(name) {
            Some(Assignment::Filed(value)) => Some(value.clone()),
            Some(Assignment::Typed(text)) if is_primitive => Some(Evaluated::Text(text.clone())),
            Some(Assignment::Typed(text)) => {
                Some(expression::parse(text).map_or(Evaluated::Unknown, |it| constant(&it)))
            }
            None => self.has_gap.then_some(Evaluated::Unknown),
        }
    }
}

fn values_in(text: &str, is_json: bool) -> Option<Vec<(String, Evaluated)>> {
    if is_json {
        let members: BTreeMap<String, serde_json::Value> = serde_json::from_str(text).ok()?;
        return Some(members.into_iter().map(|(name, value)| (name, (&value).into())).collect());
    }
    Some(hcl::parse(text).ok()?.attributes().map(|it| (it.key().into(), constant(it.expr()))).collect())
}

fn constant(expression: &Expression) -> Evaluated {
    Evaluator::new(&NoReferences).evaluate(expression)
}

/// The value of a variable that is declared so, and was given this.
pub fn settle(declaration: &Body, given: Option<Evaluated>) -> Evaluated {
    let takes_null = attribute(declaration, "nullable") != Some(&Expression::Bool(false));
    let value = match given {
        Some(value) if takes_null || value != Evaluated::Null => value,
        // With no default either, Terraform has asked for it.
        _ => attribute(declaration, "default").map_or(Evaluated::Unknown, constant),
    };
    match attribute(declaration, "type") {
        Some(declared_type) => conform(&value, declared_type),
        None => value,
    }
}

/// Converts a value to a type, and fills in the optional attributes of its objects.
fn conform(value: &Evaluated, declared_type: &Expression) -> Evaluated {
    let (name, parameters) = match declared_type {
        Expression::Variable(name) => (name.as_str(), &[][..]),
        Expression::FuncCall(call) => (call.name.name.as_str(), &call.args[..]),
        _ => ("any", &[][..]),
    };
    let converted = match (name, parameters, value) {
        ("string", ..) => value.text().map(Evaluated::Text),
        ("number", ..) => value.number().map(Evaluated::Number),
        ("bool", ..) => value.truth().map(Evaluated::Bool),
        ("optional", [inner, default], Evaluated::Null) => Some(conform(&constant(default), inner)),
        ("optional", [inner, ..], _) => Some(conform(value, inner)),
        ("list" | "set", [inner], Evaluated::List(items)) => {
            let items: Vec<_> = items.iter().map(|item| conform(item, inner)).collect();
            Some(if name == "set" { functions::set(&items) } else { Evaluated::list(items) })
        }
        ("map", [inner], Evaluated::Map(members)) => {
            Some(Evaluated::map(members.iter().map(|(key, member)| (key.clone(), conform(member, inner)))))
        }
        ("object", [Expression::Object(types)], Evaluated::Map(members)) => {
            let attributes = types.iter().filter_map(|(key, inner)| {
                let key = Evaluator::new(&NoReferences).key(key)?;
                let member = conform(members.get(&key).unwrap_or(&Evaluated::Null), inner);
                Some((key, member))
            });
            Some(Evaluated::map(attributes))
        }
        _ => None,
    };
    converted.unwrap_or_else(|| value.clone())
}
