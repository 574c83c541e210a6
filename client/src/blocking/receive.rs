//! What blocking consumers and sessions have in common.

/// Gives a wrapper with `inner` and `runtime` the receiving methods of the async type of its name.
macro_rules! receiving {
    ($name:ident) => {
        impl $name {
            #[doc = concat!("See [`crate::", stringify!($name), "::recv`].")]
            pub fn recv(&mut self) -> $crate::Result<Option<$crate::Delivery>> {
                self.runtime.block_on(self.inner.recv())
            }

            /// As [`recv`](Self::recv), but it also gives `None` when this long has passed.
            pub fn recv_timeout(
                &mut self,
                timeout: std::time::Duration,
            ) -> $crate::Result<Option<$crate::Delivery>> {
                self.runtime.block_on_for(timeout, self.inner.recv()).unwrap_or(Ok(None))
            }

            #[doc = concat!("See [`crate::", stringify!($name), "::try_recv`].")]
            pub fn try_recv(&mut self) -> $crate::Result<Option<$crate::Delivery>> {
                self.inner.try_recv()
            }

            #[doc = concat!("See [`crate::", stringify!($name), "::close`].")]
            pub fn close(self) -> $crate::Result<()> {
                self.runtime.block_on(self.inner.close())
            }
        }

        impl Iterator for $name {
            type Item = $crate::Result<$crate::Delivery>;

            fn next(&mut self) -> Option<Self::Item> {
                self.recv().transpose()
            }
        }
    };
}

pub(super) use receiving;
