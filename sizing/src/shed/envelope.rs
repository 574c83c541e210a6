//! The least loss at each load, over the sets of drops tried so far.

use super::ROUNDING;

/// The loads from the floor of the piece before down to its own, over which loss is a straight line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    /// The number of the set of drops that gives this loss.
    pub(super) set: usize,
    pub(super) floor: f64,
    pub(super) line: Line,
}

/// Passes through `loss` at `load`, and rises by `price` for each unit of load saved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    pub(super) load: f64,
    pub(super) loss: f64,
    pub(super) price: f64,
}

impl Line {
    fn loss_at(self, load: f64) -> f64 {
        self.loss + self.price * (self.load - load)
    }

    /// How much less this loses than `other`. Rounding counts as a tie, or it would leave slivers.
    fn lead(self, other: Self, load: f64) -> f64 {
        let (own, other) = (self.loss_at(load), other.loss_at(load));
        if (other - own).abs() > other.min(own) * ROUNDING { other - own } else { 0.0 }
    }
}

/// The lower of two curves at each load from `top` down. On a tie `old` stays.
pub(super) fn lower<'a>(mut old: &'a [Piece], mut new: &'a [Piece], mut top: f64) -> Vec<Piece> {
    let mut pieces = Vec::with_capacity(old.len() + new.len());
    loop {
        for curve in [&mut old, &mut new] {
            *curve = &curve[curve.iter().take_while(|piece| piece.floor >= top).count()..];
        }
        let (Some(&held), Some(&rival)) = (old.first(), new.first()) else {
            old.iter().chain(new).for_each(|&piece| extend(&mut pieces, piece));
            return pieces;
        };
        let floor = held.floor.max(rival.floor);
        let winner = |lead: f64| if lead > 0.0 { rival } else { held };
        let [at_top, at_floor] = [top, floor].map(|load| rival.line.lead(held.line, load));
        let crossing = floor + (top - floor) * (at_floor / (at_floor - at_top));
        if floor < crossing && crossing < top {
            extend(&mut pieces, Piece { floor: crossing, ..winner(at_top) });
            extend(&mut pieces, Piece { floor, ..winner(at_floor) });
        } else {
            extend(&mut pieces, Piece { floor, ..winner(at_top + at_floor) });
        }
        top = floor;
    }
}

fn extend(pieces: &mut Vec<Piece>, next: Piece) {
    match pieces.last_mut() {
        Some(last) if last.floor <= next.floor => {}
        Some(last) if last.set == next.set && last.line == next.line => last.floor = next.floor,
        _ => pieces.push(next),
    }
}
