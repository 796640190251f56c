//! Compares a workload with a model, and gives the changes from one to the other. It is pure.
//!
//! The comparison has three sides. What is wanted is added or corrected. What is in the model and
//! not wanted is withdrawn only if the footprint shows that an earlier workload put it there.

mod applications;
mod connections;
mod settings;
#[cfg(test)]
mod tests;
mod units;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::live::Live;
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::{Action, Change, Footprint, Workload};
use crate::proto;
use crate::proto::ChangeAspect;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// Removes the applications and machines that have left the bundle.
    pub prune: bool,
    /// Takes over what the workload names and somebody else made.
    pub adopt: bool,
    /// Withdraws what somebody else added, too.
    pub converge: bool,
    /// The applications that are not to have exactly the workload's number of units.
    pub counts: BTreeMap<String, Count>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// Units may be added, and none is removed.
    AtLeast,
    Unchanged,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The changes of one stage are independent.
    pub stages: Vec<Vec<Change>>,
    /// How many stages come before the wait for readiness. The later stages cannot be undone.
    pub before_the_wait: usize,
    /// The model's ids for those of the bundle's machines that exist.
    pub machines: BTreeMap<String, String>,
    /// Applications and consumed offers that have left the bundle, and stay.
    pub kept: BTreeSet<String>,
    /// Applications that somebody else deployed, and that the plan takes over.
    pub adopted: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// Why the plan cannot be carried out.
    pub obstacles: Vec<String>,
}

/// The stages of a plan, in the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Relations go first, since Juju refuses a charm that lacks an endpoint in use.
    Unrelate,
    Withdraw,
    Charms,
    /// Settings follow the charms, which declare the options and endpoints.
    Settings,
    /// Exposing and offering follow the settings, since unexposing one endpoint and exposing
    /// another do not commute.
    Openings,
    /// Unplaced units precede the bundle's machines, since Juju would put them on any vacant
    /// machine.
    FreeUnits,
    /// Each machine has its own stage, so that it can be identified if the controller's reply is
    /// lost.
    Machine(usize),
    /// Placed units follow the units that they are placed beside.
    PlacedUnits(usize),
    Relate,
    RemoveApplications,
    RemoveMachines,
}

struct Planner<'a> {
    wanted: &'a Workload,
    live: &'a Live,
    footprint: &'a Footprint,
    policy: &'a Policy,
    stages: BTreeMap<Stage, Vec<Change>>,
    plan: Plan,
}

pub fn plan(wanted: &Workload, live: &Live, footprint: &Footprint, policy: &Policy) -> Plan {
    let claimed = policy.converge.then(|| claim_everything(wanted, live, footprint));
    let footprint = claimed.as_ref().unwrap_or(footprint);
    let (stages, plan) = Default::default();
    let mut planner = Planner { wanted, live, footprint, policy, stages, plan };
    planner.applications();
    planner.units_and_machines();
    planner.connections();

    let Planner { stages, plan, .. } = planner;
    Plan {
        before_the_wait: stages.range(..Stage::RemoveApplications).count(),
        stages: stages.into_values().collect(),
        ..plan
    }
}

/// A footprint that has all of the model, so that whatever is not wanted is withdrawn. It leaves
/// out the applications that would have to be taken over.
fn claim_everything(wanted: &Workload, live: &Live, footprint: &Footprint) -> Footprint {
    let mut declared = live.as_workload(footprint);
    declared.applications.retain(|name, _| {
        footprint.declared.applications.contains_key(name)
            || !wanted.applications.contains_key(name)
    });
    Footprint { declared, ..footprint.clone() }
}

impl Policy {
    /// Takes over whatever is in the way.
    pub fn adopting(prune: bool) -> Self {
        Self { prune, adopt: true, ..Self::default() }
    }
}

impl Planner<'_> {
    fn add(&mut self, stage: Stage, change: Change) {
        self.stages.entry(stage).or_default().push(change);
    }

    /// Notes that `what` is in the model without our having put it there.
    fn take_over(&mut self, what: &str) {
        if !self.policy.adopt {
            self.plan.obstacles.push(format!(
                "{what} is in the model, and this instance did not make it; set `adopt` to take \
                 it over, or choose another name"
            ));
        }
    }
}

impl Plan {
    pub fn if_possible(self) -> Result<Self, Failure> {
        if self.obstacles.is_empty() {
            return Ok(self);
        }
        Err(Reason::ChangeNotPossible.because(self.obstacles.join("; ")))
    }

    /// Keeps only the changes to what an earlier plan has `touched`, and the machines that those
    /// need.
    pub fn confined_to(mut self, touched: &BTreeSet<(ChangeAspect, String)>) -> Self {
        let moves_units = touched.iter().any(|(aspect, _)| *aspect == ChangeAspect::Units);
        for stage in &mut self.stages {
            stage.retain(|change| {
                touched.contains(&change.topic())
                    || moves_units && matches!(change.action, Action::AddMachine)
            });
        }
        let early = self.stages.iter().take(self.before_the_wait);
        self.before_the_wait = early.filter(|stage| !stage.is_empty()).count();
        self.stages.retain(|stage| !stage.is_empty());
        self.adopted.clear();
        self
    }

    pub fn view(&self) -> Vec<proto::Change> {
        Change::views(&self.stages)
    }
}
