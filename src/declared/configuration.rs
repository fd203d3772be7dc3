//! Finds the limit that a configuration declares for one instance, following its variables, locals,
//! module calls, `count` and `for_each`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hcl::expr::Expression;
use hcl::{Block, Body, Structure};
use serde::Deserialize;

use super::expression::{Evaluator, References};
use super::instance::{InstanceAddress, Keyed};
use super::module::{ModuleBlocks, attribute, name_of};
use super::value::Evaluated;
use super::variables::{self, RootVariables};
use super::{Declared, attributes};
use crate::process::typed_name;
use crate::record::Action;
use crate::state::invocation::Invocation;

/// The files that a Terraform reads. Relative paths start at its working directory.
pub trait ProjectFiles {
    fn read(&self, path: &Path) -> Option<String>;
    /// The names in a directory.
    fn list(&self, directory: &Path) -> Vec<String>;
}

/// Reads one variable. An empty one counts as unset.
pub type ReadVariable<'a> = &'a dyn Fn(&str) -> Option<String>;

fn data_directory(variable: ReadVariable) -> PathBuf {
    variable("TF_DATA_DIR").unwrap_or(".terraform".into()).into()
}

/// The workspace of a Terraform that has these files and variables.
pub fn workspace(files: &dyn ProjectFiles, variable: ReadVariable) -> String {
    let selected = || {
        let text = files.read(&data_directory(variable).join("environment")).filter(|it| it.len() < 4096)?;
        text.trim().lines().next().map(String::from)
    };
    variable("TF_WORKSPACE").or_else(selected).unwrap_or("default".into())
}

/// `.terraform/modules/modules.json`
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModuleManifest {
    modules: Vec<InstalledModule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModule {
    /// The names of the calls that lead to it, joined with dots.
    key: String,
    dir: PathBuf,
}

pub struct Configuration<'a> {
    files: &'a dyn ProjectFiles,
    /// Whether `.tofu` files are read. Unless it is set, the program's name decides.
    pub is_tofu: bool,
    pub data_directory: PathBuf,
    pub workspace: String,
    manifest: ModuleManifest,
    variables: RootVariables,
    /// The instances of modules that have been looked into, with the values found so far.
    instances: BTreeMap<Vec<(String, Option<String>)>, Rc<ModuleInstance>>,
    parsed: BTreeMap<PathBuf, Rc<ModuleBlocks>>,
}

impl<'a> Configuration<'a> {
    /// Unless `sees_variables`, the run may have values from a saved plan or from an environment
    /// that cannot be read, and defaults are not to be trusted.
    pub fn new(files: &'a dyn ProjectFiles, invocation: &Invocation, sees_variables: bool) -> Self {
        let variable = |name: &str| invocation.variables.get(name).filter(|value| !value.is_empty()).cloned();
        let data_directory = data_directory(&variable);
        let manifest = files.read(&data_directory.join("modules/modules.json"));
        let variables = match sees_variables {
            true => RootVariables::default().read(files, invocation),
            false => RootVariables::unknown(),
        };
        Self {
            files,
            is_tofu: invocation.argv.first().is_some_and(|program| typed_name(program).contains("tofu")),
            data_directory,
            workspace: workspace(files, &variable),
            manifest: manifest.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default(),
            variables,
            instances: BTreeMap::new(),
            parsed: BTreeMap::new(),
        }
    }

    /// The directories of the root module and of every module that `init` has installed.
    pub fn module_directories(&self) -> BTreeSet<&Path> {
        self.manifest.modules.iter().map(|module| module.dir.as_path()).chain([Path::new(".")]).collect()
    }

    /// `None` if the configuration has no such resource.
    pub fn declared(&mut self, address: &InstanceAddress, action: Action) -> Option<Declared> {
        let module = self.instance(&address.modules)?;
        if module.blocks.has_unread_override {
            return Some(Declared::Unknown);
        }
        let labels = [&address.block, &address.resource_type, &address.resource.name].map(String::as_str);
        let Some(body) = module.blocks.block(&labels) else {
            return module.blocks.has_gap.then_some(Declared::Unknown);
        };
        let evaluator = module.evaluator_for(body, &address.resource);
        Some(attributes::declared(&address.resource_type, action, |name| member(&evaluator, body, name)))
    }

    fn instance(&mut self, calls: &[Keyed]) -> Option<Rc<ModuleInstance>> {
        let path: Vec<_> = calls.iter().map(|call| (call.name.clone(), call.key.clone())).collect();
        if let Some(known) = self.instances.get(&path) {
            return Some(known.clone());
        }
        let (directory, inputs) = match calls.split_last() {
            None => (PathBuf::new(), ModuleInputs::Root(std::mem::take(&mut self.variables))),
            Some((call, above)) => {
                let key = calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>().join(".");
                let directory = self.manifest.modules.iter().find(|module| module.key == key)?.dir.clone();
                (directory, ModuleInputs::Call(self.instance(above)?, call.clone()))
            }
        };
        let load = |directory: &PathBuf| Rc::new(ModuleBlocks::load(self.files, directory, self.is_tofu));
        let blocks = self.parsed.entry(directory).or_insert_with_key(load).clone();
        let workspace = self.workspace.clone();
        let instance = Rc::new(ModuleInstance { blocks, inputs, workspace, resolved: RefCell::default() });
        self.instances.insert(path, instance.clone());
        Some(instance)
    }
}

enum ModuleInputs {
    Root(RootVariables),
    /// The module that calls it, and the call.
    Call(Rc<ModuleInstance>, Keyed),
}

struct ModuleInstance {
    blocks: Rc<ModuleBlocks>,
    inputs: ModuleInputs,
    workspace: String,
    resolved: RefCell<BTreeMap<String, Evaluated>>,
}

impl ModuleInstance {
    /// For the expressions of a resource or a module call, with `each` or `count` set for one instance.
    fn evaluator_for(&self, body: &Body, instance: &Keyed) -> Evaluator<'_> {
        let evaluator = Evaluator::new(self);
        let Some(key) = instance.key.clone().map(Evaluated::Text) else { return evaluator };
        let Some(collection) = attribute(body, "for_each") else {
            let index = key.number().map_or(Evaluated::Unknown, Evaluated::Number);
            return evaluator.with("count", Evaluated::map([("index".into(), index)]));
        };
        let value = match evaluator.evaluate(collection) {
            Evaluated::Map(members) => key.text().and_then(|key| members.get(&key).cloned()),
            _ => None,
        };
        evaluator.with("each", Evaluated::entry(key, value.unwrap_or(Evaluated::Unknown)))
    }

    fn variable(&self, name: &str) -> Option<Evaluated> {
        let declaration = self.blocks.block(&["variable", name])?;
        let given = match &self.inputs {
            ModuleInputs::Root(variables) => variables.given(name, declaration),
            ModuleInputs::Call(caller, call) => {
                let body = caller.blocks.block(&["module", &call.name])?;
                attribute(body, name).map(|input| caller.evaluator_for(body, call).evaluate(input))
            }
        };
        Some(variables::settle(declaration, given))
    }

    fn local(&self, name: &str) -> Option<Evaluated> {
        Some(Evaluator::new(self).evaluate(attribute(self.blocks.block(&["locals"])?, name)?))
    }
}

impl References for ModuleInstance {
    fn resolve(&self, root: &str, name: &str) -> Evaluated {
        let reference = format!("{root}.{name}");
        if let Some(known) = self.resolved.borrow().get(&reference) {
            return known.clone();
        }
        // What a local finds if it refers to itself.
        self.resolved.borrow_mut().insert(reference.clone(), Evaluated::Unknown);
        let value = match (root, name) {
            ("var", _) => self.variable(name),
            ("local", _) => self.local(name),
            ("terraform" | "tofu", "workspace") => Some(Evaluated::Text(self.workspace.clone())),
            _ => None,
        };
        let value = value.unwrap_or(Evaluated::Unknown);
        self.resolved.borrow_mut().insert(reference, value.clone());
        value
    }
}

/// The value of an attribute, or the list of the blocks that have its name.
fn member(evaluator: &Evaluator<'_>, body: &Body, name: &str) -> Evaluated {
    let mut blocks = Vec::new();
    for structure in body.iter().filter(|structure| name_of(structure) == name) {
        match structure {
            Structure::Attribute(attribute) => return evaluator.evaluate(attribute.expr()),
            Structure::Block(block) if block.identifier() == "dynamic" => {
                blocks.extend(generated(evaluator, block, name).unwrap_or(vec![Evaluated::Unknown]));
            }
            Structure::Block(block) => blocks.push(object(evaluator, block.body())),
        }
    }
    if blocks.is_empty() { Evaluated::Null } else { Evaluated::list(blocks) }
}

fn object(evaluator: &Evaluator<'_>, body: &Body) -> Evaluated {
    Evaluated::map(body.iter().map(name_of).map(|name| (name.to_owned(), member(evaluator, body, name))))
}

/// The blocks that a dynamic block stands for. If their number is unknown, one stands for them all.
fn generated(evaluator: &Evaluator<'_>, dynamic: &Block, label: &str) -> Option<Vec<Evaluated>> {
    let iterator = match attribute(dynamic.body(), "iterator") {
        Some(Expression::Variable(name)) => name.as_str(),
        _ => label,
    };
    let collection = evaluator.evaluate(attribute(dynamic.body(), "for_each")?);
    let entries = collection.entries().unwrap_or(vec![(Evaluated::Unknown, Evaluated::Unknown)]);
    let content = |(key, value)| {
        member(&evaluator.with(iterator, Evaluated::entry(key, value)), dynamic.body(), "content")
    };
    Some(entries.into_iter().map(content).collect())
}
