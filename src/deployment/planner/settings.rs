//! What to change about an application that stays: config, constraints, bindings and the like.

use std::collections::BTreeMap;

use formats::bundle::{Audience, Provisions};
use formats::values;
use juju::Annotations;
use serde_json::{Map, Value};

use super::{Planner, Stage};
use crate::deployment::live::LiveApplication;
use crate::inventory::workloads::{Action, Application};

/// What Juju stores for an endpoint that is exposed to nobody in particular.
const EVERYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];
/// Juju adds this constraint by itself, and the charm was chosen for it.
const ARCHITECTURE: &str = "arch";

impl Planner<'_> {
    /// Plans the options, trust, constraints and bindings, which a new application gets when
    /// deployed.
    pub(super) fn settings(
        &mut self,
        name: &str,
        wanted: &Application,
        running: &LiveApplication,
        is_refreshed: bool,
    ) {
        let declared = self.footprint.declared.applications.get(name);
        let mut change = |action: Action| self.add(Stage::Settings, action.on(name));

        let differs = |key: &str, value: &Value| match running.options.get(key) {
            // The next charm may have another default.
            Some(has) => !values::is_same(value, &has.value) || is_refreshed && !has.is_set,
            None => true,
        };
        let set = wanted.options.iter().filter(|(key, value)| differs(key, value));
        let set: Map<_, _> = set.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !set.is_empty() {
            change(Action::SetOptions(set));
        }
        let left = declared.iter().flat_map(|app| app.options.keys()).filter(|key| {
            !wanted.options.contains_key(*key)
                && running.options.get(*key).is_some_and(|has| has.is_set)
        });
        let left: Vec<String> = left.cloned().collect();
        if !left.is_empty() {
            change(Action::ResetOptions(left));
        }
        if wanted.trust != running.trust && (wanted.trust || declared.is_some_and(|app| app.trust))
        {
            change(Action::Trust(wanted.trust));
        }

        let (nothing, wanted) = (Provisions::default(), &wanted.provisions);
        let declared = declared.map_or(&nothing, |app| &app.provisions);
        let changes = [
            constraints(wanted, declared, running),
            bindings(wanted, declared, running, &self.live.default_space),
        ];
        if self.live.kubernetes && matches!(changes, [Some(_), _]) {
            self.plan.warnings.push(format!(
                "the new constraints of {name} may reach its pods only when they are next replaced"
            ));
        }
        changes.into_iter().flatten().for_each(|action| self.add(Stage::Settings, action.on(name)));
    }

    /// Plans annotations and exposure, which can be set only once the application exists.
    pub(super) fn annotations_and_exposure(
        &mut self,
        name: &str,
        wanted: &Application,
        running: &LiveApplication,
    ) {
        let (nothing, wanted) = (Provisions::default(), &wanted.provisions);
        let declared = self.footprint.declared.applications.get(name);
        let declared = declared.map_or(&nothing, |app| &app.provisions);

        let notes = annotations(&wanted.annotations, &declared.annotations, &running.annotations);
        if !notes.is_empty() {
            self.add(Stage::Settings, Action::Annotate(notes).on(name));
        }
        let closed = left_keys(&wanted.exposure, &declared.exposure, &running.exposure);
        let closed: Vec<String> = closed.cloned().collect();
        if !closed.is_empty() {
            self.add(Stage::Settings, Action::Unexpose(closed).on(name));
        }
        let mut opened = wanted.exposure.clone();
        opened.retain(|endpoint, audience| {
            running.exposure.get(endpoint).is_none_or(|has| in_full(has) != in_full(audience))
        });
        if !opened.is_empty() {
            self.add(Stage::Openings, Action::Expose(opened).on(name));
        }
    }
}

pub(super) fn annotations(
    wanted: &Annotations,
    declared: &Annotations,
    has: &Annotations,
) -> Annotations {
    let mut changes = wanted.clone();
    changes.retain(|key, value| has.get(key).map_or("", String::as_str) != value);
    changes.extend(left_keys(wanted, declared, has).map(|key| (key.clone(), String::new())));
    changes
}

/// The keys that have left the bundle and are still in the model.
fn left_keys<'a, V>(
    wanted: &'a BTreeMap<String, V>,
    declared: &'a BTreeMap<String, V>,
    has: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    declared.keys().filter(|key| !wanted.contains_key(*key) && has.contains_key(*key))
}

fn constraints(
    wanted: &Provisions,
    declared: &Provisions,
    running: &LiveApplication,
) -> Option<Action> {
    let (has, mut all) = (&running.constraints.0, running.constraints.clone());
    all.0.retain(|key, _| key == ARCHITECTURE || !declared.constraints.0.contains_key(key));
    all.0.extend(wanted.constraints.0.clone());
    let added = all.0.keys().filter(|key| !has.contains_key(*key));
    let keys = has.keys().filter(|key| all.0.get(*key) != has.get(*key)).chain(added);
    let keys: Vec<String> = keys.cloned().collect();
    (!keys.is_empty()).then_some(Action::Constrain { all, keys })
}

/// An endpoint that is on the default space moves with the default, as with `juju bind`.
fn bindings(
    wanted: &Provisions,
    declared: &Provisions,
    running: &LiveApplication,
    models_default: &str,
) -> Option<Action> {
    let (wanted, declared, has) = (&wanted.bindings, &declared.bindings, &running.bindings);
    let old_default = has.get("").map_or(models_default, String::as_str);
    let fallback = if declared.contains_key("") { models_default } else { old_default };
    let default = wanted.get("").map_or(fallback, String::as_str);

    let following =
        has.iter().filter(|(end, space)| *space == old_default || declared.contains_key(*end));
    let mut changes: BTreeMap<_, _> =
        following.map(|(endpoint, _)| (endpoint.clone(), default.to_owned())).collect();
    changes.extend(wanted.clone());
    changes.retain(|endpoint, space| has.get(endpoint) != Some(space));
    (!changes.is_empty()).then_some(Action::Bind(changes))
}

fn in_full(audience: &Audience) -> Audience {
    if *audience != Audience::default() {
        return audience.clone();
    }
    Audience { cidrs: EVERYWHERE.map(str::to_owned).into(), ..Audience::default() }
}
