//! The latest progress of each subject of an operation, so that none is reported twice.

use std::collections::BTreeMap;

use crate::proto::Progress;

const SUBJECTS_SHOWN: usize = 10;

#[derive(Default)]
pub struct ProgressTable {
    /// Whether each subject is pending, and its message. The headline's subject sorts first.
    latest: BTreeMap<String, (bool, String)>,
    /// Progress that has been noted, and is to be stored with the next commit.
    pub deferred: Vec<Progress>,
}

impl ProgressTable {
    /// Records `progress`, and returns whether it differs from the subject's last report.
    pub fn note(&mut self, progress: &Progress) -> bool {
        let state = (progress.pending, progress.message.clone());
        self.latest.insert(progress.subject.clone(), state.clone()) != Some(state)
    }

    pub fn is_news(&self, progress: &Progress) -> bool {
        let latest = self.latest.get(&progress.subject);
        latest.is_none_or(|(pending, message)| {
            (*pending, message) != (progress.pending, &progress.message)
        })
    }

    pub fn is_pending(&self, subject: &str) -> bool {
        self.latest.get(subject).is_some_and(|(pending, _)| *pending)
    }

    pub fn pending_subjects(&self) -> impl Iterator<Item = &str> {
        self.pending().map(|(subject, _)| subject)
    }

    /// What the operation is waiting for, in one line.
    pub fn outstanding(&self) -> String {
        let describe = |(subject, message): (&str, &str)| match subject {
            "" => message.to_owned(),
            _ => format!("{subject}: {message}"),
        };
        let mut parts: Vec<String> = self.pending().take(SUBJECTS_SHOWN).map(describe).collect();
        let hidden = self.pending().count() - parts.len();
        if hidden > 0 {
            parts.push(format!("and {hidden} more"));
        }
        parts.join("; ")
    }

    fn pending(&self) -> impl Iterator<Item = (&str, &str)> {
        let pending = self.latest.iter().filter(|(_, (pending, _))| *pending);
        pending.map(|(subject, (_, message))| (subject.as_str(), message.as_str()))
    }
}
