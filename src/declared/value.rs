//! The value of an expression, any part of which may be unknown.

use std::collections::BTreeMap;
use std::rc::Rc;

pub type Members = BTreeMap<String, Evaluated>;

#[derive(Clone, Debug, PartialEq)]
pub enum Evaluated {
    /// It depends on a resource, a file or a function that tfwatch does not evaluate.
    Unknown,
    /// A member that does not exist, which is the error that `try` and `can` are used to catch.
    Missing,
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Rc<Vec<Self>>),
    /// Also an object, and a set of strings, in which each is its own key.
    Map(Rc<Members>),
}

impl Evaluated {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Rc::new(items.into_iter().collect()))
    }

    pub fn map(members: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Map(Rc::new(members.into_iter().collect()))
    }

    /// `each`, or the iterator of a dynamic block.
    pub fn entry(key: Self, value: Self) -> Self {
        Self::map([("key".into(), key), ("value".into(), value)])
    }

    pub fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            Self::Bool(truth) => Some(truth.to_string()),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn truth(&self) -> Option<bool> {
        self.text()?.parse().ok()
    }

    pub fn is_wholly_known(&self) -> bool {
        match self {
            Self::Unknown | Self::Missing => false,
            Self::List(items) => items.iter().all(Self::is_wholly_known),
            Self::Map(members) => members.values().all(Self::is_wholly_known),
            _ => true,
        }
    }

    /// A member of a map, or an item of a list.
    pub fn get(&self, key: &Self) -> Self {
        let found = match (self, key.text()) {
            (Self::Missing, _) => None,
            (Self::Unknown, _) | (_, None) => return Self::Unknown,
            (Self::Map(members), Some(key)) => members.get(&key),
            (Self::List(items), Some(key)) => key.parse::<usize>().ok().and_then(|index| items.get(index)),
            _ => None,
        };
        found.cloned().unwrap_or(Self::Missing)
    }

    /// The keys and values of a collection.
    pub fn entries(&self) -> Option<Vec<(Self, Self)>> {
        match self {
            Self::List(items) => {
                Some((0..).map(|index| Self::Number(f64::from(index))).zip(items.iter().cloned()).collect())
            }
            Self::Map(members) => {
                Some(members.iter().map(|(key, value)| (Self::Text(key.clone()), value.clone())).collect())
            }
            _ => None,
        }
    }
}

impl From<&serde_json::Value> for Evaluated {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) => number.as_f64().map_or(Self::Unknown, Self::Number),
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => Self::list(items.iter().map(Self::from)),
            Json::Object(members) => {
                Self::map(members.iter().map(|(key, value)| (key.clone(), value.into())))
            }
        }
    }
}
