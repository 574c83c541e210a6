//! How many messages a survivor of sampling stands for.

use std::fmt;

/// A sampling weight. A sum in which each message counts by its weight estimates the sum over all that were
/// published, those that were dropped at random included.
///
/// It is a finite number of at least 1, with about seven digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Weight(u32);

impl Weight {
    /// That of a message which stands only for itself.
    pub const ONE: Self = Self(1f32.to_bits());

    /// The weight nearest to a number.
    pub fn new(weight: f64) -> Self {
        Self(if weight > 1.0 { (weight as f32).min(f32::MAX).to_bits() } else { Self::ONE.0 })
    }

    /// The number.
    pub fn get(self) -> f64 {
        f32::from_bits(self.0).into()
    }

    /// Its IEEE 754 single-precision form.
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// Reads that form, unless it holds no weight.
    pub fn from_bits(bits: u32) -> Option<Self> {
        (1.0..=f32::MAX).contains(&f32::from_bits(bits)).then_some(Self(bits))
    }
}

impl Default for Weight {
    fn default() -> Self {
        Self::ONE
    }
}

impl fmt::Debug for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f32::from_bits(self.0).fmt(f)
    }
}
