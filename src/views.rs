//! The status of Juju's models and Kubernetes' objects, in the API's terms.

use formats::bundle::Audience;
use juju::status::{Application, Detail, Machine, OfferedEndpoint, Relation, Status, Unit};
use kubernetes::health::{Health, Verdict};
use serde_json::Value;

use crate::proto;
use crate::proto::{AgentState, MachineState, Word, WorkloadState};

pub fn model(status: &Status) -> proto::ModelStatus {
    let applications =
        status.applications.iter().map(|(name, application)| proto::ApplicationStatus {
            name: name.clone(),
            charm: Some(charm(application)),
            status: Some(workload(&application.status)),
            units: status
                .units_of(name)
                .into_iter()
                .map(|(name, found)| unit_in(status, name, found))
                .collect(),
            workload_version: application.workload_version.clone(),
            address: application.public_address.clone(),
            life: application.life().to_owned(),
            scale: if status.model.is_kubernetes() {
                application.scale
            } else {
                status.units_of(name).len() as u32
            },
            exposed: !application.exposure().is_empty(),
            exposed_endpoints: application.exposure().into_iter().map(exposed_to).collect(),
            subordinate_to: application.subordinate_to.clone(),
            can_upgrade_to: application.can_upgrade_to.clone(),
            bindings: application.endpoint_bindings.clone(),
        });
    let offers = status.offers.iter().map(|(name, offer)| proto::OfferStatus {
        name: name.clone(),
        application: offer.application_name.clone(),
        endpoints: offered_endpoints(offer.endpoints.values()),
        connection_count: offer.total_connected_count,
        active_connection_count: offer.active_connected_count,
    });
    let consumed_offers =
        status.remote_applications.iter().map(|(name, remote)| proto::ConsumedOfferStatus {
            name: name.clone(),
            url: remote.offer_url.clone(),
            endpoints: offered_endpoints(&remote.endpoints),
            status: Some(workload(&remote.status)),
        });
    proto::ModelStatus {
        name: status.model.name.clone(),
        cloud: status.model.cloud().to_owned(),
        region: status.model.region.clone(),
        kubernetes: status.model.is_kubernetes(),
        juju_version: status.model.version.clone(),
        applications: applications.collect(),
        relations: status.relations.iter().map(relation).collect(),
        machines: status.all_machines().into_iter().map(|(id, found)| machine(id, found)).collect(),
        offers: offers.collect(),
        consumed_offers: consumed_offers.collect(),
        storage: Vec::new(),
    }
}

pub fn charm(application: &Application) -> proto::ResolvedCharm {
    proto::ResolvedCharm {
        url: application.charm.clone(),
        channel: application.charm_channel.clone(),
        revision: application.revision(),
        base: application.base().map(|base| base.to_string()).unwrap_or_default(),
    }
}

fn exposed_to(
    (endpoint, Audience { cidrs, spaces }): (String, Audience),
) -> (String, proto::ExposedTo) {
    (endpoint, proto::ExposedTo { cidrs: Vec::from_iter(cidrs), spaces: Vec::from_iter(spaces) })
}

pub fn storage(storage: juju::Storage) -> proto::Storage {
    proto::Storage {
        id: storage.id,
        kind: if storage.is_block { "block" } else { "filesystem" }.to_owned(),
        unit: storage.unit.unwrap_or_default(),
        location: storage.location,
        pool: storage.pool,
        size_mib: storage.size_mib,
        raw_state: storage.status,
        message: storage.message,
        dying: !storage.is_alive,
    }
}

/// A unit, with what only the rest of its model tells.
pub fn unit_in(status: &Status, name: &str, found: &Unit) -> proto::UnitStatus {
    let principal = status.principal_of(name).map(|(name, _)| name.to_owned()).unwrap_or_default();
    proto::UnitStatus { principal, ..unit(name, found) }
}

pub fn unit(name: &str, unit: &Unit) -> proto::UnitStatus {
    let agent = &unit.agent_status;
    proto::UnitStatus {
        name: name.to_owned(),
        workload: Some(workload(&unit.workload_status)),
        agent: Some(proto::AgentStatus {
            state: AgentState::from_word(&agent.status).unwrap_or_default().into(),
            raw_state: agent.status.clone(),
            message: agent.info.clone(),
            since: agent.since.map(proto::timestamp),
        }),
        leader: unit.leader,
        machine: unit.machine.clone(),
        address: unit.address().to_owned(),
        life: unit.life().to_owned(),
        open_ports: unit.opened_ports.clone(),
        subordinates: unit.subordinates.keys().cloned().collect(),
        principal: String::new(),
        pod: unit.provider_id.clone(),
    }
}

pub fn machine(id: &str, machine: &Machine) -> proto::MachineStatus {
    let (agent, instance) = (&machine.agent_status, &machine.instance_status);
    proto::MachineStatus {
        id: id.to_owned(),
        state: MachineState::from_word(&agent.status).unwrap_or_default().into(),
        raw_state: agent.status.clone(),
        message: agent.info.clone(),
        instance_state: instance.status.clone(),
        instance_message: instance.info.clone(),
        instance_id: machine.instance_id().to_owned(),
        base: machine.base().map(|base| base.to_string()).unwrap_or_default(),
        addresses: machine.ip_addresses.clone(),
        constraints: machine.constraints.clone(),
        hardware: machine.hardware.clone(),
        manual: machine.manual_host().is_some(),
        dying: !machine.is_alive(),
        hostname: machine.hostname.clone(),
        dns_name: machine.dns_name.clone(),
    }
}

fn workload(detail: &Detail) -> proto::WorkloadStatus {
    proto::WorkloadStatus {
        state: WorkloadState::from_word(&detail.status).unwrap_or_default().into(),
        raw_state: detail.status.clone(),
        message: detail.info.clone(),
        since: detail.since.map(proto::timestamp),
    }
}

pub fn relation(relation: &Relation) -> proto::RelationStatus {
    proto::RelationStatus {
        endpoints: relation
            .endpoints
            .iter()
            .map(|end| format!("{}:{}", end.application, end.name))
            .collect(),
        interface: relation.interface.clone(),
        raw_state: relation.status.status.clone(),
        id: relation.id,
    }
}

pub fn offered_endpoints<'a>(
    endpoints: impl IntoIterator<Item = &'a OfferedEndpoint>,
) -> Vec<proto::OfferedEndpoint> {
    let views = endpoints.into_iter().map(|endpoint| proto::OfferedEndpoint {
        name: endpoint.name.clone(),
        interface: endpoint.interface.clone(),
        role: endpoint.role.clone(),
    });
    let mut views: Vec<_> = views.collect();
    views.sort_by(|a, b| a.name.cmp(&b.name));
    views
}

pub fn object(object: &Value, health: Health) -> proto::ObjectStatus {
    let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
    let verdict = match health.verdict {
        Verdict::Ready => proto::Verdict::Ready,
        Verdict::Progressing => proto::Verdict::Progressing,
        Verdict::Degraded => proto::Verdict::Degraded,
        Verdict::Failed => proto::Verdict::Failed,
        Verdict::Suspended => proto::Verdict::Suspended,
    };
    proto::ObjectStatus {
        found_value: None,
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&object["metadata"]["name"]),
        verdict: verdict.into(),
        reason: health.reason,
        message: health.message,
    }
}

/// A state with its message, as in `waiting (no database)`.
pub fn in_words(state: &str, message: &str) -> String {
    if message.is_empty() { state.to_owned() } else { format!("{state} ({message})") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_application_in_pods_has_its_scale_and_an_available_upgrade() {
        // Juju's key for the scale is `int`.
        let db = json!({"int": 3, "can-upgrade-to": "ch:amd64/db-7"});
        let status = json!({"model": {"type": "caas"}, "applications": {"db": db}});
        let db = &super::model(&serde_json::from_value(status).unwrap()).applications[0];
        assert_eq!((db.scale, &*db.can_upgrade_to), (3, "ch:amd64/db-7"));
    }
}
