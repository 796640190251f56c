//! A diagnosis, for people. The cause is its first line.

use crate::proto::{self, Diagnosis, DiagnosisEntry, Finding};
use crate::views::in_words;

pub fn describe_diagnosis(Diagnosis { findings, gaps }: &Diagnosis) -> String {
    let mut lines = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let lead = if index == 0 { "cause" } else { "also" };
        lines.push(format!("{lead}: {}: {}", finding.subject, finding.message));
        lines.extend(evidence(finding).into_iter().map(|line| format!("  {line}")));
    }
    lines.extend(gaps.iter().map(|gap| format!("note: {gap}")));
    lines.join("\n")
}

fn evidence(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(crash) = &finding.crash {
        let exit = format!("container {} exited with code {}", crash.container, crash.exit_code);
        lines.push(in_words(&exit, &crash.reason));
    }
    if let Some(machine) = &finding.machine {
        let instance = in_words(&machine.instance_state, &machine.instance_message);
        lines.push(format!("machine {} is {}: {instance}", machine.id, machine.raw_state));
    }
    if finding.log_withheld {
        lines.push("log: it needs the role operator".to_owned());
    }
    let is_unit = matches!(finding.detail, Some(proto::finding::Detail::Unit(_)));
    let history = if is_unit { "history:" } else { "warnings:" };
    for (heading, entries) in [("log:", &finding.log), (history, &finding.history)] {
        lines.extend((!entries.is_empty()).then(|| heading.to_owned()));
        lines.extend(entries.iter().map(entry));
    }
    lines
}

fn entry(DiagnosisEntry { time, label, text }: &DiagnosisEntry) -> String {
    let time = time.and_then(proto::from_timestamp).map(|time| time.strftime("%TZ").to_string());
    let parts = [time.as_deref().unwrap_or_default(), label, text];
    let line = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ");
    format!("  {}", line.replace('\n', "\n      "))
}
