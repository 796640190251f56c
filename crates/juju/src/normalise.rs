//! Removes the nondeterminism from a status, so that two readings of an unchanged model are equal.

use super::status::{Detail, Machine, Status, Unit};

impl Status {
    pub(super) fn normalised(mut self) -> Self {
        // Juju 4 gives the time of the reading.
        self.model.model_status.since = None;
        self.relations.sort_by_key(|relation| relation.id);
        for remote in self.remote_applications.values_mut() {
            remote.endpoints.sort_by(|a, b| a.name.cmp(&b.name));
        }
        for application in self.applications.values_mut() {
            application.subordinate_to.sort();
            explain(&mut application.status);
            application.units.values_mut().for_each(explain_unit);
        }
        self.machines.values_mut().for_each(explain_machine);
        let names = self.applications.keys();
        let derived: Vec<_> = names.map(|name| self.derived_status(name)).collect();
        for (application, derived) in self.applications.values_mut().zip(derived) {
            if let Some(Detail { info, since, .. }) = derived {
                (application.status.info, application.status.since) = (info, since);
            }
        }
        self
    }

    /// Unless the charm sets an application's status, Juju copies that of a random one among its
    /// worst units. This returns the status of the first such unit.
    fn derived_status(&self, application: &str) -> Option<Detail> {
        let own = &self.applications.get(application)?.status;
        let units = self.units_of(application).into_iter().map(|(_, unit)| &unit.workload_status);
        let alike: Vec<&Detail> = units.filter(|unit| unit.status == own.status).collect();
        let is_copy = alike.iter().any(|unit| (&unit.info, unit.since) == (&own.info, own.since));
        alike.first().filter(|_| is_copy).map(|first| (*first).clone())
    }
}

fn explain_unit(unit: &mut Unit) {
    unit.opened_ports.sort();
    explain(&mut unit.agent_status);
    explain(&mut unit.workload_status);
    unit.subordinates.values_mut().for_each(explain_unit);
}

fn explain_machine(machine: &mut Machine) {
    explain(&mut machine.agent_status);
    explain(&mut machine.instance_status);
    machine.containers.values_mut().for_each(explain_machine);
}

/// A status that Juju could not read has only an error.
fn explain(detail: &mut Detail) {
    if let Some(error) = detail.err.take().filter(|_| detail.status.is_empty()) {
        (detail.status, detail.info) = ("unreadable".to_owned(), error.message);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(status: Value) -> Status {
        serde_json::from_value::<Status>(status).unwrap().normalised()
    }

    fn active(message: &str, second: u32) -> Value {
        json!({"status": "active", "info": message, "since": format!("2026-01-01T00:00:0{second}Z")})
    }

    fn with_own_status(own: Value, relations: [u32; 2]) -> Status {
        let units = json!({
            "db/0": {"workload-status": active("primary", 1)},
            "db/1": {"workload-status": active("replica", 2)},
        });
        read(json!({
            "applications": {"db": {"status": own, "units": units}},
            "relations": relations.map(|id| json!({"id": id})),
        }))
    }

    #[test]
    fn what_juju_picks_at_random_makes_no_difference() {
        assert_eq!(
            with_own_status(active("primary", 1), [0, 1]),
            with_own_status(active("replica", 2), [1, 0])
        );
    }

    #[test]
    fn a_status_that_the_charm_set_stays() {
        let status = with_own_status(active("healthy", 3), [0, 1]);
        assert_eq!(status.applications["db"].status.info, "healthy");
    }

    #[test]
    fn a_status_that_holds_only_an_error_says_so() {
        let unit = json!({"agent-status": {"err": {"message": "unit not found"}}});
        let status = read(json!({"applications": {"a": {"units": {"a/0": unit}}}}));
        let agent = &status.unit("a/0").unwrap().agent_status;
        assert_eq!((&*agent.status, &*agent.info), ("unreadable", "unit not found"));
    }

    #[test]
    fn a_null_status_is_an_empty_one() {
        let machine = json!({"agent-status": {"err": {"message": "not provisioned"}}, "instance-status": null});
        let unit = json!({"agent-status": null, "workload-status": null});
        let status = read(json!({
            "machines": {"0": machine}, "applications": {"a": {"status": null, "units": {"a/0": unit}}},
        }));
        assert_eq!(status.machine("0").unwrap().agent_status.info, "not provisioned");
        assert_eq!(status.unit("a/0").unwrap().agent_status, Detail::default());
    }
}
