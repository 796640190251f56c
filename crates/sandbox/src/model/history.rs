//! The statuses that a unit has had.

use std::collections::VecDeque;

use super::Status;

const MAX_ENTRIES: usize = 1000;

#[derive(Default)]
pub struct History(VecDeque<(Reporter, Status)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reporter {
    Agent,
    Workload,
}

impl History {
    /// Oldest first.
    pub fn entries(&self) -> impl Iterator<Item = &(Reporter, Status)> {
        self.0.iter()
    }

    pub(super) fn record(&mut self, reporter: Reporter, status: &Status) {
        if self.0.len() >= MAX_ENTRIES {
            self.0.pop_front();
        }
        self.0.push_back((reporter, status.clone()));
    }
}
