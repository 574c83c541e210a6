//! Which side of a fence a point is on, by ray casting.

/// East and north, in centimetres. Whole numbers make the test exact, however near the fence a point is.
pub(crate) type Point = [i32; 2];

const BANDS: usize = 64;

/// A fence's edges, sorted into bands from south to north, so that a ray meets a few dozen and not all 600.
#[derive(Debug, Default)]
pub(crate) struct Bands {
    south: i64,
    height: i64,
    /// Where each band begins in `edges`, and where the last one ends.
    starts: Vec<u32>,
    /// An edge is named by the corner that it leaves.
    edges: Vec<u16>,
}

impl Bands {
    pub(crate) fn of(fence: &[Point]) -> Self {
        let norths = || fence.iter().map(|corner| i64::from(corner[1]));
        let south = norths().min().unwrap_or(0);
        let height = (norths().max().unwrap_or(0) - south) / BANDS as i64 + 1;
        let mut entries = Vec::with_capacity(2 * fence.len());
        for edge in 0..fence.len() {
            let [from, to] = ends(fence, edge).map(|[_, y]| (y - south) / height);
            entries.extend((from.min(to)..=from.max(to)).map(|band| (band as usize, edge as u16)));
        }
        entries.sort_unstable();
        let starts = (0..=BANDS).map(|band| entries.partition_point(|entry| entry.0 < band) as u32).collect();
        Self { south, height, starts, edges: entries.iter().map(|entry| entry.1).collect() }
    }

    /// A point is inside if a ray from it to the east crosses the fence an odd number of times.
    pub(crate) fn is_inside(&self, fence: &[Point], point: Point) -> bool {
        let [x, y] = point.map(i64::from);
        let band = ((y - self.south) / self.height).clamp(0, BANDS as i64 - 1) as usize;
        let edges = &self.edges[self.starts[band] as usize..self.starts[band + 1] as usize];
        let is_crossed = |edge: &&u16| {
            let [from, to] = ends(fence, usize::from(**edge));
            let ([x0, y0], [x1, y1]) = if from[1] < to[1] { (from, to) } else { (to, from) };
            // Only an edge's lower end belongs to it, so a ray through a corner is not counted twice.
            (y0..y1).contains(&y) && (x - x0) * (y1 - y0) < (x1 - x0) * (y - y0)
        };
        edges.iter().filter(is_crossed).count() % 2 == 1
    }
}

fn ends(fence: &[Point], edge: usize) -> [[i64; 2]; 2] {
    [fence[edge], fence[(edge + 1) % fence.len()]].map(|corner| corner.map(i64::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notch_is_outside_and_a_ray_through_a_corner_counts_once() {
        let fence = [[0, 0], [400, 0], [500, 200], [400, 400], [200, 100], [0, 400]];
        let bands = Bands::of(&fence);
        for point in [[50, 200], [400, 200], [100, 100], [200, 50]] {
            assert!(bands.is_inside(&fence, point), "{point:?}");
        }
        for point in [[200, 200], [-1, 200], [-1, 100], [-1, 400], [200, -900], [200, 900]] {
            assert!(!bands.is_inside(&fence, point), "{point:?}");
        }
    }
}
