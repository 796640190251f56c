//! Shows an operation's events: live on a terminal, and as plain lines or JSON when piped.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::{Format, complain, describe_result, escape_controls, json, say};
use crate::proto::operation_event::Body;
use crate::proto::{OperationEvent, Progress};

const PENDING_SHOWN: usize = 12;

pub struct EventPrinter {
    format: Format,
    live: Option<Live>,
    /// While this is set, nothing is printed, and the warnings are gathered in it.
    pub held_warnings: Option<Vec<String>>,
}

/// A terminal display that keeps pending items at the bottom, while other lines scroll above.
struct Live {
    spinner: ProgressBar,
    pending: BTreeMap<String, String>,
}

impl EventPrinter {
    pub fn new(format: Format) -> Self {
        let live = (format == Format::Text && io::stdout().is_terminal()).then(Live::new);
        Self { format, live: live.filter(|live| !live.spinner.is_hidden()), held_warnings: None }
    }

    pub fn silent() -> Self {
        Self { format: Format::Text, live: None, held_warnings: Some(Vec::new()) }
    }

    pub fn print(&mut self, event: &OperationEvent) -> anyhow::Result<()> {
        if let Some(warnings) = &mut self.held_warnings {
            if let Some(Body::Log(line)) = &event.body {
                warnings.push(line.text.clone());
            }
            return Ok(());
        }
        let line = match &event.body {
            None | Some(Body::Heartbeat(_)) => return Ok(()),
            Some(Body::Started(_)) if self.format == Format::Id => event.operation_id.clone(),
            Some(_) if self.format == Format::Id => return Ok(()),
            Some(_) if self.format == Format::Json => json(event)?,
            Some(Body::Started(started)) if started.dry_run => {
                format!(
                    "{} {} (dry run, operation {})",
                    started.kind, started.target, event.operation_id
                )
            }
            Some(Body::Started(started)) => {
                format!("{} {} (operation {})", started.kind, started.target, event.operation_id)
            }
            Some(Body::Progress(progress)) => {
                match self.live.as_mut().map(|live| live.hold(progress)) {
                    Some(true) => return Ok(()),
                    _ => format!("  {}", describe(progress)),
                }
            }
            Some(Body::Log(line)) if line.source.is_empty() => format!("  warning: {}", line.text),
            Some(Body::Log(line)) => format!("  {} | {}", line.source, line.text),
            Some(Body::Outcome(outcome)) => match &outcome.result {
                Some(result) => describe_result(result),
                None => return Ok(()),
            },
        };
        self.above_spinner(|| say(line))
    }

    pub fn notice(&self, text: &str) {
        self.above_spinner(|| complain(text));
    }

    fn above_spinner<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.live {
            Some(live) => live.spinner.suspend(print),
            None => print(),
        }
    }
}

impl Live {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
        let spinner = spinner.with_style(style).with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(100));
        Self { spinner, pending: BTreeMap::new() }
    }

    /// Updates the pending items, and returns whether this subject is still among them.
    fn hold(&mut self, progress: &Progress) -> bool {
        if progress.pending {
            self.pending.insert(progress.subject.clone(), escape_controls(&describe(progress)));
        } else {
            self.pending.remove(&progress.subject);
        }
        let shown: Vec<&str> =
            self.pending.values().take(PENDING_SHOWN).map(String::as_str).collect();
        self.spinner.set_message(shown.join("\n  "));
        progress.pending
    }
}

fn describe(progress: &Progress) -> String {
    match progress.subject.as_str() {
        "" => progress.message.clone(),
        subject => format!("{subject}: {}", progress.message),
    }
}
