//! Gathers the evidence on what kept a wait from ending well.
//!
//! Each observation names its suspects, which costs no call. Only a failure has them followed up.

use std::sync::Arc;

use formats::shorten;
use futures::FutureExt;
use futures::future::join_all;
use juju::{LogFilter, Model};
use kubernetes::{Collection, Culprit, Filter, Inquiry};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{Site, verdicts};
use crate::engine::Diagnoser;
use crate::proto::{
    ContainerExit, Diagnosis, DiagnosisEntry, Finding, MachineStatus, Progress, finding, progress,
};
use crate::redaction::Redactor;
use crate::{proto, views};

pub const MAX_SUSPECTS: usize = 3;
const MAX_FINDINGS: usize = 10;
const MAX_HISTORY: usize = 10;
const MAX_LOG_ENTRIES: usize = 20;
const MAX_LOG_BYTES: usize = 8 << 10;
const MAX_TEXT_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It ends the wait.
    Fatal,
    Failing,
    Pending,
}

/// A subject that a wait is waiting for.
#[derive(Clone)]
pub struct Suspect {
    pub severity: Severity,
    pub progress: Arc<Progress>,
    pub trail: Trail,
}

/// Where there is more to learn of a suspect.
#[derive(Clone)]
pub enum Trail {
    None,
    Unit { model: Arc<Model>, redactor: Arc<Redactor>, machine: Option<Box<MachineStatus>> },
    Object { site: Site, cluster: String, collection: Collection },
}

/// The way to diagnose the worst of these suspects.
pub fn of<'a>(suspects: impl Iterator<Item = &'a Suspect>) -> Option<Diagnoser> {
    let mut suspects: Vec<_> = suspects.collect();
    suspects.sort_by_key(|suspect| suspect.severity);
    let worst: Vec<_> = suspects.into_iter().take(MAX_SUSPECTS).cloned().collect();
    if worst.is_empty() {
        return None;
    }
    Some(Box::new(|deadline| gather(worst, deadline).boxed()))
}

async fn gather(suspects: Vec<Suspect>, deadline: Instant) -> Diagnosis {
    let mut all = Diagnosis::default();
    for part in join_all(suspects.into_iter().map(|suspect| suspect.follow_up(deadline))).await {
        for finding in part.findings {
            if all.findings.iter().all(|earlier| earlier.subject != finding.subject) {
                all.findings.push(finding);
            }
        }
        all.gaps.extend(part.gaps);
    }
    all.findings.truncate(MAX_FINDINGS);
    all.gaps.truncate(MAX_FINDINGS);
    all
}

impl Suspect {
    pub fn plain(progress: Arc<Progress>) -> Self {
        Self { severity: Severity::Pending, progress, trail: Trail::None }
    }

    async fn follow_up(self, deadline: Instant) -> Diagnosis {
        let own = finding(Arc::unwrap_or_clone(self.progress));
        match self.trail {
            Trail::None => {
                bounded(Diagnosis { findings: vec![own], gaps: Vec::new() }, Redactor::NONE)
            }
            Trail::Unit { model, redactor, machine } => {
                let own = Finding { machine: machine.map(|machine| *machine), ..own };
                bounded(of_unit(&model, own, deadline).await, &redactor)
            }
            Trail::Object { site, cluster, collection } => bounded(
                of_object(&site, &cluster, &collection, own, deadline).await,
                &site.redactor,
            ),
        }
    }
}

fn finding(Progress { subject, message, detail, .. }: Progress) -> Finding {
    let detail = match detail {
        Some(progress::Detail::Unit(unit)) => Some(finding::Detail::Unit(*unit)),
        Some(progress::Detail::Object(object)) => Some(finding::Detail::Object(*object)),
        _ => None,
    };
    Finding { subject, message, detail, ..Finding::default() }
}

async fn of_unit(model: &Model, mut own: Finding, deadline: Instant) -> Diagnosis {
    let Some(finding::Detail::Unit(unit)) = &own.detail else { return Diagnosis::default() };
    let log = async {
        let mut log = model.debug_log(LogFilter::last(&unit.name, MAX_LOG_ENTRIES as u32)).await?;
        let mut entries = Vec::new();
        while let Some(record) = log.next().await? {
            entries.push(entry(record.time, record.level, record.message));
        }
        Ok(entries)
    };
    let history = async {
        let states = model.unit_history(&unit.name, MAX_HISTORY as u32).await?.into_iter();
        Ok(states.map(|past| entry(past.state.since, past.state.status, past.state.info)).collect())
    };
    let (log, history) = tokio::join!(timeout_at(deadline, log), timeout_at(deadline, history));

    let mut gaps = Vec::new();
    let mut keep = |what: &str, read: Result<Result<_, juju::Error>, _>| {
        let cause = match read {
            Ok(Ok(entries)) => return entries,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer came in time".to_owned(),
        };
        gaps.push(format!("cannot read the {what} of {}: {cause}", own.subject));
        Vec::new()
    };
    (own.log, own.history) = (keep("log", log), keep("history", history));
    // Status shows no error while Juju retries the hook, nor after Juju 4 has overwritten it.
    let past = own.history.iter().rev().take_while(|past| past.label != "idle");
    let texts = [&own.message].into_iter().chain(past.map(|past| &past.text));
    own.failed_hook = texts.filter_map(|text| failed_hook(text)).next().unwrap_or_default();
    Diagnosis { findings: vec![own], gaps }
}

/// Reads `hook failed: "install"`, wherever it stands in the text.
fn failed_hook(text: &str) -> Option<String> {
    Some(text.split_once("hook failed: \"")?.1.split_once('"')?.0.to_owned())
}

async fn of_object(
    site: &Site,
    cluster: &str,
    collection: &Collection,
    own: Finding,
    deadline: Instant,
) -> Diagnosis {
    let Some(finding::Detail::Object(object)) = &own.detail else { return Diagnosis::default() };
    let mut inquiry = Inquiry::new(&site.cluster, site.rules.clone(), deadline);
    inquiry.only_namespace = collection.namespace.clone().filter(|_| site.is_confined);
    let culprits = inquiry.examine(collection, &object.name).await;
    let mut findings: Vec<_> = culprits.into_iter().map(|it| of_culprit(it, cluster)).collect();
    // The target comes last. The wait's verdict on it stands, as that knows what was asked.
    let Finding { subject, message, detail, .. } = own;
    let evidence = findings.pop().unwrap_or_default();
    findings.push(Finding { subject, message, detail, ..evidence });
    Diagnosis { findings, gaps: inquiry.gaps() }
}

fn of_culprit(
    Culprit { collection, name, health, warnings, crash }: Culprit,
    cluster: &str,
) -> Finding {
    let identity = json!({
        "apiVersion": collection.kind.api_version(), "kind": collection.kind.name,
        "metadata": {"namespace": collection.namespace, "name": name},
    });
    let subject = verdicts::subject(&collection, &Filter::Name(name), cluster);
    let mut found = finding(verdicts::report(subject, views::object(&identity, health)));
    found.history = warnings.into_iter().map(|it| entry(it.time, it.reason, it.message)).collect();
    if let Some(crash) = crash {
        let lines = crash.last_lines.into_iter();
        found.log = lines.map(|line| entry(None, String::new(), line)).collect();
        let exit_code = crash.exit_code.try_into().unwrap_or(i32::MAX);
        found.crash =
            Some(ContainerExit { container: crash.container, exit_code, reason: crash.reason });
    }
    found
}

fn entry(time: Option<jiff::Timestamp>, label: String, text: String) -> DiagnosisEntry {
    DiagnosisEntry { time: time.map(proto::timestamp), label, text }
}

/// Redacts each text before cutting it, since a secret that was cut would not be recognised.
fn bounded(mut diagnosis: Diagnosis, redactor: &Redactor) -> Diagnosis {
    let clean = |text: &mut String| *text = shorten(&redactor.scrub(text), MAX_TEXT_BYTES);
    diagnosis.gaps.iter_mut().for_each(clean);
    for Finding { message, detail, machine, history, log, .. } in &mut diagnosis.findings {
        clean(message);
        match detail {
            Some(finding::Detail::Object(object)) => clean(&mut object.message),
            Some(finding::Detail::Unit(unit)) => {
                unit.workload.iter_mut().for_each(|workload| clean(&mut workload.message));
                unit.agent.iter_mut().for_each(|agent| clean(&mut agent.message));
            }
            None => {}
        }
        if let Some(machine) = machine {
            clean(&mut machine.message);
            clean(&mut machine.instance_message);
        }
        history.drain(..history.len().saturating_sub(MAX_HISTORY));
        history.iter_mut().for_each(|entry| clean(&mut entry.text));
        *log = tail(std::mem::take(log), redactor);
    }
    diagnosis
}

/// The end of a log. A long entry loses its start, since a traceback ends with its point.
fn tail(log: Vec<DiagnosisEntry>, redactor: &Redactor) -> Vec<DiagnosisEntry> {
    let mut room = MAX_LOG_BYTES;
    let fit = |mut entry: DiagnosisEntry| {
        let (text, limit) = (redactor.scrub(&entry.text), room.min(MAX_LOG_BYTES / 2));
        entry.text = if text.len() <= limit {
            text
        } else {
            let start = text.ceil_char_boundary(text.len() - limit.checked_sub("...".len())?);
            format!("...{}", &text[start..])
        };
        room -= entry.text.len();
        Some(entry)
    };
    let mut kept: Vec<_> = log.into_iter().rev().take(MAX_LOG_ENTRIES).map_while(fit).collect();
    kept.reverse();
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_end_within_the_limit_and_no_part_of_a_secret() {
        let secret = "s3cret".repeat(2000);
        let long = |end: &str| entry(None, String::new(), format!("{}{end}", "é".repeat(9000)));
        let log = vec![long("first"), long("second"), long(&secret), long("the point")];
        let kept = tail(log, &Redactor::among([&json!(secret)]));
        assert!(kept.iter().map(|entry| entry.text.len()).sum::<usize>() <= MAX_LOG_BYTES);
        let ends: Vec<_> = kept.iter().map(|entry| entry.text.replace('é', "")).collect();
        assert_eq!(ends, ["...[redacted]", "...the point"]);
    }
}
