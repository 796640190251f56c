//! Runs a property test over many seeds, in a process whose memory is limited.

use std::cell::{Cell, RefCell};
use std::process::Command;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::dice::{self, Dice};

const CONFINED: &str = "CHARMLINE_TEST_IS_CONFINED";
const MAX_MEMORY_BYTES: u64 = 256 << 20;

/// Runs the calling test again in a process of its own, which the kernel denies more memory than
/// [`MAX_MEMORY_BYTES`]. An overflow of the stack ends only that process too.
pub fn confined(test: impl FnOnce()) {
    if env::var_os(CONFINED).is_some() {
        for (resource, limit) in [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Core, 0)] {
            setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).unwrap();
        }
        return test();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(CONFINED, "1");
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let seed = printed.lines().rfind(|line| line.starts_with("seed ")).unwrap_or("no seed");
    assert!(printed.contains(" 1 passed"), "{seed}: {}", String::from_utf8_lossy(&output.stderr));
}

/// `case` returns whether its input was accepted. Both outcomes must occur, or the
/// inputs prove little.
pub fn for_each_seed(usual: u64, case: impl FnMut(&mut Dice) -> bool) {
    let case = RefCell::new(case);
    confined(|| {
        let accepted = Dice::seeds(usual).map(|seed| {
            println!("seed {seed}");
            let is_accepted = Cell::new(false);
            let verdict = dice::runner(seed).run(&dice::strategy(), |mut dice| {
                is_accepted.set(case.borrow_mut()(&mut dice));
                Ok(())
            });
            verdict.unwrap_or_else(|failure| panic!("{failure}"));
            is_accepted.get()
        });
        let (all, accepted) = accepted
            .fold((0, 0), |(all, yes), was_accepted| (all + 1, yes + u64::from(was_accepted)));
        assert!(all < usual || (1..all).contains(&accepted), "{accepted} of {all} were accepted");
    });
}

#[test]
#[cfg(target_os = "linux")]
#[should_panic(expected = "memory allocation of")]
fn a_case_that_takes_too_much_memory_fails() {
    confined(|| drop(std::hint::black_box(vec![1_u8; MAX_MEMORY_BYTES as usize])));
}
