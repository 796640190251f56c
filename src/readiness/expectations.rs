//! Which hook each unit must run before it counts as having seen a change.
//!
//! An agent learns of a change some time after the controller has it: up to 10 s on Juju 4, and in
//! a pod only once the pod is replaced. Until then its unit looks ready. So each affected unit's
//! state is noted before the change, and the unit's history must later show the hook that the
//! change causes.

use formats::bundle::Endpoint;
use formats::names::unit_order;
use jiff::Timestamp;
use juju::status::{Detail, Status};
use serde::{Deserialize, Serialize};

/// The hooks that a change should cause. They are journalled before the change, so later versions
/// must still read this type.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Expectations(pub(super) Vec<Expectation>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Expectation {
    pub unit: String,
    pub cause: Cause,
    /// The agent's state before the change, and when it began, by the controller's clock.
    state: String,
    pub since: Timestamp,
    /// The change is forced, and the unit had a hook that had failed or still might.
    pub needs_retry: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    /// `from` is the application's charm before, which a refresh may turn out to keep.
    Refresh {
        from: String,
        resources: bool,
    },
    Config,
    /// `hook` is the end of the hook's name, such as `db-relation-joined`. It serves for storage too.
    Relation {
        hook: String,
    },
}

/// What a unit's history shows of a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Seen,
    /// The hook is sure to come, so only the operation's deadline ends the wait.
    Due,
    /// The change may cause no hook, or none that history shows.
    Doubtful,
}

impl Expectations {
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn applications(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|expectation| expectation.unit.split('/').next())
    }

    /// Expects the hooks of a refresh. In this method and the next ones, `status` predates the
    /// change.
    pub fn refresh(&mut self, status: &Status, application: &str, resources: bool, forced: bool) {
        let Some(found) = status.applications.get(application) else { return };
        self.add(
            status,
            application,
            &Cause::Refresh { from: found.charm.clone(), resources },
            forced,
        );
    }

    pub fn config(&mut self, status: &Status, application: &str, forced: bool) {
        self.add(status, application, &Cause::Config, forced);
    }

    pub fn relation(&mut self, status: &Status, ends: &[Endpoint; 2]) {
        for Endpoint { application, name } in ends {
            // A subordinate's unit hears nothing of another principal's relation.
            if status.applications.get(application).is_some_and(|app| app.subordinate_to.is_empty())
            {
                let hook = format!("{}-relation-created", name.as_deref().unwrap_or_default());
                self.add(status, application, &Cause::Relation { hook }, false);
            }
        }
    }

    /// Expects the hook that new storage causes on one unit.
    pub fn storage(status: &Status, unit: &str, store: &str) -> Self {
        let (mut expectations, hook) = (Self::default(), format!("{store}-storage-attached"));
        expectations.add(status, unit_order(unit).0, &Cause::Relation { hook }, false);
        expectations.0.retain(|expectation| expectation.unit == unit);
        expectations
    }

    /// Expects the hooks that added or removed units cause on their peers and on related
    /// applications.
    pub fn scaling(&mut self, status: &Status, application: &str, grows: bool) {
        let event = if grows { "joined" } else { "departed" };
        let relations = status.relations.iter().filter(|relation| relation.has(application));
        for relation in relations.filter(|relation| relation.scope != "container") {
            let is_peer = relation.endpoints.len() == 1;
            for end in
                relation.endpoints.iter().filter(|end| is_peer || end.application != application)
            {
                let hook = format!("{}-relation-{event}", end.name);
                self.add(status, &end.application, &Cause::Relation { hook }, false);
            }
        }
    }

    fn add(&mut self, status: &Status, application: &str, cause: &Cause, forced: bool) {
        let may_hide_error = forced && status.model.hides_hook_errors();
        for (name, unit) in status.units_of(application) {
            let state = if unit.has_failed_hook() { "error" } else { &unit.agent_status.status };
            // An agent that has yet to start will see the changed model, so no hook is expected of
            // it.
            let Some(since) =
                unit.last_activity().filter(|_| state != "allocating" || may_hide_error)
            else {
                continue;
            };
            self.0.push(Expectation {
                unit: name.to_owned(),
                cause: cause.clone(),
                state: state.to_owned(),
                since,
                needs_retry: may_hide_error || forced && matches!(state, "error" | "executing"),
            });
        }
    }
}

impl Expectation {
    /// The hook's name, as in "yet to run config-changed".
    pub fn hook(&self) -> &str {
        match &self.cause {
            Cause::Refresh { .. } => "upgrade-charm",
            Cause::Config => "config-changed",
            Cause::Relation { hook } => hook.trim_start_matches('-'),
        }
    }

    /// `history` is the agent's, and is empty if Juju cannot give it.
    pub fn judge(&self, status: &Status, history: &[Detail]) -> Verdict {
        let Some(unit) = status.unit(&self.unit) else { return Verdict::Seen };
        let has_new_charm = self.has_new_charm(status);
        if matches!(self.cause, Cause::Refresh { resources: false, .. }) && !has_new_charm {
            return Verdict::Seen;
        }
        let has_stirred = unit.last_activity() != Some(self.since);
        let later = if has_stirred { self.later_part(history) } else { &[] };
        if completed_hooks(later).any(|hook| self.is_caused(hook)) {
            return Verdict::Seen;
        }

        // A unit in error takes a new charm when that is forced, or when its hook fails again. It
        // then runs that hook, and no upgrade-charm. In a pod, the hook may still be the old pod's.
        let last_failure = later.iter().rposition(|state| state.status == "error");
        let has_failed = self.state == "error" || last_failure.is_some();
        let recovery = later.get(last_failure.unwrap_or(0)..).unwrap_or_default();
        if (last_failure.is_some() || has_failed && self.needs_retry)
            && !status.model.is_kubernetes()
            && completed_hooks(recovery).next().is_some()
        {
            return Verdict::Seen;
        }
        let is_untold = has_stirred && !reaches(history, unit.last_activity());
        if has_new_charm && !has_failed && !is_untold { Verdict::Due } else { Verdict::Doubtful }
    }

    /// Whether the change gave the unit's application another charm.
    pub fn has_new_charm(&self, status: &Status) -> bool {
        let application =
            self.unit.split('/').next().and_then(|name| status.applications.get(name));
        matches!(&self.cause, Cause::Refresh { from, .. } if application.is_some_and(|app| app.charm != *from))
    }

    /// Whether upgrade-charm has begun since the change, other than as a retry of the old charm's.
    pub fn has_begun_upgrade(&self, history: &[Detail]) -> bool {
        let later = self.later_part(history).len();
        let mut steps = history.iter().zip(history.iter().skip(1)).rev().take(later);
        steps.any(|(before, state)| {
            hook_of(state) == Some("upgrade-charm")
                && !(before.status == "error" && before.info.contains("upgrade-charm"))
        })
    }

    fn is_caused(&self, hook: &str) -> bool {
        match &self.cause {
            // A unit that had not installed the old charm yet runs `install` with the new one.
            Cause::Refresh { .. } => matches!(hook, "upgrade-charm" | "install"),
            Cause::Config => hook == "config-changed",
            Cause::Relation { hook: end } if end.starts_with('-') => hook.ends_with(end),
            Cause::Relation { hook: name } => hook == name,
        }
    }

    /// The history after the noted state. Juju 4's times are whole seconds, so position is used
    /// too.
    fn later_part<'a>(&self, history: &'a [Detail]) -> &'a [Detail] {
        let is_noted = |state: &Detail| {
            let is_then = |time: Timestamp| {
                time == self.since
                    || time.subsec_nanosecond() == 0 && time.as_second() == self.since.as_second()
            };
            state.status == self.state && state.since.is_some_and(is_then)
        };
        let after_noted = history.iter().position(is_noted).map(|index| index + 1);
        let by_time = history.iter().position(|state| state.since > Some(self.since));
        let start = after_noted.into_iter().chain(by_time).min();
        start.and_then(|start| history.get(start..)).unwrap_or_default()
    }
}

/// Whether a history goes as far as an agent's present state.
pub(super) fn reaches(history: &[Detail], present: Option<Timestamp>) -> bool {
    let second = |time: Option<Timestamp>| time.map(Timestamp::as_second);
    history
        .last()
        .is_some_and(|last| last.status != "executing" && second(last.since) >= second(present))
}

/// The names of the hooks that ended, and did not fail. An agent may say `idle` before it reports
/// a failure.
fn completed_hooks(history: &[Detail]) -> impl Iterator<Item = &str> {
    history.iter().enumerate().filter_map(|(index, state)| {
        let rest = history.get(index + 1..).filter(|rest| !rest.is_empty())?;
        let sequel = rest.iter().find(|next| next.status != "idle");
        hook_of(state).filter(|_| sequel.is_none_or(|next| next.status != "error"))
    })
}

fn hook_of(state: &Detail) -> Option<&str> {
    Some(state.info.strip_prefix("running ")?.split_once(" hook")?.0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(status: &str, hook: &str, second: &str) -> Value {
        let info = if hook.is_empty() { String::new() } else { format!("running {hook} hook") };
        json!({"status": status, "info": info, "since": format!("2026-01-01T00:00:{second}Z")})
    }

    fn model(charm: &str, agent: Value, workload: &str) -> Status {
        let unit = json!({"agent-status": agent, "workload-status": {"status": workload}});
        let db = json!({"charm": charm, "units": {"db/0": unit}});
        serde_json::from_value(json!({"model": {"version": "3.6.28"}, "applications": {"db": db}}))
            .unwrap()
    }

    fn idle(charm: &str, second: &str) -> Status {
        model(charm, state("idle", "", second), "active")
    }

    fn judge(expectations: &Expectations, now: &Status, history: Value) -> Verdict {
        expectations.0[0].judge(now, &serde_json::from_value::<Vec<Detail>>(history).unwrap())
    }

    fn refreshed(before: &Status, resources: bool, forced: bool) -> Expectations {
        let mut expectations = Expectations::default();
        expectations.refresh(before, "db", resources, forced);
        expectations
    }

    #[test]
    fn a_new_charm_is_due_until_its_own_hook_has_run() {
        let expected = refreshed(&idle("old", "10"), false, false);
        assert_eq!(judge(&expected, &idle("new", "10"), json!([])), Verdict::Due);
        let after = |hook| json!([state("executing", hook, "11"), state("idle", "", "12")]);
        let now = idle("new", "12");
        assert_eq!(judge(&expected, &now, after("db-relation-changed")), Verdict::Due);
        assert_eq!(judge(&expected, &now, after("upgrade-charm")), Verdict::Seen);
        // Another controller machine may have the log.
        assert_eq!(judge(&expected, &now, json!([])), Verdict::Doubtful);
    }

    #[test]
    fn a_refresh_that_keeps_the_charm_may_cause_no_hook() {
        let quiet = idle("old", "10");
        assert_eq!(judge(&refreshed(&quiet, false, false), &quiet, json!([])), Verdict::Seen);
        assert_eq!(judge(&refreshed(&quiet, true, false), &quiet, json!([])), Verdict::Doubtful);
    }

    #[test]
    fn whole_seconds_do_not_make_an_earlier_hook_count() {
        let mut expected = Expectations::default();
        expected.config(&idle("c", "10.5"), "db", false);
        let (hook, rest) = (state("executing", "config-changed", "10"), state("idle", "", "10"));
        let now = idle("c", "10.9");
        assert_eq!(judge(&expected, &now, json!([hook, rest])), Verdict::Doubtful);
        assert_eq!(judge(&expected, &now, json!([hook, rest, hook, rest])), Verdict::Seen);
    }

    #[test]
    fn a_unit_that_was_forced_out_of_error_runs_its_failed_hook_instead() {
        let expected = refreshed(&model("bad", state("idle", "", "10"), "error"), false, true);
        let skipped = json!([
            state("executing", "upgrade-charm", "11"),
            state("error", "", "12"),
            state("idle", "", "13"),
        ]);
        assert_eq!(judge(&expected, &idle("good", "13"), skipped), Verdict::Doubtful);
        let retried = json!([state("executing", "config-changed", "11"), state("idle", "", "13")]);
        assert_eq!(judge(&expected, &idle("good", "13"), retried), Verdict::Seen);
    }

    #[test]
    fn a_hook_has_failed_though_the_agent_said_idle_first() {
        let expected = refreshed(&idle("old", "10"), false, false);
        let history = json!([
            state("executing", "upgrade-charm", "11"),
            state("idle", "", "11"),
            state("error", "", "11"),
            state("idle", "", "12"),
        ]);
        assert_eq!(judge(&expected, &idle("new", "12"), history), Verdict::Doubtful);
    }

    #[test]
    fn a_retry_of_the_old_charms_upgrade_is_not_the_new_charms() {
        let expected = refreshed(&model("bad", state("idle", "", "10"), "error"), false, true);
        let failure = |hook: &str, second| {
            let mut failure = state("error", "", second);
            failure["info"] = format!("hook failed: {hook:?}").into();
            failure
        };
        let mut history = vec![
            failure("upgrade-charm", "10"),
            state("executing", "upgrade-charm", "15"),
            failure("upgrade-charm", "15"),
            state("executing", "config-changed", "17"),
            failure("config-changed", "17"),
        ];
        let has_begun = |history: &[Value]| {
            expected.0[0]
                .has_begun_upgrade(&serde_json::from_value::<Vec<_>>(json!(history)).unwrap())
        };
        assert!(!has_begun(&history));
        history.push(state("executing", "upgrade-charm", "20"));
        assert!(has_begun(&history));
    }
}
