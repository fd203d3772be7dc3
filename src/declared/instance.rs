//! The address of a resource instance, taken apart.

use hcl::expr::{Expression, TraversalOperator};

use super::expression::{self, Evaluator, NoReferences};

/// A module call or a resource, and which of its instances is meant. A `count` index is in digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Keyed {
    pub name: String,
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstanceAddress {
    pub modules: Vec<Keyed>,
    /// The kind of block that declares it: `resource`, `data`, `ephemeral` or `action`.
    pub block: String,
    pub resource_type: String,
    pub resource: Keyed,
}

impl InstanceAddress {
    pub fn parse(address: &str) -> Option<Self> {
        let Expression::Traversal(traversal) = expression::parse(address)? else { return None };
        let Expression::Variable(first) = &traversal.expr else { return None };
        let mut parts = vec![Keyed { name: first.to_string(), key: None }];
        for operator in &traversal.operators {
            let text = Evaluator::new(&NoReferences).step(operator)?.text()?;
            match operator {
                TraversalOperator::GetAttr(_) => parts.push(Keyed { name: text, key: None }),
                _ => parts.last_mut()?.key = Some(text),
            }
        }
        let mut modules = Vec::new();
        let mut rest = &parts[..];
        while let [keyword, call, after @ ..] = rest
            && keyword.name == "module"
        {
            modules.push(call.clone());
            rest = after;
        }
        let (block, resource_type, resource) = match rest {
            [resource_type, resource] => ("resource", resource_type, resource),
            [block, resource_type, resource] => (block.name.as_str(), resource_type, resource),
            _ => return None,
        };
        Some(Self {
            modules,
            block: block.into(),
            resource_type: resource_type.name.clone(),
            resource: resource.clone(),
        })
    }
}
