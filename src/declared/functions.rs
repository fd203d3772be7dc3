//! The functions of Terraform's that modules use to pass limits around. Any other gives an unknown value.

use super::value::Evaluated::{self, Bool, List, Map, Missing, Null, Number, Text, Unknown};
use super::value::Members;

pub fn call(name: &str, arguments: &[Evaluated]) -> Option<Evaluated> {
    let numbers = || arguments.iter().map(Evaluated::number).collect::<Option<Vec<_>>>();
    let is_blank =
        |value: &&Evaluated| matches!(value, Null) || matches!(value, Text(text) if text.is_empty());
    Some(match (name, arguments) {
        ("try", _) => arguments.iter().find(|value| **value != Missing).cloned().unwrap_or(Missing),
        ("can", [Unknown]) => Unknown,
        ("can", [value]) => Bool(*value != Missing),
        _ if arguments.contains(&Missing) => Missing,
        ("coalesce", _) => arguments.iter().find(|value| !is_blank(value)).cloned().unwrap_or(Missing),
        ("lookup", [collection, key, default @ ..]) => match collection.get(key) {
            Missing => default.first().cloned().unwrap_or(Missing),
            found => found,
        },
        ("element", [List(items), index]) => {
            items[(index.number()? as usize).checked_rem(items.len())?].clone()
        }
        ("one", [List(items)]) => items.first().cloned().unwrap_or(Null),
        ("length", [collection]) => Number(collection.entries()?.len() as f64),
        ("keys", [map @ Map(_)]) => Evaluated::list(map.entries()?.into_iter().map(|(key, _)| key)),
        ("values", [Map(members)]) => Evaluated::list(members.values().cloned()),
        ("contains", [collection, item]) if arguments.iter().all(Evaluated::is_wholly_known) => {
            Bool(collection.entries()?.iter().any(|(_, value)| value == item))
        }
        ("merge", _) => merge(arguments)?,
        ("concat", _) => {
            let lists = arguments.iter().map(Evaluated::entries).collect::<Option<Vec<_>>>()?;
            Evaluated::list(lists.into_iter().flatten().map(|(_, item)| item))
        }
        ("flatten", [list]) => Evaluated::list(flatten(list)?),
        ("toset", [List(items)]) => set(items),
        ("tolist", [list @ List(_)]) | ("tomap" | "toset" | "sensitive" | "nonsensitive", [list]) => {
            list.clone()
        }
        ("tostring" | "tonumber", [Null]) => Null,
        ("tostring", [value]) => Text(value.text()?),
        ("tonumber", [value]) => Number(value.number()?),
        ("max", _) => Number(numbers()?.into_iter().reduce(f64::max)?),
        ("min", _) => Number(numbers()?.into_iter().reduce(f64::min)?),
        ("ceil", [value]) => Number(value.number()?.ceil()),
        ("floor", [value]) => Number(value.number()?.floor()),
        ("format", [Text(pattern), values @ ..]) => Text(format(pattern, values)?),
        _ => return None,
    })
}

pub fn set(items: &[Evaluated]) -> Evaluated {
    match items.iter().map(|item| Some((item.text()?, item.clone()))).collect::<Option<Members>>() {
        Some(members) => Evaluated::map(members),
        None => Evaluated::list(items.iter().cloned()),
    }
}

fn merge(maps: &[Evaluated]) -> Option<Evaluated> {
    let mut merged = Members::new();
    for map in maps.iter().filter(|map| **map != Null) {
        let Map(members) = map else { return None };
        merged.extend(Members::clone(members));
    }
    Some(Evaluated::map(merged))
}

fn flatten(value: &Evaluated) -> Option<Vec<Evaluated>> {
    match value {
        Unknown => None,
        List(items) => Some(items.iter().map(flatten).collect::<Option<Vec<_>>>()?.concat()),
        _ => Some(vec![value.clone()]),
    }
}

/// Only the plain verbs: `%s`, `%d` and `%v`.
fn format(pattern: &str, values: &[Evaluated]) -> Option<String> {
    let mut pieces = pattern.split('%');
    let mut text = pieces.next()?.to_owned();
    let mut values = values.iter();
    for piece in pieces {
        text += &values.next()?.text()?;
        text += piece.strip_prefix(['s', 'd', 'v'])?;
    }
    Some(text)
}
