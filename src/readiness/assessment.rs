//! Readiness as a pure function of one snapshot.

use formats::names;
use juju::status::{Application, Status, Unit};

use super::JujuCriteria;
use crate::inventory::workloads::{Goal, Units};
use crate::views::in_words;

/// What a snapshot is held to.
pub struct Standard<'a> {
    pub goal: &'a Goal,
    pub criteria: &'a JujuCriteria,
    /// Whether a unit may be running an action. A wait cannot allow that, as hooks queue behind it.
    pub allows_actions: bool,
}

#[derive(Default)]
pub struct Assessment<'a> {
    /// For each application that is not ready, why: `db: 1 of 2 units`.
    pub shortfalls: Vec<Shortfall<'a>>,
    pub units: Vec<UnitAssessment<'a>>,
}

pub struct Shortfall<'a> {
    /// An application, a relation, a machine or an expression.
    pub subject: String,
    pub state: String,
    /// A message from Juju or the charm, which may quote the caller's values.
    pub message: &'a str,
}

pub struct UnitAssessment<'a> {
    pub name: &'a str,
    pub unit: &'a Unit,
    pub ready: bool,
    outdated: bool,
    /// All is as asked but its message.
    has_other_message: bool,
    /// False for a unit that is not ready and not needed, as enough others are.
    pub counts: bool,
    /// The message of a failed hook, agent or machine.
    pub fault: Option<String>,
}

impl Assessment<'_> {
    pub fn is_ready(&self) -> bool {
        self.shortfalls.is_empty()
    }
}

impl Shortfall<'_> {
    pub fn describe(&self, clean: impl Fn(&str) -> String) -> String {
        format!("{}: {}", self.subject, in_words(&self.state, &clean(self.message)))
    }
}

impl UnitAssessment<'_> {
    pub fn describe(&self, clean: impl Fn(&str) -> String) -> String {
        let (workload, agent) = (&self.unit.workload_status, &self.unit.agent_status);
        let workload =
            in_words(&workload.status, &clean(self.fault.as_deref().unwrap_or(&workload.info)));
        match agent.status.as_str() {
            _ if !self.unit.is_alive() => format!("{workload}, being removed"),
            "idle" if self.outdated => format!("{workload}, yet to be refreshed"),
            "idle" if self.has_other_message => {
                format!("{workload}, which is not the awaited message")
            }
            "idle" => workload,
            state => format!("{workload}, agent {}", in_words(state, &agent.info)),
        }
    }
}

impl Assessment<'_> {
    /// All that keeps the goal from being met. `quote` gives a charm's message as it may be shown.
    pub fn outstanding(&self, quote: impl Fn(&str) -> String + Copy) -> Vec<String> {
        let applications = self.shortfalls.iter().map(|shortfall| shortfall.describe(quote));
        let units = self.units.iter().filter(|unit| !unit.ready);
        applications
            .chain(units.map(|unit| format!("{}: {}", unit.name, unit.describe(quote))))
            .collect()
    }
}

/// How a model stands now, for a report.
pub fn assess<'a>(goal: &Goal, status: &'a Status) -> Assessment<'a> {
    Standard { goal, criteria: JujuCriteria::NONE, allows_actions: true }.assess(status)
}

impl Standard<'_> {
    /// Whether only expressions are asked for. No unit need be ready then, but all are reported.
    pub fn names_nothing(&self) -> bool {
        self.goal.units.is_empty()
            && !self.criteria.whole_model
            && !self.criteria.expressions.is_empty()
    }

    /// Whether a unit or an application may be in this workload state.
    pub fn accepts(&self, name: &str, state: &str) -> bool {
        let own = self.criteria.applications.get(names::unit_order(name).0).map(|own| &own.accept);
        own.filter(|own| !own.is_empty()).unwrap_or(&self.goal.accept).iter().any(|it| it == state)
    }

    fn accepts_message(&self, unit: &str, message: &str) -> bool {
        let own = self.criteria.applications.get(names::unit_order(unit).0);
        own.and_then(|own| own.message.as_ref()).is_none_or(|pattern| pattern.0.is_match(message))
    }

    pub fn assess<'a>(&self, status: &'a Status) -> Assessment<'a> {
        let Self { goal, criteria, .. } = self;
        let mut assessment = Assessment::default();
        let others = status
            .applications
            .keys()
            .filter(|name| criteria.whole_model && !goal.units.contains_key(*name));
        for (name, &wanted) in
            goal.units.iter().chain(others.map(|name| (name, &Units::AtLeast(0))))
        {
            let units = status
                .units_of(name)
                .into_iter()
                .map(|(name, unit)| assess_unit(self, status, name, unit));
            let mut units: Vec<UnitAssessment<'a>> = units.collect();
            match status.applications.get(name).map_or(Some(("absent".to_owned(), "")), |found| {
                shortfall(|state| self.accepts(name, state), status, found, wanted, &units)
            }) {
                Some((state, message)) => {
                    assessment.shortfalls.push(Shortfall { subject: name.clone(), state, message })
                }
                None => units.iter_mut().for_each(|unit| unit.counts = unit.ready),
            }
            assessment.units.extend(units);
        }
        for ends @ [first, second] in &goal.relations {
            if !status.relations.iter().any(|relation| relation.joins(ends)) {
                let subject = format!("relation {first} {second}");
                assessment.shortfalls.push(Shortfall {
                    subject,
                    state: "absent".to_owned(),
                    message: "",
                });
            }
        }
        if self.names_nothing() {
            let all = status.all_units().map(|(name, unit)| assess_unit(self, status, name, unit));
            assessment.units.extend(all.map(|unit| UnitAssessment { counts: false, ..unit }));
        }
        if criteria.whole_model {
            assessment.shortfalls.extend(model_shortfalls(status));
        }
        assessment
    }
}

/// What a whole model lacks, besides its applications' readiness.
fn model_shortfalls(status: &Status) -> impl Iterator<Item = Shortfall<'_>> {
    // "All applications are ready" is true of none.
    let empty = status.applications.is_empty().then(|| Shortfall {
        subject: "applications".to_owned(),
        state: "none yet".to_owned(),
        message: "",
    });
    let machines = status.all_machines().into_iter().filter(|(_, machine)| !machine.has_started());
    empty.into_iter().chain(machines.map(|(id, machine)| Shortfall {
        subject: format!("machine {id}"),
        state: machine.agent_status.status.clone(),
        message: machine.fault().unwrap_or(&machine.instance_status.info),
    }))
}

fn assess_unit<'a>(
    standard: &Standard,
    status: &Status,
    name: &'a str,
    unit: &'a Unit,
) -> UnitAssessment<'a> {
    let (workload, agent) = (&unit.workload_status, &unit.agent_status);
    let outdated = status.is_outdated(name, unit);
    // A failed hook leaves the agent idle, so idle alone says nothing.
    let ready = unit.is_alive()
        && !outdated
        && (agent.status == "idle" || standard.allows_actions && unit.is_running_action())
        && standard.accepts(name, &workload.status);
    let has_other_message = ready && !standard.accepts_message(name, &workload.info);
    let ready = ready && !has_other_message;
    let machine_fault = || {
        let fault = status.machine(&unit.machine)?.fault()?;
        Some(format!("machine {}: {fault}", unit.machine))
    };
    // An agent calls itself failed while it cannot yet download its new charm.
    let is_fault = |state: &str| state == "error" || state == "failed" && !outdated;
    let own_fault = [workload, agent].into_iter().find(|detail| is_fault(&detail.status));
    let fault =
        own_fault.map(|detail| detail.info.clone()).or_else(machine_fault).filter(|_| !ready);
    UnitAssessment { name, unit, ready, outdated, has_other_message, counts: true, fault }
}

fn shortfall<'a>(
    accepts: impl Fn(&str) -> bool,
    status: &Status,
    application: &'a Application,
    wanted: Units,
    units: &[UnitAssessment<'_>],
) -> Option<(String, &'a str)> {
    if let Some(error) = &application.err {
        return Some(("unreadable".to_owned(), &error.message));
    }
    if !application.is_alive() {
        return Some(("being removed".to_owned(), ""));
    }
    let (present, ready) = (units.len(), units.iter().filter(|unit| unit.ready).count());
    // "All units are ready" is true of no units, so the count comes first.
    let (count, has_count) = match wanted {
        Units::Ready(least) => {
            return (ready < least as usize)
                .then(|| (format!("{ready} of at least {least} units ready"), ""));
        }
        Units::Exactly(count) => (count as usize, present == count as usize),
        Units::AtLeast(least) => {
            let least = (least.max(application.scale) as usize)
                .max(status.principals_of(application).count());
            (least, present >= least)
        }
    };
    if !has_count {
        return Some((format!("{present} of {count} units"), ""));
    }
    if ready < present {
        return Some((format!("{ready} of {present} units ready"), ""));
    }

    let own = &application.status;
    let acceptable = match own.status.as_str() {
        state if accepts(state) => true,
        "error" => false,
        // With no unit, nothing runs that could set a status.
        _ if units.is_empty() => true,
        "" | "unset" | "unknown" => true,
        // On Kubernetes, Juju reports an application as "waiting" while any unit is not active.
        "waiting" => {
            status.model.is_kubernetes()
                && units.iter().any(|u| u.unit.workload_status.status != "active")
        }
        _ => false,
    };
    (!acceptable).then(|| (own.status.clone(), own.info.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn unit(workload: &str, agent: &str) -> Value {
        json!({
            "workload-status": {"status": workload, "info": "why"},
            "agent-status": {"status": agent}, "machine": "0",
        })
    }

    fn shortfalls(units: &[(&str, u32)], accept: &[&str], status: Value) -> String {
        let goal = Goal {
            units: units
                .iter()
                .map(|&(name, count)| (name.to_owned(), Units::AtLeast(count)))
                .collect(),
            relations: Vec::new(),
            accept: accept.iter().map(|&word| word.to_owned()).collect(),
        };
        let status = serde_json::from_value(status).unwrap();
        let described: Vec<_> =
            assess(&goal, &status).shortfalls.iter().map(|s| s.describe(str::to_owned)).collect();
        described.join("; ")
    }

    #[test]
    fn absent_applications_and_units_are_not_ready() {
        let judge = |applications| {
            shortfalls(&[("db", 2), ("web", 1)], &["active"], json!({"applications": applications}))
        };
        assert_eq!(judge(json!(null)), "db: absent; web: absent");
        assert_eq!(judge(json!({"db": {"units": null}})), "db: 0 of 2 units; web: absent");
        assert_eq!(
            judge(json!({"db": {"units": {"db/0": unit("active", "idle")}}})),
            "db: 1 of 2 units; web: absent"
        );
    }

    #[test]
    fn a_unit_must_be_idle_and_acceptable_and_others_do_not_count() {
        let judge = |db| {
            let status = json!({
                "applications": {
                    "db": {"units": {"db/0": db}}, "other": {"status": {"status": "error"}},
                },
            });
            shortfalls(&[("db", 1)], &["active"], status)
        };
        assert_eq!(judge(unit("active", "idle")), "");
        for not_ready in
            [unit("active", "executing"), unit("error", "idle"), unit("brand-new", "idle")]
        {
            assert_eq!(judge(not_ready), "db: 0 of 1 units ready");
        }
    }

    #[test]
    fn the_applications_own_status_counts_unless_kubernetes_derived_it() {
        let judge = |own: &str, workload: &str| {
            let db = json!({
                "status": {"status": own, "info": "m"}, "units": {"db/0": unit(workload, "idle")},
            });
            let status = json!({"model": {"type": "caas"}, "applications": {"db": db}});
            shortfalls(&[("db", 1)], &["active", "blocked"], status)
        };
        assert_eq!(judge("maintenance", "active"), "db: maintenance (m)");
        assert_eq!(judge("waiting", "active"), "db: waiting (m)");
        assert_eq!(judge("waiting", "blocked"), "");
    }

    #[test]
    fn a_subordinate_needs_a_unit_for_each_principal() {
        let mut host = unit("active", "idle");
        host["subordinates"] = json!({"agent/0": unit("active", "idle")});
        let status = json!({"applications": {
            "db": {"units": {"db/0": host, "db/1": unit("active", "idle")}},
            "agent": {"subordinate-to": ["db"], "units": null},
        }});
        assert_eq!(shortfalls(&[("agent", 0)], &["active"], status), "agent: 1 of 2 units");
    }

    #[test]
    fn a_machine_that_cannot_be_provisioned_is_its_units_fault() {
        let status = serde_json::from_value(json!({
            "applications": {"db": {"units": {"db/0": unit("waiting", "allocating")}}},
            "machines": {
                "0": {"instance-status": {"status": "provisioning error", "info": "no quota"}},
            },
        }))
        .unwrap();
        let goal = Goal {
            units: [("db".to_owned(), Units::AtLeast(1))].into(),
            relations: Vec::new(),
            accept: vec!["active".to_owned()],
        };
        assert_eq!(assess(&goal, &status).units[0].fault.as_deref(), Some("machine 0: no quota"));
    }
}
