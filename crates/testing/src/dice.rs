//! The choices behind a generated case. proptest makes them, and shrinks those of a case that fails.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

const CHOICES: usize = 1024;

/// Zero is the plainest choice, which shrinking tends to. It is also what follows the last.
#[derive(Clone, Debug)]
pub struct Dice(std::vec::IntoIter<u32>);

impl Dice {
    /// From `CHARMLINE_SEEDS`, written `FROM..TO`, or else the first few.
    pub fn seeds(usual: u64) -> Range<u64> {
        let Ok(range) = std::env::var("CHARMLINE_SEEDS") else { return 0..usual };
        let (from, to) = range.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    }

    /// For a case that is too slow to shrink.
    pub fn seeded(seed: u64) -> Self {
        strategy().new_tree(&mut runner(seed)).unwrap().current()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next().unwrap_or(0) as usize % bound
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == chances - 1
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}

pub(crate) fn strategy() -> impl Strategy<Value = Dice> {
    vec(any::<u32>(), CHOICES).prop_map(|choices| Dice(choices.into_iter()))
}

/// Runs one case, so that a seed is enough to run it again.
pub(crate) fn runner(seed: u64) -> TestRunner {
    let config = Config {
        cases: 1,
        max_shrink_iters: 20_000,
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new_with_rng(
        config,
        TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
    )
}
