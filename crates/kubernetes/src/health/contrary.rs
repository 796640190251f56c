//! What overrules a claim to be ready, in a kind with no rule of its own. Controllers often keep
//! `Ready` true for the old version while another part of the status tells of the new one.

use serde_json::Value;

use super::Verdict::{Degraded, Progressing, Suspended};
use super::object::Condition;
use super::{Health, Object, Verdict};

const PAUSED: [&str; 4] = ["paused", "suspended", "stopped", "hibernation"];
const FAILING: [&str; 8] =
    ["degraded", "error", "failed", "failing", "failure", "fallback", "invalid", "unhealthy"];
const UNDER_WAY: [&str; 10] = [
    "creating",
    "deleting",
    "disrupting",
    "initializing",
    "migrating",
    "pending",
    "provisioning",
    "restarting",
    "updating",
    "upgrading",
];
/// Lists with these words in their names tell of the past.
const PAST: [&str; 5] = ["history", "last", "previous", "recent", "runs"];

pub fn find(object: Object) -> Option<Health> {
    let conditions = object.conditions().filter(|condition| condition.stale().is_none());
    let by_conditions = conditions.filter_map(|it| Some(it.explains(meaning(it)?)));
    let all =
        by_conditions.chain(by_fields(object)).chain(by_parts(object)).chain(by_counts(object));
    all.min_by_key(|health| {
        [Suspended, Degraded].iter().position(|it| *it == health.verdict).unwrap_or(2)
    })
}

fn meaning(condition: Condition) -> Option<Verdict> {
    let reason = condition.reason();
    match (condition.kind(), condition.is_true()) {
        // These are a Deployment's conventions, which many controllers follow.
        ("Progressing", true) => reason.ends_with("Updated").then_some(Progressing),
        ("Progressing", false)
            if reason.ends_with("DeadlineExceeded") || reason.ends_with("Aborted") =>
        {
            Some(Degraded)
        }
        ("Accepted" | "ResolvedRefs", false) => condition.is_false().then_some(Degraded),
        (_, false) => None,
        (kind, true) => match words(kind).as_slice() {
            [first, ..] if ["no", "not"].contains(&first.as_str()) => None,
            [.., before, _] if ["no", "not", "on"].contains(&before.as_str()) => None,
            [first, ..] if ["failed", "invalid"].contains(&first.as_str()) => Some(Degraded),
            [.., last] => of_word(last),
            [] => None,
        },
    }
}

/// Fields such as `phase`, `health` and `lastOperationStatus`.
fn by_fields(object: Object<'_>) -> impl Iterator<Item = Health> {
    members(object).filter_map(|(key, value)| {
        let (name, value) = (words(key), value.as_str()?);
        let verdict = match (name.last()?.as_str(), value.to_lowercase().as_str()) {
            ("health", "red") => Degraded,
            ("health" | "phase" | "state" | "status", "progressing") => Progressing,
            ("health" | "phase" | "state" | "status", word) if name.len() == 1 => of_word(word)?,
            _ => return None,
        };
        Some(verdict.because(reason_for(verdict), format!("status.{key} is {value}")))
    })
}

/// The entries of a list in the status that have a phase of their own.
fn by_parts(object: Object<'_>) -> impl Iterator<Item = Health> {
    let current = members(object)
        .filter(|(key, _)| !words(key).iter().any(|word| PAST.contains(&word.as_str())));
    current.flat_map(|(key, list)| {
        Object(list).items("").filter_map(move |part| {
            let phase = part.text("/phase");
            let verdict = of_word(&phase.to_lowercase()).filter(|it| *it != Suspended)?;
            Some(verdict.because(
                reason_for(verdict),
                format!("the phase of one of status.{key} is {phase}"),
            ))
        })
    })
}

fn by_counts(object: Object) -> Option<Health> {
    let wanted = object.number("/spec/replicas")?;
    [("/status/updatedReplicas", "updated"), ("/status/readyReplicas", "ready")]
        .into_iter()
        .find_map(|(field, state)| {
            let count = object.number(field).filter(|count| *count < wanted)?;
            Some(
                Progressing
                    .because("RollingOut", format!("{count} of {wanted} replicas are {state}")),
            )
        })
}

fn of_word(word: &str) -> Option<Verdict> {
    let kinds = [(&PAUSED[..], Suspended), (&FAILING, Degraded), (&UNDER_WAY, Progressing)];
    kinds.into_iter().find_map(|(words, verdict)| words.contains(&word).then_some(verdict))
}

fn reason_for(verdict: Verdict) -> &'static str {
    match verdict {
        Suspended => "Suspended",
        Degraded => "Failing",
        _ => "NotReady",
    }
}

fn members(object: Object<'_>) -> impl Iterator<Item = (&String, &Value)> {
    object.get("/status").as_object().into_iter().flatten()
}

/// The words of a name in CamelCase, in lower case, and without any domain before a slash.
fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for letter in name.rsplit('/').next().unwrap_or_default().chars() {
        match words.last_mut() {
            Some(word) if !letter.is_uppercase() => word.push(letter),
            _ => words.push(letter.to_lowercase().collect()),
        }
    }
    words
}
