//! The latest progress of each subject of an operation, so that none is reported twice.

use std::collections::{BTreeMap, HashMap};

use crate::proto::Progress;

const SUBJECTS_SHOWN: usize = 10;

#[derive(Default)]
pub struct ProgressTable {
    /// The messages of the subjects that are waited for. The headline's subject sorts first.
    pending: BTreeMap<String, String>,
    settled: HashMap<String, String>,
    /// Progress that has been noted, and is to be stored with the next commit.
    pub deferred: Vec<Progress>,
}

impl ProgressTable {
    /// Records `progress`, and returns whether it differs from the subject's last report.
    pub fn note(&mut self, progress: &Progress) -> bool {
        let is_news = self.is_news(progress);
        let (subject, message) = (progress.subject.clone(), progress.message.clone());
        if progress.pending {
            self.settled.remove(&subject);
            self.pending.insert(subject, message);
        } else {
            self.pending.remove(&subject);
            self.settled.insert(subject, message);
        }
        is_news
    }

    pub fn is_news(&self, Progress { subject, message, pending, .. }: &Progress) -> bool {
        let latest = if *pending { self.pending.get(subject) } else { self.settled.get(subject) };
        latest != Some(message)
    }

    pub fn is_pending(&self, subject: &str) -> bool {
        self.pending.contains_key(subject)
    }

    pub fn pending_subjects(&self) -> impl Iterator<Item = &str> {
        self.pending.keys().map(String::as_str)
    }

    /// What the operation is waiting for, in one line.
    pub fn outstanding(&self) -> String {
        let describe = |(subject, message): (&String, &String)| match subject.as_str() {
            "" => message.to_owned(),
            _ => format!("{subject}: {message}"),
        };
        let mut parts: Vec<String> =
            self.pending.iter().take(SUBJECTS_SHOWN).map(describe).collect();
        let hidden = self.pending.len() - parts.len();
        if hidden > 0 {
            parts.push(format!("and {hidden} more"));
        }
        parts.join("; ")
    }
}
