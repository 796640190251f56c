//! Seeded randomness, so that a failing case can be run again.

use std::ops::Range;

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    /// The seeds to run: `CHARMLINE_SEEDS`, written `FROM..TO`, or else `0..usual`.
    pub fn seeds(usual: u64) -> Range<u64> {
        let Ok(range) = std::env::var("CHARMLINE_SEEDS") else { return 0..usual };
        let (from, to) = range.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}
