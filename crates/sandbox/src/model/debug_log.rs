//! What charms printed and logged. It may hold secrets, so it stays in memory and out of tracing.

use std::collections::VecDeque;

use jiff::Timestamp;
use tokio::sync::watch;

const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 4096;

#[derive(Default)]
pub struct DebugLog(watch::Sender<VecDeque<Record>>);

#[derive(Clone)]
pub struct Record {
    /// Counts from 1.
    pub number: u64,
    pub time: Timestamp,
    pub unit: String,
    pub level: Level,
    pub source: Source,
    pub message: String,
}

#[derive(Clone)]
pub enum Source {
    /// The controller's own machine, and not a unit.
    Controller,
    Agent,
    JujuLog,
    /// What the hook of this name printed.
    Hook(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Critical,
}

impl DebugLog {
    pub fn append(&self, unit: &str, level: Level, source: &Source, text: &str) {
        self.0.send_modify(|records| {
            for line in text.lines() {
                records.push_back(Record {
                    number: records.back().map_or(0, |last| last.number) + 1,
                    time: Timestamp::now(),
                    unit: unit.to_owned(),
                    level,
                    source: source.clone(),
                    message: line[..line.floor_char_boundary(MAX_LINE_BYTES)].to_owned(),
                });
                if records.len() > MAX_LINES {
                    records.pop_front();
                }
            }
        });
    }

    pub fn after(&self, number: u64) -> Vec<Record> {
        self.0.borrow().iter().skip_while(|record| record.number <= number).cloned().collect()
    }

    pub async fn grown_beyond(&self, number: u64) {
        let has_grown =
            |all: &VecDeque<Record>| all.back().is_some_and(|record| record.number > number);
        let _ = self.0.subscribe().wait_for(has_grown).await;
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |Record { unit, level, source, message, .. }: &Record| match source {
            Source::Controller => None,
            Source::Agent => Some(format!("{unit} agent: {message}")),
            Source::JujuLog => Some(format!("{unit} {}: {message}", level.name())),
            Source::Hook(hook) => Some(format!("{unit} {hook}: {message}")),
        };
        self.0.borrow().iter().filter_map(line).collect()
    }
}

impl Record {
    pub fn module(&self) -> String {
        match &self.source {
            Source::Controller => "juju.services.status-history".to_owned(),
            Source::Agent => "juju.worker.uniter.operation".to_owned(),
            Source::JujuLog => format!("unit.{}.juju-log", self.unit),
            Source::Hook(hook) => format!("unit.{}.{hook}", self.unit),
        }
    }
}

impl Level {
    pub fn parse(name: &str) -> Option<Self> {
        let all =
            [Self::Trace, Self::Debug, Self::Info, Self::Warning, Self::Error, Self::Critical];
        let name = if name.eq_ignore_ascii_case("warn") { "warning" } else { name };
        all.into_iter().find(|level| level.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Trace => "TRACE",
            Self::Debug => "DEBUG",
            Self::Info => "INFO",
            Self::Warning => "WARNING",
            Self::Error => "ERROR",
            Self::Critical => "CRITICAL",
        }
    }
}
