//! Evaluates as much of an HCL expression as is known before an apply. The parser's own evaluator
//! has no unknown values, and most configurations mix limits with the attributes of other resources.

use hcl::expr::{
    BinaryOp, BinaryOperator, Expression, ForExpr, ObjectKey, Operation, Traversal, TraversalOperator,
    UnaryOperator,
};
use hcl::template::{Element, Template};

use super::functions;
use super::value::Evaluated::{self, Bool, List, Missing, Null, Number, Text, Unknown};
use super::value::Members;

/// The values of `var.NAME`, `local.NAME` and their like.
pub trait References {
    fn resolve(&self, root: &str, name: &str) -> Evaluated;
}

/// For an expression that may refer to nothing, as in a variables file.
pub struct NoReferences;

impl References for NoReferences {
    fn resolve(&self, _: &str, _: &str) -> Evaluated {
        Unknown
    }
}

#[derive(Clone)]
pub struct Evaluator<'a> {
    references: &'a dyn References,
    /// `each`, `count` and the variables of loops, the innermost last.
    bound: Vec<(String, Evaluated)>,
}

impl<'a> Evaluator<'a> {
    pub fn new(references: &'a dyn References) -> Self {
        Self { references, bound: Vec::new() }
    }

    pub fn with(&self, name: &str, value: Evaluated) -> Self {
        let mut inner = self.clone();
        inner.bound.push((name.into(), value));
        inner
    }

    pub fn evaluate(&self, expression: &Expression) -> Evaluated {
        self.known(expression).unwrap_or(Unknown)
    }

    fn known(&self, expression: &Expression) -> Option<Evaluated> {
        Some(match expression {
            Expression::Null => Null,
            Expression::Bool(truth) => Bool(*truth),
            Expression::Number(number) => Number(number.as_f64()?),
            Expression::String(text) => Text(text.clone()),
            Expression::Array(items) => Evaluated::list(items.iter().map(|item| self.evaluate(item))),
            Expression::Object(members) => {
                let member = |(key, value): (&ObjectKey, _)| Some((self.key(key)?, self.evaluate(value)));
                Evaluated::map(members.iter().map(member).collect::<Option<Members>>()?)
            }
            Expression::TemplateExpr(template) => self.template(&Template::from_expr(template).ok()?)?,
            Expression::Variable(name) => {
                self.bound.iter().rfind(|(bound, _)| bound == name.as_str())?.1.clone()
            }
            Expression::Traversal(traversal) => self.traverse(traversal)?,
            Expression::FuncCall(call) if !call.name.is_namespaced() => {
                let mut arguments: Vec<_> =
                    call.args.iter().map(|argument| self.evaluate(argument)).collect();
                if call.expand_final {
                    let List(last) = arguments.pop()? else { return None };
                    arguments.extend(last.iter().cloned());
                }
                functions::call(call.name.name.as_str(), &arguments)?
            }
            Expression::Parenthesis(inner) => self.evaluate(inner),
            Expression::Conditional(choice) => match self.evaluate(&choice.cond_expr).truth()? {
                true => self.evaluate(&choice.true_expr),
                false => self.evaluate(&choice.false_expr),
            },
            Expression::Operation(operation) => match &**operation {
                Operation::Unary(unary) => match unary.operator {
                    UnaryOperator::Not => Bool(!self.evaluate(&unary.expr).truth()?),
                    UnaryOperator::Neg => Number(-self.evaluate(&unary.expr).number()?),
                },
                Operation::Binary(binary) => self.binary(binary)?,
            },
            Expression::ForExpr(comprehension) => self.comprehend(comprehension)?,
            _ => return None,
        })
    }

    pub fn key(&self, key: &ObjectKey) -> Option<String> {
        match key {
            ObjectKey::Identifier(name) => Some(name.to_string()),
            ObjectKey::Expression(expression) => self.evaluate(expression).text(),
            _ => None,
        }
    }

    fn template(&self, template: &Template) -> Option<Evaluated> {
        if let [Element::Interpolation(only)] = template.elements() {
            return self.known(&only.expr);
        }
        let piece = |element: &Element| match element {
            Element::Literal(text) => Some(text.clone()),
            Element::Interpolation(inner) => self.evaluate(&inner.expr).text(),
            Element::Directive(_) => None,
        };
        template.elements().iter().map(piece).collect::<Option<_>>().map(Text)
    }

    fn traverse(&self, traversal: &Traversal) -> Option<Evaluated> {
        let mut operators = traversal.operators.iter();
        let mut value = match &traversal.expr {
            Expression::Variable(root) if self.bound.iter().all(|(name, _)| name != root.as_str()) => {
                self.references.resolve(root.as_str(), &self.step(operators.next()?)?.text()?)
            }
            start => self.evaluate(start),
        };
        for operator in operators {
            value = value.get(&self.step(operator)?);
        }
        Some(value)
    }

    /// The key that one step of a traversal takes. A splat has none.
    pub fn step(&self, operator: &TraversalOperator) -> Option<Evaluated> {
        match operator {
            TraversalOperator::GetAttr(name) => Some(Text(name.to_string())),
            TraversalOperator::Index(key) => self.known(key),
            TraversalOperator::LegacyIndex(index) => Some(Text(index.to_string())),
            _ => None,
        }
    }

    fn binary(&self, binary: &BinaryOp) -> Option<Evaluated> {
        let (left, right) = (self.evaluate(&binary.lhs_expr), self.evaluate(&binary.rhs_expr));
        let either_is = |truth| left.truth() == Some(truth) || right.truth() == Some(truth);
        let are_equal = || match (&left, &right) {
            (Unknown | Missing, _) | (_, Unknown | Missing) => None,
            (Null, other) | (other, Null) => Some(*other == Null),
            _ => (left.is_wholly_known() && right.is_wholly_known()).then(|| left == right),
        };
        Some(match binary.operator {
            BinaryOperator::Eq => Bool(are_equal()?),
            BinaryOperator::NotEq => Bool(!are_equal()?),
            BinaryOperator::And => Bool(!either_is(false) && left.truth()? && right.truth()?),
            BinaryOperator::Or => Bool(either_is(true) || left.truth()? || right.truth()?),
            BinaryOperator::Less => Bool(left.number()? < right.number()?),
            BinaryOperator::LessEq => Bool(left.number()? <= right.number()?),
            BinaryOperator::Greater => Bool(left.number()? > right.number()?),
            BinaryOperator::GreaterEq => Bool(left.number()? >= right.number()?),
            BinaryOperator::Plus => Number(left.number()? + right.number()?),
            BinaryOperator::Minus => Number(left.number()? - right.number()?),
            BinaryOperator::Mul => Number(left.number()? * right.number()?),
            BinaryOperator::Div => Number(left.number()? / right.number()?),
            BinaryOperator::Mod => Number(left.number()? % right.number()?),
        })
    }

    fn comprehend(&self, comprehension: &ForExpr) -> Option<Evaluated> {
        if comprehension.grouping {
            return None;
        }
        let (mut items, mut members) = (Vec::new(), Members::new());
        for (key, value) in self.evaluate(&comprehension.collection_expr).entries()? {
            let mut inner = self.with(comprehension.value_var.as_str(), value);
            inner.bound.extend(comprehension.key_var.iter().map(|name| (name.to_string(), key.clone())));
            if let Some(condition) = &comprehension.cond_expr
                && !inner.evaluate(condition).truth()?
            {
                continue;
            }
            let value = inner.evaluate(&comprehension.value_expr);
            match &comprehension.key_expr {
                Some(key) => members.extend([(inner.evaluate(key).text()?, value)]),
                None => items.push(value),
            }
        }
        Some(if comprehension.key_expr.is_some() { Evaluated::map(members) } else { Evaluated::list(items) })
    }
}

/// The expression that this text is.
pub fn parse(text: &str) -> Option<Expression> {
    let body = hcl::parse(&format!("value = {text}\n")).ok()?;
    body.into_attributes().next().map(|attribute| attribute.expr)
}
