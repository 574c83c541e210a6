//! Keys, which are stored on disk: any change to their derivation is a change of format.
//!
//! `group` is SipHash-1-3, keyed with the 16 bytes `WeirMQ routes v1`, of the following. Integers
//! are little-endian, and `text` is UTF-8 followed by 0xff.
//!
//! ```text
//! levels before any #: u8 | ends in #: u8 | a bit for each + level: u64 | each literal level: text
//! and with a test:    0 equal, 1 lower bound or 2 upper bound: u8 | field
//! and with equality:  constant
//!
//! field    = 0, place in `Builtin`: u8 | 1, attribute's name: text
//! constant = 0, u8 | 1, i64 | 2, f64 | 3, text      (in its canonical form: '5', 5 and 5.0 are all 5)
//! ```
//!
//! `order` is 0 without a bound. Otherwise it is the bound as a float, negated for an upper bound,
//! with its bits arranged to sort as the floats do, plus 1 if the bound is strict and below 2^53
//! in size.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::signature::{Shape, Test, TestKind};
use crate::field::Field;
use crate::scalar::{Number, Scalar};
use crate::topic::levels;

const HASH_KEY: &[u8; 16] = b"WeirMQ routes v1";
const END_OF_TEXT: u8 = 0xff;

/// Below this size, every integer is a float of its own.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Where a route is filed, or where a message looks.
///
/// A probe's candidates are the routes filed in its `group` with an `order` no greater than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// A hash of the signature, the literal levels and an equality's constant, the same in every run.
    pub group: u64,
    /// For a bound, its place from the loosest to the tightest; else 0.
    pub order: u64,
}

/// A key of which the topic's part is done.
#[derive(Clone, Copy)]
pub(super) struct KeyBuilder(SipHasher13);

impl KeyBuilder {
    /// Fills the shape's blanks from a topic, or from a filter of that shape.
    pub(super) fn new(shape: Shape, topic: &str) -> Self {
        let mut builder = Self(SipHasher13::new_with_key(HASH_KEY));
        builder.put(&[shape.levels, shape.open.into()]);
        builder.put(&shape.wildcards.to_le_bytes());
        let mut wildcards = shape.wildcards;
        for level in levels(topic).take(shape.levels.into()) {
            if wildcards & 1 == 0 {
                builder.put_text(level);
            }
            wildcards >>= 1;
        }
        builder
    }

    pub(super) fn untested(self) -> Key {
        Key { group: self.0.finish(), order: 0 }
    }

    /// Fills the test's blank from a route's constant or, never `strict`, from a message's value.
    /// `None` if no test of this kind can be true of the value.
    pub(super) fn tested(mut self, test: &Test, value: Scalar<'_>, strict: bool) -> Option<Key> {
        self.put(&[test.kind as u8]);
        self.put_field(&test.field);
        let order = match test.kind {
            TestKind::Equal => self.put_constant(value).map(|()| 0),
            TestKind::Lower => order(value.as_number()?.rounded(), strict),
            TestKind::Upper => order(-value.as_number()?.rounded(), strict),
        }?;
        Some(Key { group: self.0.finish(), order })
    }

    fn put_field(&mut self, field: &Field) {
        match field {
            Field::Builtin(builtin) => self.put(&[0, *builtin as u8]),
            Field::Attribute(name) => self.put(&[1]).put_text(name.as_bytes()),
        };
    }

    fn put_constant(&mut self, value: Scalar<'_>) -> Option<()> {
        match value.canonical() {
            Scalar::Bool(flag) => self.put(&[0, flag.into()]),
            Scalar::Number(Number::Int(int)) => self.put(&[1]).put(&int.to_le_bytes()),
            Scalar::Number(Number::Float(float)) => self.put(&[2]).put(&float.to_le_bytes()),
            Scalar::Text(text) => self.put(&[3]).put_text(text.as_bytes()),
            Scalar::Opaque => return None,
        };
        Some(())
    }

    fn put_text(&mut self, text: &[u8]) -> &mut Self {
        self.put(text).put(&[END_OF_TEXT])
    }

    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write(bytes);
        self
    }
}

fn order(float: f64, strict: bool) -> Option<u64> {
    const SIGN: u64 = 1 << 63;
    // Adding zero turns -0 into 0, which it equals.
    let bits = (float + 0.0).to_bits();
    let sorted = if bits & SIGN == 0 { bits | SIGN } else { !bits };
    // A large bound and a greater value may round to one float, so there strictness is given up.
    (!float.is_nan()).then(|| sorted + u64::from(strict && float.abs() < EXACT_BELOW))
}
