//! What the checker knows of one vehicle. This is the object that leaves RAM and comes back.

use serde::{Deserialize, Serialize};

use crate::fence::{Bands, Point};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Vehicle {
    fence: Vec<Point>,
    /// Its side at its last position, if it has sent one.
    pub(crate) was_inside: Option<bool>,
    /// Derived from the fence, so it is rebuilt and not saved.
    #[serde(skip)]
    bands: Bands,
}

impl Vehicle {
    pub(crate) fn set_fence(&mut self, fence: Vec<Point>) {
        self.fence = fence;
        self.restore();
    }

    pub(crate) fn is_inside(&self, point: Point) -> bool {
        self.bands.is_inside(&self.fence, point)
    }

    /// Rebuilds what was not saved.
    pub(crate) fn restore(&mut self) {
        self.bands = Bands::of(&self.fence);
    }

    /// Gives that up again. Dropping would do for memory; a file or a connection would be closed here.
    pub(crate) fn release(self) {
        drop(self.bands);
    }
}
