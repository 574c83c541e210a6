//! Chooses the terms of a selector under which it is filed.

use super::signature::{Test, TestKind};
use crate::field::{Builtin, Field};
use crate::scalar::Scalar;
use crate::selector::expr::{Comparison, Constant, Expr};

/// Signatures stay in RAM and are saved whole, so they hold no long names.
const MAX_NAME_BYTES: usize = 256;

/// A test with its constant.
pub(super) struct Term<'a> {
    pub(super) test: Test,
    pub(super) constant: Scalar<'a>,
    /// Whether a bound excludes the constant itself.
    pub(super) strict: bool,
}

/// A guess at the share of messages that pass, from the least to the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Breadth {
    Text,
    Number,
    List,
    /// A type or a priority, of which there are few.
    Category,
    Bound,
    Flag,
}

/// Terms of which at least one is true whenever the selector is.
pub(super) struct Plan<'a> {
    pub(super) terms: Vec<Term<'a>>,
    breadth: Breadth,
}

impl<'a> Plan<'a> {
    /// `None` if the condition can be true without any term that the index understands.
    pub(super) fn of(condition: &'a Expr) -> Option<Self> {
        match condition {
            Expr::Test(field, comparison, constant) => Self::single(field, *comparison, constant),
            Expr::Field(field) => Self::single(field, Comparison::Equal, &Constant::Bool(true)),
            Expr::In(value, list) => {
                let Expr::Field(field) = &**value else { return None };
                Self::union(list.iter().map(|constant| Self::single(field, Comparison::Equal, constant)))
            }
            Expr::Any(terms) => Self::union(terms.iter().map(Self::of)),
            Expr::All(terms) => {
                terms.iter().filter_map(Self::of).min_by_key(|plan| (plan.breadth, plan.terms.len()))
            }
            _ => None,
        }
    }

    fn single(field: &Field, comparison: Comparison, constant: &'a Constant) -> Option<Self> {
        let kind = match comparison {
            Comparison::Equal => TestKind::Equal,
            Comparison::Greater | Comparison::AtLeast => TestKind::Lower,
            Comparison::Less | Comparison::AtMost => TestKind::Upper,
            Comparison::Unequal => return None,
        };
        let breadth = match (kind, field, constant) {
            (_, Field::Attribute(name), _) if name.len() > MAX_NAME_BYTES => return None,
            (TestKind::Equal, _, Constant::Bool(_)) => Breadth::Flag,
            (TestKind::Equal, Field::Builtin(Builtin::Type | Builtin::Priority), _) => Breadth::Category,
            (TestKind::Equal, _, Constant::Text(_)) => Breadth::Text,
            (TestKind::Equal, _, Constant::Number(_)) => Breadth::Number,
            (_, _, Constant::Number(_)) => Breadth::Bound,
            _ => return None,
        };
        let strict = matches!(comparison, Comparison::Greater | Comparison::Less);
        let term = Term { test: Test { kind, field: field.clone() }, constant: constant.as_scalar(), strict };
        Some(Self { terms: vec![term], breadth })
    }

    fn union(mut plans: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let mut union = plans.next()??;
        for plan in plans {
            let plan = plan?;
            union.breadth = union.breadth.max(plan.breadth).max(Breadth::List);
            union.terms.extend(plan.terms);
        }
        Some(union)
    }
}
