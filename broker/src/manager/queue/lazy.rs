//! A part of a queue that takes no RAM until it is changed. Most sessions are empty for most of the time.

use std::ops::{Deref, DerefMut};

pub(super) trait Blank: Default + 'static {
    /// Equal to the default.
    fn blank() -> &'static Self;
}

#[derive(Debug, Default)]
pub(super) struct Lazy<T>(Option<Box<T>>);

impl<T: Blank> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or_else(|| T::blank())
    }
}

impl<T: Blank> DerefMut for Lazy<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
