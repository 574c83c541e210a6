//! Recursive descent, with a function for each rule.
//!
//! ```text
//! any       = all (OR all)*
//! all       = negation (AND negation)*
//! negation  = NOT negation | predicate
//! predicate = sum [comparison sum | IS [NOT] NULL | [NOT] (IN list | BETWEEN sum AND sum | LIKE pattern)]
//! sum       = product (("+" | "-") product)*
//! product   = signed (("*" | "/") signed)*
//! signed    = ("+" | "-") signed | "(" any ")" | name | constant
//! ```

use super::check::Phrase;
use super::error::{Parsed, refuse, shown};
use super::expr::{Comparison, Constant, Expr, Operator};
use super::like::Pattern;
use super::token::{Kind, Token};
use crate::field::{Builtin, Field};
use crate::scalar::Number;
use crate::{MAX_SELECTOR_BYTES, MAX_SELECTOR_DEPTH};

pub(super) fn parse(text: &str) -> Parsed<Expr> {
    if text.len() > MAX_SELECTOR_BYTES {
        let problem = format!("a selector has at most {MAX_SELECTOR_BYTES} bytes, not {}", text.len());
        return refuse(
            text.floor_char_boundary(MAX_SELECTOR_BYTES),
            problem + "; split it over several routes",
        );
    }
    let mut parser = Parser { text, next: Token::read(text, 0)?, taken: 0, depth: 0 };
    let root = parser.any()?;
    match parser.next.kind {
        Kind::End => root.into_condition(),
        Kind::Close => refuse(parser.next.offset, "this `)` closes nothing; remove it, or add its `(`"),
        _ => parser
            .next
            .instead_of("an operator or the end", "join conditions with AND or OR, and quote 'text'"),
    }
}

struct Parser<'a> {
    text: &'a str,
    next: Token<'a>,
    /// Where the token before `next` ended.
    taken: usize,
    depth: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Parsed<Phrase<'a>>;

impl<'a> Parser<'a> {
    fn any(&mut self) -> Parsed<Phrase<'a>> {
        self.conditions(Kind::Or, Self::all, Expr::Any)
    }

    fn all(&mut self) -> Parsed<Phrase<'a>> {
        self.conditions(Kind::And, Self::negation, Expr::All)
    }

    fn conditions(
        &mut self,
        joint: Kind,
        term: Rule<'a>,
        join: fn(Box<[Expr]>) -> Expr,
    ) -> Parsed<Phrase<'a>> {
        let first = term(self)?;
        if self.next.kind != joint {
            return Ok(first);
        }
        let start = first.offset;
        let mut terms = vec![first.into_condition()?];
        while self.accept(joint)? {
            terms.push(term(self)?.into_condition()?);
        }
        Ok(self.phrase(start, join(terms.into())))
    }

    fn negation(&mut self) -> Parsed<Phrase<'a>> {
        let start = self.next.offset;
        if !self.accept(Kind::Not)? {
            return self.predicate();
        }
        let inner = self.nested(start, Self::negation)?.into_condition()?;
        Ok(self.phrase(start, Expr::Not(Box::new(inner))))
    }

    fn predicate(&mut self) -> Parsed<Phrase<'a>> {
        let left = self.sum()?;
        let start = left.offset;
        let expr = match self.next.kind {
            Kind::Comparison(comparison) => {
                self.advance()?;
                left.compared(comparison, self.sum()?)?
            }
            Kind::Is => {
                self.advance()?;
                let negated = self.accept(Kind::Not)?;
                self.expect(Kind::Null, "NULL", "write IS NULL or IS NOT NULL, or compare with =")?;
                Expr::IsNull(Box::new(left.expr)).negated_if(negated)
            }
            Kind::Not | Kind::In | Kind::Between | Kind::Like => {
                let negated = self.accept(Kind::Not)?;
                let keyword = self.advance()?;
                let expr = match keyword.kind {
                    Kind::In => self.list(left),
                    Kind::Between => self.between(left),
                    Kind::Like => self.like(left),
                    _ => keyword.instead_of("IN, BETWEEN or LIKE", "otherwise write <> or IS NOT NULL"),
                };
                expr?.negated_if(negated)
            }
            _ => return Ok(left),
        };
        if let Kind::Comparison(_) = self.next.kind {
            return refuse(self.next.offset, "comparisons do not chain; join them with AND, or use BETWEEN");
        }
        Ok(self.phrase(start, expr))
    }

    fn list(&mut self, value: Phrase<'a>) -> Parsed<Expr> {
        const FIX: &str = "write a list as in lane IN (1, 2) or plate IN ('A', 'B')";
        self.expect(Kind::Open, "`(`", FIX)?;
        let mut list = Vec::new();
        loop {
            let first = self.next;
            if matches!(first.kind, Kind::Close | Kind::Name | Kind::QuotedName) {
                return first.instead_of("a constant", FIX);
            }
            let item = self.signed()?;
            value.check_against(Comparison::Equal, &item)?;
            let Expr::Constant(constant) = item.expr else { return first.instead_of("a constant", FIX) };
            list.push(constant);
            if !self.accept(Kind::Comma)? {
                self.expect(Kind::Close, "`,` or `)`", FIX)?;
                return Ok(Expr::In(Box::new(value.expr), list.into()));
            }
        }
    }

    /// The copies of `value` cannot multiply: what has an order holds no condition, so no `BETWEEN`.
    fn between(&mut self, value: Phrase<'a>) -> Parsed<Expr> {
        let low = value.clone().compared(Comparison::AtLeast, self.sum()?)?;
        self.expect(Kind::And, "AND", "write a range as in speed BETWEEN 50 AND 80")?;
        let high = value.compared(Comparison::AtMost, self.sum()?)?;
        Ok(Expr::All(Box::new([low, high])))
    }

    fn like(&mut self, value: Phrase<'a>) -> Parsed<Expr> {
        let value = value.into_text()?;
        let text = self.expect(Kind::Text, "a pattern", "put it in single quotes, as in plate LIKE 'AB%'")?;
        let escape = if self.accept(Kind::Escape)? { Some(self.escape()?) } else { None };
        match Pattern::new(&text.unquoted(), escape) {
            Some(pattern) if pattern.is_slow() => {
                refuse(text.offset, "a part with _ between two % is over 64 bytes; shorten it")
            }
            Some(pattern) => Ok(Expr::Like(Box::new(value), pattern)),
            None => refuse(text.offset, "the escape character must come before %, _ or itself; double it"),
        }
    }

    fn escape(&mut self) -> Parsed<char> {
        let token = self.advance()?;
        let char = (token.kind == Kind::Text).then(|| token.unquoted().parse().ok()).flatten();
        char.map_or_else(|| token.instead_of("one character", "write it as in ESCAPE '!'"), Ok)
    }

    fn sum(&mut self) -> Parsed<Phrase<'a>> {
        self.arithmetic([Operator::Add, Operator::Subtract], Self::product)
    }

    fn product(&mut self) -> Parsed<Phrase<'a>> {
        self.arithmetic([Operator::Multiply, Operator::Divide], Self::signed)
    }

    fn arithmetic(&mut self, operators: [Operator; 2], operand: Rule<'a>) -> Parsed<Phrase<'a>> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Kind::Operator(operator) = self.next.kind
            && operators.contains(&operator)
        {
            self.advance()?;
            rest.push((operator, operand(self)?.into_number()?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(self.phrase(first.offset, Expr::Arithmetic(Box::new(first.into_number()?), rest.into())))
    }

    fn signed(&mut self) -> Parsed<Phrase<'a>> {
        let token = self.advance()?;
        let expr = match token.kind {
            // Reading the sign with the digits reaches the least integer, and keeps `-5` a constant.
            Kind::Operator(Operator::Add | Operator::Subtract) if self.next.kind == Kind::Number => {
                number(token.text, self.advance()?)?
            }
            Kind::Operator(sign @ (Operator::Add | Operator::Subtract)) => {
                let operand = self.nested(token.offset, Self::signed)?.into_number()?;
                let zero = Expr::Constant(Constant::Number(Number::Int(0)));
                Expr::Arithmetic(Box::new(zero), Box::new([(sign, operand)]))
            }
            Kind::Open => {
                let inner = self.nested(token.offset, Self::any)?;
                self.expect(Kind::Close, "an operator or `)`", "close every `(`")?;
                inner.expr
            }
            Kind::Name if self.next.kind == Kind::Open => {
                return refuse(self.next.offset, "selectors have no functions; put an operator before `(`");
            }
            _ => atom(token)?,
        };
        Ok(self.phrase(token.offset, expr))
    }

    /// Every recursion goes through here, which bounds the stack.
    fn nested(&mut self, offset: usize, rule: Rule<'a>) -> Parsed<Phrase<'a>> {
        if self.depth == MAX_SELECTOR_DEPTH {
            let fix = "drop parentheses or NOTs, since a chain of AND or OR needs none";
            return refuse(offset, format!("it is nested more than {MAX_SELECTOR_DEPTH} deep; {fix}"));
        }
        self.depth += 1;
        let phrase = rule(self);
        self.depth -= 1;
        phrase
    }

    fn phrase(&self, offset: usize, expr: Expr) -> Phrase<'a> {
        Phrase { expr, offset, text: &self.text[offset..self.taken] }
    }

    fn advance(&mut self) -> Parsed<Token<'a>> {
        let token = self.next;
        self.taken = token.end();
        self.next = Token::read(self.text, self.taken)?;
        Ok(token)
    }

    fn accept(&mut self, kind: Kind) -> Parsed<bool> {
        if self.next.kind == kind { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, kind: Kind, expected: &str, fix: &str) -> Parsed<Token<'a>> {
        if self.next.kind == kind { self.advance() } else { self.next.instead_of(expected, fix) }
    }
}

fn atom(token: Token<'_>) -> Parsed<Expr> {
    const EXPECTED: &str = "a name or a value";
    match token.kind {
        Kind::Name => Ok(Expr::Field(
            Builtin::named(token.text).map_or_else(|| Field::Attribute(token.text.into()), Field::Builtin),
        )),
        Kind::QuotedName => Ok(Expr::Field(Field::Attribute(token.unquoted().into()))),
        Kind::Text => Ok(Expr::Constant(Constant::Text(token.unquoted().into()))),
        Kind::True | Kind::False => Ok(Expr::Constant(Constant::Bool(token.kind == Kind::True))),
        Kind::Number => number("", token),
        Kind::Null => refuse(token.offset, "nothing compares with NULL; write IS NULL or IS NOT NULL"),
        _ if token.is_keyword() => token
            .instead_of(EXPECTED, "add what is missing, or put a name that is a keyword in double quotes"),
        _ => token.instead_of(EXPECTED, "a whole condition looks like speed > 120"),
    }
}

fn number(sign: &str, digits: Token<'_>) -> Parsed<Expr> {
    let text = [sign, digits.text].concat();
    let problem = match (text.parse(), text.parse::<f64>()) {
        (Ok(int), _) => return Ok(Expr::Constant(Constant::Number(Number::Int(int)))),
        (_, Err(_)) => "is not a number; write one such as 120, 0.5 or 1e6, or put text in single quotes",
        (_, Ok(float)) if !float.is_finite() => "is too large for a float; stay below 1.8e308",
        (_, Ok(_)) if !text.contains(['.', 'e', 'E']) => {
            "does not fit in 64 bits; add .0 for the nearest float, or put an identifier in single quotes"
        }
        (_, Ok(float)) => return Ok(Expr::Constant(Constant::Number(Number::Float(float)))),
    };
    refuse(digits.offset, format!("`{}` {problem}", shown(&text)))
}
