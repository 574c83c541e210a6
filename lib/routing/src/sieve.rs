//! A Bloom filter of groups.

use std::fmt;

const BITS_PER_GROUP: u64 = 16;
const USUAL_LEAST_BYTES: u64 = 4 << 10;

/// One cache line. A group sets one bit in each word of one block.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Block([u64; 8]);

const BLOCK_BYTES: u64 = size_of::<Block>() as u64;

/// Says, for one cache miss, that no route was filed under a [group](crate::Key::group).
///
/// At the expected load it passes about one absent group in a thousand. Nothing can be removed:
/// build a new one when many groups have gone, or when it [is crowded](Self::is_crowded).
#[derive(Clone)]
pub struct Sieve {
    blocks: Box<[Block]>,
    expected_groups: u64,
    groups: u64,
}

impl Sieve {
    /// Takes 16 bits for each expected group and at least 4 KiB, but never more than `max_bytes`.
    pub fn new(expected_groups: u64, max_bytes: u64) -> Self {
        let wanted_bytes = expected_groups.saturating_mul(BITS_PER_GROUP / 8).max(USUAL_LEAST_BYTES);
        let blocks = wanted_bytes.div_ceil(BLOCK_BYTES).min(max_bytes / BLOCK_BYTES);
        Self { blocks: (0..blocks).map(|_| Block::default()).collect(), expected_groups, groups: 0 }
    }

    /// Adds a group. Adding it again changes nothing.
    pub fn insert(&mut self, group: u64) {
        let (at, bits) = self.place(group);
        let Some(Block(words)) = self.blocks.get_mut(at) else { return };
        let before = *words;
        words.iter_mut().zip(bits).for_each(|(word, bit)| *word |= bit);
        self.groups += u64::from(*words != before);
    }

    /// False only if the group was never inserted.
    pub fn may_contain(&self, group: u64) -> bool {
        let (at, bits) = self.place(group);
        self.blocks.get(at).is_none_or(|block| block.0.iter().zip(bits).all(|(word, bit)| word & bit != 0))
    }

    /// The RAM that it takes.
    pub fn bytes(&self) -> u64 {
        self.blocks.len() as u64 * BLOCK_BYTES
    }

    /// Whether more distinct groups were inserted than were expected.
    ///
    /// A new group that the sieve already passed is not counted. So this comes slightly late, and
    /// perhaps never where `max_bytes` left far too little room, which a rebuild would not cure.
    pub fn is_crowded(&self) -> bool {
        self.groups > self.expected_groups
    }

    /// The group's block, and its bit in each of that block's words.
    fn place(&self, group: u64) -> (usize, [u64; 8]) {
        let for_block = mix(group);
        let for_bits = mix(for_block);
        let at = (u128::from(for_block) * self.blocks.len() as u128) >> u64::BITS;
        (at as usize, for_bits.to_le_bytes().map(|byte| 1 << (byte % 64)))
    }
}

/// A step of SplitMix64, which draws more independent bits from a group than it has.
fn mix(mut bits: u64) -> u64 {
    bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl fmt::Debug for Sieve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sieve")
            .field("bytes", &self.bytes())
            .field("expected_groups", &self.expected_groups)
            .field("groups", &self.groups)
            .finish()
    }
}
