//! The subjects of several targets as one list, kept up at a cost that follows the changes alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::Subjects;
use crate::proto::Progress;

#[derive(Default)]
pub struct Board {
    /// Each subject's state according to each target that names it, by the target's index.
    states: HashMap<String, Vec<(usize, Arc<Progress>)>>,
    /// The subjects of each target.
    members: HashMap<usize, HashSet<String>>,
    /// The subjects that have been posted or withdrawn since the last report, and in what order.
    touched: HashMap<String, usize>,
}

impl Board {
    pub fn post(&mut self, target: usize, subjects: Subjects) {
        let (present, gone) = match subjects {
            Subjects::All(all) => {
                (all, self.members.remove(&target).into_iter().flatten().collect())
            }
            Subjects::Changed { present, gone } => (present, gone),
        };
        for progress in &present {
            self.touch(&progress.subject);
        }
        for subject in gone.iter().chain(present.iter().map(|progress| &progress.subject)) {
            self.withdraw(target, subject);
        }
        for progress in present {
            self.members.entry(target).or_default().insert(progress.subject.clone());
            let states = self.states.entry(progress.subject.clone()).or_default();
            states.reserve_exact(1);
            states.push((target, progress));
        }
    }

    pub fn has(&self, subject: &str) -> bool {
        self.states.contains_key(subject)
    }

    /// The subjects that have gone since the last call, and the states of those that were posted.
    pub fn take_changes(&mut self) -> (Vec<String>, Vec<Progress>) {
        let touched = std::mem::take(&mut self.touched).into_iter();
        let in_order: BTreeMap<_, _> = touched.map(|(subject, place)| (place, subject)).collect();
        let (mut gone, mut present) = (Vec::new(), Vec::new());
        for subject in in_order.into_values() {
            // Two targets can name one object. Then it is pending if either waits for it.
            let states = self.states.get(&subject).into_iter().flatten();
            match states.min_by_key(|(target, progress)| (!progress.pending, *target)) {
                Some((_, progress)) => present.push(Progress::clone(progress)),
                None => gone.push(subject),
            }
        }
        present.sort_by_key(|progress| !progress.pending);
        (gone, present)
    }

    fn withdraw(&mut self, target: usize, subject: &str) {
        self.touch(subject);
        self.members.entry(target).or_default().remove(subject);
        if let Some(states) = self.states.get_mut(subject) {
            states.retain(|(other, _)| *other != target);
            if states.is_empty() {
                self.states.remove(subject);
            }
        }
    }

    fn touch(&mut self, subject: &str) {
        let place = self.touched.len();
        self.touched.entry(subject.to_owned()).or_insert(place);
    }
}
