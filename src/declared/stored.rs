//! The limits in a state file or in the JSON of a saved plan. Both can be large and hold secrets, so
//! they are read as a stream, and only the attributes that can hold a limit are kept.

use std::io::Read;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value as Json;

use super::instance::InstanceAddress;
use super::value::Evaluated;
use super::{Declared, attributes};
use crate::record::Action;

/// Those of a resource's attributes that can hold a limit.
#[derive(Clone, Default)]
struct LimitAttributes(serde_json::Map<String, Json>);

impl<'de> Deserialize<'de> for LimitAttributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for LimitAttributes {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a resource's attributes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if attributes::may_hold_limit(&name) {
                self.0.insert(name, members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
struct StateFile {
    resources: Vec<StateResource>,
}

#[derive(Deserialize)]
struct StateResource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    instances: Vec<StateInstance>,
}

#[derive(Deserialize)]
struct StateInstance {
    #[serde(default)]
    index_key: Json,
    #[serde(default)]
    attributes: LimitAttributes,
}

#[derive(Deserialize)]
struct PlanJson {
    resource_changes: Vec<PlannedResource>,
}

#[derive(Deserialize)]
struct PlannedResource {
    address: String,
    change: PlannedValues,
}

#[derive(Deserialize)]
struct PlannedValues {
    before: Option<LimitAttributes>,
    after: Option<LimitAttributes>,
    /// Has `true` in the place of each value that is known only after the apply.
    after_unknown: Option<LimitAttributes>,
}

/// The objects at each address. There are several while one is deposed.
#[derive(Default)]
pub struct StoredLimits(FxHashMap<InstanceAddress, Vec<PlannedValues>>);

impl StoredLimits {
    pub fn from_state(reader: impl Read) -> serde_json::Result<Self> {
        let mut limits = Self::default();
        let state: StateFile = serde_json::from_reader(reader)?;
        for resource in state.resources.into_iter().filter(|resource| resource.mode == "managed") {
            let module = resource.module.map(|module| module + ".").unwrap_or_default();
            let Some(mut address) =
                InstanceAddress::parse(&format!("{module}{}.{}", resource.r#type, resource.name))
            else {
                continue;
            };
            for instance in resource.instances {
                address.resource.key = Evaluated::from(&instance.index_key).text();
                let values =
                    PlannedValues { before: Some(instance.attributes), after: None, after_unknown: None };
                limits.0.entry(address.clone()).or_default().push(values);
            }
        }
        Ok(limits)
    }

    /// From the output of `show -json`.
    pub fn from_plan(reader: impl Read) -> serde_json::Result<Self> {
        let mut limits = Self::default();
        for PlannedResource { address, change } in
            serde_json::from_reader::<_, PlanJson>(reader)?.resource_changes
        {
            if let Some(address) = InstanceAddress::parse(&address) {
                limits.0.entry(address).or_default().push(change);
            }
        }
        Ok(limits)
    }

    /// An instance that is not here has been moved from another address, and may be any of its type.
    pub fn declared(&self, address: &InstanceAddress, action: Action) -> Declared {
        let objects: Vec<_> = match self.0.get(address) {
            Some(objects) => objects.iter().collect(),
            None => {
                let of_type = self.0.iter().filter(|(other, _)| other.resource_type == address.resource_type);
                of_type.flat_map(|(_, objects)| objects).collect()
            }
        };
        let declared = |values: &PlannedValues| {
            attributes::declared(&address.resource_type, action, |name| values.attribute(name, action))
        };
        objects.into_iter().map(declared).max().unwrap_or(Declared::Nothing)
    }
}

impl PlannedValues {
    fn attribute(&self, name: &str, action: Action) -> Evaluated {
        let get = |attributes: &Option<LimitAttributes>| attributes.as_ref()?.0.get(name).cloned();
        match action {
            Action::Delete => (&get(&self.before).unwrap_or_default()).into(),
            _ => with_unknowns(
                &get(&self.after).unwrap_or_default(),
                &get(&self.after_unknown).unwrap_or_default(),
            ),
        }
    }
}

fn with_unknowns(value: &Json, unknown: &Json) -> Evaluated {
    match (value, unknown) {
        (_, Json::Bool(true)) => Evaluated::Unknown,
        (Json::Array(items), _) => Evaluated::list(
            items.iter().enumerate().map(|(index, item)| with_unknowns(item, &unknown[index])),
        ),
        (Json::Object(known), Json::Object(marks)) => {
            let keys = known.keys().chain(marks.keys());
            Evaluated::map(keys.map(|key| (key.clone(), with_unknowns(&value[key], &unknown[key]))))
        }
        _ => value.into(),
    }
}
