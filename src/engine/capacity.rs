//! How many operations a replica runs, and for whom.
//!
//! A slot is reserved before a request is planned, so the limit holds however many arrive at once.
//! No caller can take all of the slots from the others, and removals have some room of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::failure::{Failure, Reason};

/// Removals may exceed the limit by a tenth, and by at least this many.
const LEAST_ROOM_FOR_REMOVALS: usize = 4;

pub(super) struct Capacity {
    limit: usize,
    /// A lone caller has nobody to leave room for.
    is_shared: AtomicBool,
    held: Arc<Mutex<Held>>,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_caller: HashMap<String, usize>,
}

/// One operation's place. Dropping it frees the place.
pub(super) struct Slot {
    caller: String,
    held: Arc<Mutex<Held>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Ordinary,
    Removal,
    /// Work that was accepted earlier: a resumed operation, or a part of another.
    Accepted,
}

impl Capacity {
    pub fn new(limit: usize, is_shared: bool) -> Self {
        Self { limit, is_shared: is_shared.into(), held: Arc::default() }
    }

    pub fn set_shared(&self, is_shared: bool) {
        self.is_shared.store(is_shared, Ordering::Relaxed);
    }

    /// A caller gets a slot while it holds fewer than are free. So the first can take half of them,
    /// the next half of the rest, and so on.
    pub fn reserve(&self, caller: &str, priority: Priority) -> Result<Slot, Failure> {
        let limit = self.limit;
        let mut held = self.held.lock();
        let own = held.by_caller.get(caller).copied().unwrap_or(0);
        let free = limit.saturating_sub(held.total);
        let has_room = match priority {
            Priority::Ordinary => {
                free > if self.is_shared.load(Ordering::Relaxed) { own } else { 0 }
            }
            Priority::Removal => held.total < limit + LEAST_ROOM_FOR_REMOVALS.max(limit / 10),
            Priority::Accepted => true,
        };
        if !has_room {
            let whole =
                format!("the limit of {limit} running operations (--max-running-operations)");
            let problem = match free {
                0 => format!("{whole} is reached"),
                _ => format!("caller {caller} has {own} running, which is its share of {whole}"),
            };
            return Err(Reason::LimitExceeded
                .because(format!("{problem}; cancel some, or try again later")));
        }
        held.total += 1;
        held.by_caller.insert(caller.to_owned(), own + 1);
        Ok(Slot { caller: caller.to_owned(), held: self.held.clone() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        held.total -= 1;
        if let Some(own) = held.by_caller.remove(&self.caller).filter(|own| *own > 1) {
            held.by_caller.insert(std::mem::take(&mut self.caller), own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(capacity: &Capacity, caller: &str, priority: Priority) -> Vec<Slot> {
        std::iter::from_fn(|| capacity.reserve(caller, priority).ok()).collect()
    }

    #[test]
    fn each_caller_leaves_room_for_the_next_and_removals_have_their_own() {
        let capacity = Capacity::new(48, true);
        let taken = ["a", "b", "c"].map(|caller| all(&capacity, caller, Priority::Ordinary));
        assert_eq!(taken.each_ref().map(Vec::len), [24, 12, 6]);
        assert_eq!(all(&capacity, "a", Priority::Removal).len(), 6 + 4);
        drop(taken);
        assert_eq!(all(&capacity, "c", Priority::Ordinary).len(), 24);
    }

    #[test]
    fn a_lone_caller_has_the_whole_limit() {
        assert_eq!(all(&Capacity::new(48, false), "a", Priority::Ordinary).len(), 48);
    }
}
