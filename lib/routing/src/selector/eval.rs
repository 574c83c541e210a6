//! Evaluation in SQL's three-valued logic, with `None` for unknown.

use std::cmp::Ordering;

use smol_str::ToSmolStr;

use super::expr::{Comparison, Expr, Operator};
use crate::field::Facts;
use crate::scalar::{Number, Scalar};

impl Expr {
    pub(super) fn truth(&self, facts: &Facts<'_>) -> Option<bool> {
        match self {
            Self::Test(field, comparison, constant) => {
                comparison.apply(facts.get(field)?, constant.as_scalar())
            }
            Self::Compare(comparison, sides) => {
                comparison.apply(sides[0].value(facts)?, sides[1].value(facts)?)
            }
            Self::In(value, list) => {
                let value = value.value(facts)?;
                decided_by(true, list.iter().map(|constant| value.equals(constant.as_scalar())))
            }
            Self::Like(value, pattern) => match value.value(facts)? {
                Scalar::Text(text) => Some(pattern.matches(text)),
                // `--attr plate=12345` makes a number of what was meant as text.
                Scalar::Number(Number::Int(int)) => Some(pattern.matches(&int.to_smolstr())),
                _ => None,
            },
            Self::IsNull(value) => Some(value.value(facts).is_none()),
            Self::Not(inner) => inner.truth(facts).map(|truth| !truth),
            Self::All(terms) => decided_by(false, terms.iter().map(|term| term.truth(facts))),
            Self::Any(terms) => decided_by(true, terms.iter().map(|term| term.truth(facts))),
            Self::Constant(_) | Self::Field(_) | Self::Arithmetic(..) => self.value(facts)?.as_bool(),
        }
    }

    fn value<'a>(&'a self, facts: &'a Facts<'_>) -> Option<Scalar<'a>> {
        match self {
            Self::Constant(constant) => Some(constant.as_scalar()),
            Self::Field(field) => facts.get(field),
            Self::Arithmetic(first, rest) => {
                let mut result = first.value(facts)?.as_number()?;
                for (operator, operand) in rest {
                    result = operator.apply(result, operand.value(facts)?.as_number()?)?;
                }
                Some(Scalar::Number(result))
            }
            _ => self.truth(facts).map(Scalar::Bool),
        }
    }
}

/// `OR` if one true term decides, and `AND` if one false term does.
fn decided_by(decisive: bool, terms: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for term in terms {
        match term {
            Some(truth) if truth == decisive => return term,
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

impl Comparison {
    fn apply(self, left: Scalar<'_>, right: Scalar<'_>) -> Option<bool> {
        match self {
            Self::Equal => left.equals(right),
            Self::Unequal => left.equals(right).map(|equal| !equal),
            Self::Less => left.compare(right).map(Ordering::is_lt),
            Self::AtMost => left.compare(right).map(Ordering::is_le),
            Self::Greater => left.compare(right).map(Ordering::is_gt),
            Self::AtLeast => left.compare(right).map(Ordering::is_ge),
        }
    }
}

impl Operator {
    /// An integer where the result is exactly one, else a float; unknown if that is not finite.
    fn apply(self, left: Number, right: Number) -> Option<Number> {
        if let (Number::Int(left), Number::Int(right)) = (left, right) {
            let exact = match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                Self::Divide => left.checked_div(right).filter(|quotient| quotient * right == left),
            };
            if let Some(exact) = exact {
                return Some(Number::Int(exact));
            }
        }
        let (left, right) = (left.rounded(), right.rounded());
        let result = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        };
        result.is_finite().then_some(Number::Float(result))
    }
}
