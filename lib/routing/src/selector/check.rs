//! Refuses what parses but can never match, which would otherwise fail in silence.

use super::error::{Parsed, refuse, shown};
use super::expr::{Comparison, Constant, Expr};
use crate::field::{Builtin, Field, ID_DIGITS};

/// An expression and the text from which it came.
#[derive(Clone)]
pub(super) struct Phrase<'a> {
    pub(super) expr: Expr,
    pub(super) offset: usize,
    pub(super) text: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Condition,
    Number,
    /// Text that is neither a number nor a truth value.
    Text,
    /// Only a message can tell.
    Any,
}

impl Type {
    fn described(self) -> &'static str {
        match self {
            Self::Condition => "true or false",
            Self::Number => "a number",
            Self::Text => "text",
            Self::Any => "a value",
        }
    }
}

impl Phrase<'_> {
    fn kind(&self) -> Type {
        match &self.expr {
            Expr::Constant(constant) => match constant.as_scalar() {
                value if value.as_number().is_some() => Type::Number,
                value if value.as_bool().is_some() => Type::Condition,
                _ => Type::Text,
            },
            Expr::Field(Field::Builtin(Builtin::Priority | Builtin::Created | Builtin::Expiry))
            | Expr::Arithmetic(..) => Type::Number,
            Expr::Field(Field::Builtin(Builtin::Persistent | Builtin::Transient)) => Type::Condition,
            Expr::Field(_) => Type::Any,
            _ => Type::Condition,
        }
    }

    fn is(&self, wanted: Type) -> bool {
        [wanted, Type::Any].contains(&self.kind())
    }

    fn described(&self) -> String {
        format!("`{}` is {}", shown(self.text), self.kind().described())
    }

    /// The fix for one who may have meant an attribute by this, or else `otherwise`.
    fn fix(&self, otherwise: &str) -> String {
        let name = shown(self.text);
        match self.expr {
            Expr::Field(Field::Builtin(_)) => {
                format!(
                    "{otherwise}, or write \"{name}\" for the attribute rather than the descriptor's field"
                )
            }
            Expr::Arithmetic(..) if self.text.contains('-') && !self.text.contains(' ') => {
                format!("a name with a hyphen needs double quotes, as in \"{name}\"")
            }
            _ => otherwise.into(),
        }
    }

    pub(super) fn into_condition(self) -> Parsed<Expr> {
        if self.is(Type::Condition) {
            return Ok(self.expr);
        }
        let fix = self.fix("compare it with something, as in speed > 120");
        refuse(self.offset, format!("expected a condition, but {}; {fix}", self.described()))
    }

    pub(super) fn into_number(self) -> Parsed<Expr> {
        if self.is(Type::Number) {
            return Ok(self.expr);
        }
        let fix = self.fix("use + - * / on numbers only");
        refuse(self.offset, format!("expected a number, but {}; {fix}", self.described()))
    }

    pub(super) fn into_text(self) -> Parsed<Expr> {
        if matches!(self.expr, Expr::Constant(Constant::Text(_))) || self.kind() == Type::Any {
            return Ok(self.expr);
        }
        let fix = self.fix("use = or BETWEEN");
        refuse(self.offset, format!("expected text before LIKE, but {}; {fix}", self.described()))
    }

    pub(super) fn compared(self, comparison: Comparison, right: Self) -> Parsed<Expr> {
        self.check_against(comparison, &right)?;
        Ok(Expr::compare(self.expr, comparison, right.expr))
    }

    pub(super) fn check_against(&self, comparison: Comparison, right: &Self) -> Parsed<()> {
        let is_text = |side: &Self| matches!(side.expr, Expr::Constant(Constant::Text(_)));
        if is_text(self) && is_text(right) {
            return Ok(());
        }
        if self.kind() != Type::Any && !right.is(self.kind()) {
            let fix = self.fix("compare values of one type");
            return refuse(right.offset, format!("{}, but {}; {fix}", self.described(), right.described()));
        }
        if !comparison.needs_order() {
            return self.check_quotes(right).and(self.check_id(right)).and(right.check_id(self));
        }
        match [self, right].into_iter().find(|side| side.kind() == Type::Condition && !is_text(side)) {
            Some(side) => {
                refuse(side.offset, format!("{}, which has no order; use = or <>", side.described()))
            }
            None => Ok(()),
        }
    }

    /// `plate = "X"` compares two attributes in SQL, but hardly anyone who writes it means that.
    fn check_quotes(&self, right: &Self) -> Parsed<()> {
        match (&self.expr, &right.expr) {
            (Expr::Field(_), Expr::Field(Field::Attribute(name)))
                if right.text.starts_with('"') && !self.text.starts_with('"') =>
            {
                let (name, quoted) = (shown(name), shown(right.text));
                let fix = format!("write '{name}' for text, or put {quoted} on the left to compare the two");
                refuse(right.offset, format!("double quotes name an attribute; {fix}"))
            }
            _ => Ok(()),
        }
    }

    /// `id = 17` is about an attribute that the descriptor's field hides.
    fn check_id(&self, other: &Self) -> Parsed<()> {
        let is_id = |text: &str| {
            text.len() == ID_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        match (&self.expr, &other.expr) {
            (_, Expr::Constant(Constant::Text(text))) if is_id(text) => Ok(()),
            (Expr::Field(Field::Builtin(Builtin::Id)), Expr::Constant(_)) => {
                let fix = self.fix(&format!("give {ID_DIGITS} lower-case hexadecimal digits as text"));
                refuse(other.offset, format!("`{}` cannot be a message's id; {fix}", shown(other.text)))
            }
            _ => Ok(()),
        }
    }
}
