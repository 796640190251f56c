//! Puts the YAML reader's complaints in a bundle's terms.

use super::findings::{Findings, Place};
use crate::complaints;
use crate::yaml::{Complaint, Problem, Step};

/// Sections that describe a bundle or hold its anchors, and ask for nothing.
const INERT_SECTIONS: &[&str] =
    &["name", "docs", "issues", "source", "website", "tags", "variables"];

/// Reports a complaint as an error or a warning. `file` is the place of the document's file.
pub fn report(complaint: &Complaint, file: &Place, findings: &mut Findings) {
    let (section, entry) = match complaint.path.as_slice() {
        [Step::Key(section), Step::Key(name), ..] => {
            (section.as_str(), entry_of(section).zip(Some(name)))
        }
        [Step::Key(section), ..] => (section.as_str(), None),
        _ => ("", None),
    };
    match entry {
        Some((kind, name)) => findings.about(kind, name),
        None => findings.about_the_whole(),
    }
    let steps = if entry.is_some() { 2 } else { 0 };
    let (place, text) = (Place { line: complaint.line, ..file.clone() }, complaint.beneath(steps));
    let key = match complaint.path.get(steps) {
        Some(Step::Key(key)) => key,
        _ => section,
    };
    match &complaint.problem {
        // By convention, keys that start with an underscore are notes for other tools.
        Problem::UnknownKey(_) if key.starts_with('_') => {}
        Problem::UnknownKey(_) if entry.is_none() && INERT_SECTIONS.contains(&key) => {}
        Problem::UnknownKey(known) => match complaints::near_miss(key, known.iter().copied()) {
            Some(meant) => {
                findings.warn(&place, format_args!("{text}; write `{meant}` if that is meant"))
            }
            None => findings.warn(&place, text),
        },
        Problem::Repeated(_) => findings.warn(&place, text),
        Problem::Form(_) => match example(key) {
            Some(value) => findings.refuse(&place, format_args!("{text}, as in `{key}: {value}`")),
            None => findings.refuse(&place, text),
        },
        Problem::Syntax(_) | Problem::PastLimit(_) => findings.refuse(&place, text),
    }
}

fn entry_of(section: &str) -> Option<&'static str> {
    match section {
        "applications" | "services" => Some("application"),
        "machines" => Some("machine"),
        "saas" => Some("saas"),
        _ => None,
    }
}

fn example(key: &str) -> Option<&'static str> {
    Some(match key {
        "applications" | "services" => "{db: {charm: postgresql, num_units: 1}}",
        "machines" => "{'0': {constraints: mem=4G}}",
        "saas" => "{db: {url: admin/data.db}}",
        "relations" => "[[web:db, db:database]]",
        "url" => "admin/data.db",
        "bundle" => "kubernetes",
        "charm" => "postgresql",
        "channel" => "14/stable",
        "revision" | "scale" | "num_units" => "3",
        "series" => "noble",
        "base" | "default-base" => "ubuntu@24.04",
        "to" => "[lxd:0, new]",
        "constraints" => "cores=2 mem=4G",
        "trust" | "expose" => "true",
        "exposed-endpoints" => "{web: {expose-to-cidrs: [10.0.0.0/8]}}",
        "options" => "{port: 80, motd: 'hello'}",
        "annotations" => "{owner: ops}",
        "resources" => "{image: nginx:1.27}",
        "storage" => "{data: 10G}",
        "devices" => "{gpu: '1,nvidia.com/gpu'}",
        "bindings" => "{db: internal}",
        "offers" => "{db: {endpoints: [database], acl: {bob: consume}}}",
        _ => return None,
    })
}
