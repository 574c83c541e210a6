//! A parsed selector.
//!
//! A chain of `AND`, `OR` or arithmetic is one node with a list. Only nesting, which the parser
//! bounds, makes the tree deeper, so it is safe to walk, clone and drop by recursion.

use smol_str::SmolStr;

use super::like::Pattern;
use crate::field::Field;
use crate::heap_bytes_of;
use crate::scalar::{Number, Scalar};

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Constant(Constant),
    Field(Field),
    /// A field against a constant: what the index looks for, and free of pointers to chase.
    Test(Field, Comparison, Constant),
    /// Any other comparison.
    Compare(Comparison, Box<[Expr; 2]>),
    In(Box<Expr>, Box<[Constant]>),
    Like(Box<Expr>, Pattern),
    IsNull(Box<Expr>),
    Not(Box<Expr>),
    All(Box<[Expr]>),
    Any(Box<[Expr]>),
    /// Applied from left to right.
    Arithmetic(Box<Expr>, Box<[(Operator, Expr)]>),
}

impl Expr {
    pub(super) fn compare(left: Self, comparison: Comparison, right: Self) -> Self {
        match (left, right) {
            (Self::Field(field), Self::Constant(constant)) => Self::Test(field, comparison, constant),
            (Self::Constant(constant), Self::Field(field)) => {
                Self::Test(field, comparison.mirrored(), constant)
            }
            (left, right) => Self::Compare(comparison, Box::new([left, right])),
        }
    }

    pub(super) fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let boxed = |expr: &Self| size_of::<Self>() + expr.heap_bytes();
        match self {
            Self::Constant(constant) => constant.heap_bytes(),
            Self::Field(field) => field.heap_bytes(),
            Self::Test(field, _, constant) => field.heap_bytes() + constant.heap_bytes(),
            Self::Compare(_, sides) => sides.iter().map(boxed).sum(),
            Self::In(value, list) => {
                boxed(value) + size_of_val(&**list) + list.iter().map(Constant::heap_bytes).sum::<usize>()
            }
            Self::Like(value, pattern) => boxed(value) + pattern.heap_bytes(),
            Self::IsNull(inner) | Self::Not(inner) => boxed(inner),
            Self::All(terms) | Self::Any(terms) => terms.iter().map(boxed).sum(),
            Self::Arithmetic(first, rest) => {
                let within: usize = rest.iter().map(|(_, operand)| operand.heap_bytes()).sum();
                boxed(first) + size_of_val(&**rest) + within
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Bool(bool),
    Number(Number),
    Text(SmolStr),
}

impl Constant {
    pub(crate) fn as_scalar(&self) -> Scalar<'_> {
        match self {
            Self::Bool(flag) => Scalar::Bool(*flag),
            Self::Number(number) => Scalar::Number(*number),
            Self::Text(text) => Scalar::Text(text),
        }
    }

    fn heap_bytes(&self) -> usize {
        if let Self::Text(text) = self { heap_bytes_of(text) } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// The comparison that says the same with its sides swapped.
    fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::Unequal => self,
        }
    }

    pub(super) fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::Unequal)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}
