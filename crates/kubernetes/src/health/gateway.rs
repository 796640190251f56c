//! The Gateway API, whose conditions are also on each listener, parent and ancestor.

use super::Verdict::{Degraded, Progressing, Ready};
use super::object::Condition;
use super::{Health, Object, exists, unobserved};

pub fn assess(object: Object) -> Option<Health> {
    if object.group() != "gateway.networking.k8s.io" {
        return None;
    }
    let needed = match object.kind() {
        "ReferenceGrant" => return Some(exists()),
        "Gateway" => "Programmed",
        _ => "Accepted",
    };
    let own: Vec<_> = object.conditions().collect();
    let mut parents = object.nested_conditions(&["/status/parents", "/status/ancestors"]);
    // A controller leaves its entry behind when the route stops naming its gateway.
    if object.is_set("/status/parents") && parents.iter().any(|parent| is_current(parent)) {
        parents.retain(|parent| is_current(parent) || parent.is_empty());
    }
    let listeners = object.nested_conditions(&["/status/listeners"]);
    let all = own.iter().chain(parents.iter().chain(&listeners).flatten());
    let trouble =
        all.filter_map(|condition| trouble(*condition)).min_by_key(|it| it.verdict != Degraded);

    let reports = if parents.is_empty() { vec![own] } else { parents };
    let named = |conditions: &Vec<Condition>| conditions.iter().any(|it| it.kind() == needed);
    let unreported = reports.iter().filter(|conditions| !named(conditions)).count();
    // A route has an entry for each of its parents once all have seen it.
    let is_complete = unreported == 0 && reports.len() >= object.items("/spec/parentRefs").count();
    Some(trouble.unwrap_or_else(|| {
        if is_complete { Ready.because(needed, format!("{needed} is True")) } else { unobserved() }
    }))
}

fn is_current(conditions: &[Condition]) -> bool {
    !conditions.is_empty() && conditions.iter().all(|condition| condition.stale().is_none())
}

fn trouble(condition: Condition) -> Option<Health> {
    let verdict = match (condition.kind(), condition.is_true()) {
        ("Conflicted" | "PartiallyInvalid", true) => Degraded,
        ("Accepted" | "ResolvedRefs", false) if condition.is_false() => Degraded,
        ("Programmed", false) if condition.reason() == "Invalid" => Degraded,
        ("Accepted" | "ResolvedRefs" | "Programmed", false) => Progressing,
        ("Accepted" | "ResolvedRefs" | "Programmed", true) => return condition.stale(),
        _ => return None,
    };
    Some(condition.means(verdict))
}
