//! The complex arithmetic of Laplace transforms, with the forms that keep their digits near zero.

use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy, Debug)]
pub(super) struct Complex {
    pub(super) re: f64,
    pub(super) im: f64,
}

impl Complex {
    pub(super) fn real(re: f64) -> Self {
        Self { re, im: 0.0 }
    }

    /// e^z − 1.
    pub(super) fn exp_m1(self) -> Self {
        let (grown, (sin, cos)) = (self.re.exp_m1(), (self.im / 2.0).sin_cos());
        Self { re: grown - (grown + 1.0) * 2.0 * sin * sin, im: (grown + 1.0) * 2.0 * sin * cos }
    }

    /// ln(1 + z).
    pub(super) fn ln_1p(self) -> Self {
        let Self { re, im } = self;
        let size =
            if re > -0.5 { (re * (2.0 + re) + im * im).ln_1p() / 2.0 } else { im.hypot(1.0 + re).ln() };
        Self { re: size, im: im.atan2(1.0 + re) }
    }
}

impl Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Complex {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul<f64> for Complex {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }
}

impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

impl Div for Complex {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        self * Self { re: other.re, im: -other.im } * (other.re * other.re + other.im * other.im).recip()
    }
}
