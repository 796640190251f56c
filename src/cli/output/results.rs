//! Operations' results, in words.

use formats::listing;
use serde_json::{Map, Value};

use crate::proto::{self, ChangeEffect, RevisionResult, Task, Word, outcome};

pub fn describe_result(result: &outcome::Result) -> String {
    match result {
        outcome::Result::RegisterController(registered) => {
            let it = registered.controller.clone().unwrap_or_default();
            format!("Controller {} is registered, with Juju {}.", it.name, it.juju_version)
        }
        outcome::Result::BootstrapController(made) => {
            let proto::Controller { name, bootstrapped_on, juju_version, .. } =
                made.controller.clone().unwrap_or_default();
            format!(
                "Controller {name} runs on cluster {bootstrapped_on}, with Juju {juju_version}."
            )
        }
        outcome::Result::DestroyController(gone) => {
            format!("Controller {} is destroyed.", gone.name)
        }
        outcome::Result::RemoveController(removed) => removed_controller(removed),
        outcome::Result::AddCloud(added) => {
            format!("Cloud {} is added.", added.cloud.clone().unwrap_or_default().name)
        }
        outcome::Result::RemoveCloud(removed) => format!("Cloud {} is gone.", removed.name),
        outcome::Result::AddCredential(added) => format!("Credential {} is added.", added.name),
        outcome::Result::RemoveCredential(gone) => format!("Credential {} is gone.", gone.name),
        outcome::Result::AddCluster(added) => cluster(added.cluster.clone().unwrap_or_default()),
        outcome::Result::RemoveCluster(removed) => match removed.destroyed_controller.as_str() {
            "" => format!("Cluster {} is removed.", removed.name),
            gone => {
                format!("Cluster {} is removed, and controller {gone} destroyed.", removed.name)
            }
        },
        outcome::Result::Install(it)
        | outcome::Result::Upgrade(it)
        | outcome::Result::Rollback(it)
            if it.dry_run =>
        {
            if it.changes.is_empty() {
                "No changes.".to_owned()
            } else {
                diff(&it.changes)
            }
        }
        outcome::Result::Install(it) => revision("Installed", it),
        outcome::Result::Upgrade(it) => revision("Upgraded", it),
        outcome::Result::Rollback(it) => revision("Rolled back", it),
        outcome::Result::Adopt(it) => revision("Adopted", it),
        outcome::Result::Uninstall(it) if !it.release.is_empty() => {
            match (it.model_kept, it.gone) {
                (true, _) => {
                    format!("The instance is forgotten, and release {} stays.", it.release)
                }
                (_, gone) => removal("Release", &it.release, gone),
            }
        }
        outcome::Result::Uninstall(kept) if kept.model_kept => {
            format!("The instance is forgotten, and model {} stays.", kept.model)
        }
        outcome::Result::Uninstall(removed) => teardown(&removed.model, removed.gone),
        outcome::Result::DeployTopology(it) | outcome::Result::UpdateTopology(it) => topology(it),
        outcome::Result::UndeployTopology(gone) => format!("Topology {} is gone.", gone.name),
        outcome::Result::CreateModel(made) => {
            let proto::Model { owner, name, cloud, .. } = made.model.clone().unwrap_or_default();
            format!("Model {owner}/{name} is on cloud {cloud}.")
        }
        outcome::Result::CreateMachine(made) => machine(made.machine.as_ref()),
        outcome::Result::EnrolMachine(made) => {
            format!("{} Its host key is {}", machine(made.machine.as_ref()), made.host_key)
        }
        outcome::Result::RemoveMachines(removed) => {
            let fate = if removed.gone { "Removed" } else { "Removing" };
            format!("{fate} machine {}.", removed.machines.join(", "))
        }
        outcome::Result::SetModelConfig(set) => format!("Model {} is configured.", set.model),
        outcome::Result::DestroyModel(removed) => teardown(&removed.model, removed.gone),
        outcome::Result::DeployApplication(deployed) => {
            format!("Deployed {}.", deployed.application)
        }
        outcome::Result::RefreshApplication(refreshed) => {
            let url = refreshed.charm.as_ref().map_or("", |charm| &charm.url);
            format!("{} runs {url}.", refreshed.application)
        }
        outcome::Result::SetApplicationConfig(changed) => {
            format!("Changed the config of {}.", changed.application)
        }
        outcome::Result::ScaleApplication(scaled)
        | outcome::Result::AddUnits(scaled)
        | outcome::Result::RemoveUnits(scaled) => {
            format!("Units of {}: {}.", scaled.application, listing(&scaled.units))
        }
        outcome::Result::ExposeApplication(exposed) => format!("Exposed {}.", exposed.application),
        outcome::Result::UnexposeApplication(hidden) => {
            format!("Unexposed {}.", hidden.application)
        }
        outcome::Result::ResolveUnits(resolved) => {
            format!("Resolved: {}.", listing(&resolved.units))
        }
        outcome::Result::DestroyApplication(removed) => {
            let state = if removed.gone { "gone" } else { "being destroyed" };
            format!("Application {} is {state}.", removed.application)
        }
        outcome::Result::AddRelation(added) => match (&added.relation, added.created) {
            (Some(relation), true) => format!("Related {}.", relation.endpoints.join(" and ")),
            (Some(relation), false) => {
                format!("{} were related already.", relation.endpoints.join(" and "))
            }
            (None, _) => "Juju has accepted the relation.".to_owned(),
        },
        outcome::Result::RemoveRelation(removed) => {
            removal("Relation", &removed.endpoints.join(" "), removed.gone)
        }
        outcome::Result::CreateOffer(made) => {
            format!("Offered as {}.", made.offer.clone().unwrap_or_default().url)
        }
        outcome::Result::RemoveOffer(removed) => removal("Offer", &removed.url, removed.gone),
        outcome::Result::ConsumeOffer(consumed) => {
            format!("Offer {} is consumed as {}.", consumed.url, consumed.application)
        }
        outcome::Result::StopConsuming(removed) => {
            removal("Consumed offer", &removed.application, removed.gone)
        }
        outcome::Result::CreateSecret(written)
        | outcome::Result::UpdateSecret(written)
        | outcome::Result::RevokeSecret(written)
        | outcome::Result::RemoveSecretRevision(written)
        | outcome::Result::GrantSecret(written) => {
            let secret = written.secret.clone().unwrap_or_default();
            format!("Secret {} is at revision {}.", secret.uri, secret.revision)
        }
        outcome::Result::RemoveSecret(removed) => removal("Secret", &removed.uri, true),
        outcome::Result::AddRepository(added) => {
            let proto::Repository { name, url, .. } = added.repository.clone().unwrap_or_default();
            format!("Repository {name} is at {url}")
        }
        outcome::Result::RemoveRepository(removed) => removal("Repository", &removed.name, true),
        outcome::Result::SyncRepositories(all) => {
            let healthy = all.checks.iter().filter(|check| check.healthy).count();
            format!("Repositories that answer: {healthy} of {}.", all.checks.len())
        }
        outcome::Result::AttachResources(attached) => {
            format!("Attached {}.", attached.names.join(", "))
        }
        outcome::Result::BindEndpoints(_) => "The endpoints are bound.".to_owned(),
        outcome::Result::SetApplicationConstraints(set)
        | outcome::Result::SetModelConstraints(set) => {
            format!("The constraints are {:?}.", set.constraints)
        }
        outcome::Result::AddSshKeys(added) => format!("Keys added: {}.", added.keys.len()),
        outcome::Result::RemoveSshKeys(removed) => format!("Keys removed: {}.", removed.keys.len()),
        outcome::Result::AddStorage(it) | outcome::Result::AttachStorage(it) => {
            format!("The unit has {}.", it.ids.join(", "))
        }
        outcome::Result::DetachStorage(it) => {
            format!("Storage {} is released from its unit.", it.ids.join(", "))
        }
        outcome::Result::RemoveStorage(it) => format!("Storage {} is removed.", it.ids.join(", ")),
        outcome::Result::CreateStoragePool(pool) => format!("Pool {} exists.", pool.name),
        outcome::Result::RemoveStoragePool(pool) => removal("Pool", &pool.name, true),
        outcome::Result::CreateSpace(it) | outcome::Result::MoveSubnets(it) => {
            let space = it.space.clone().unwrap_or_default();
            format!("Space {} has the subnets: {}.", space.name, formats::listing(space.subnets))
        }
        outcome::Result::RemoveSpace(it) => {
            removal("Space", &it.space.clone().unwrap_or_default().name, true)
        }
        outcome::Result::SetInstanceLabels(it) => {
            format!(
                "Labels: {}",
                formats::listing(it.labels.iter().map(|(key, value)| format!("{key}={value}")))
            )
        }
        outcome::Result::Wait(_) => "The wait is over.".to_owned(),
        outcome::Result::RunAction(ran) | outcome::Result::Exec(ran) => {
            ran.tasks.iter().map(task).collect::<Vec<_>>().join("\n")
        }
    }
}

fn removed_controller(removed: &proto::RemoveControllerResult) -> String {
    let instances = (removed.forgotten_instances.iter())
        .map(|name| format!("\nInstance {name} is forgotten, and its model stays."));
    let clusters = (removed.detached_clusters.iter())
        .map(|name| format!("\nCluster {name} stays for readiness, with Juju's account in it."));
    format!(
        "Controller {} is removed.{}",
        removed.name,
        String::from_iter(instances.chain(clusters))
    )
}

fn removal(kind: &str, name: &str, gone: bool) -> String {
    format!("{kind} {name} is {}.", if gone { "gone" } else { "being removed" })
}

fn cluster(proto::Cluster { name, cloud, .. }: proto::Cluster) -> String {
    match cloud {
        Some(cloud) => format!("Cluster {name} is a cloud of controller {}.", cloud.controller),
        None => format!("Cluster {name} is added, for readiness only."),
    }
}

fn machine(machine: Option<&proto::MachineStatus>) -> String {
    machine
        .map(|machine| format!("Machine {} is {}.", machine.id, machine.raw_state))
        .unwrap_or_default()
}

fn teardown(model: &str, gone: bool) -> String {
    format!("Model {model} is {}.", if gone { "gone" } else { "being destroyed" })
}

fn topology(result: &proto::TopologyResult) -> String {
    let (name, adaptors) = (
        result.topology.as_ref().map_or("", |topology| &topology.name),
        listing(&result.changed_adaptors),
    );
    let summary = match (result.changed_adaptors.is_empty(), result.dry_run) {
        (true, _) => "No changes.".to_owned(),
        (false, true) => format!("It would make changes through: {adaptors}."),
        (false, false) => format!("Topology {name} is deployed, with changes through: {adaptors}."),
    };
    format!("{}\n{summary}", object_changes(&result.changes)).trim_start().to_owned()
}

pub fn object_changes(changes: &[proto::ObjectChange]) -> String {
    let line = |change: &proto::ObjectChange| match &change.fields[..] {
        [] => format!("{} {}", mark(change.effect()), change.object),
        fields => format!("{} {}: {}", mark(change.effect()), change.object, fields.join(", ")),
    };
    changes.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn mark(effect: ChangeEffect) -> char {
    match effect {
        ChangeEffect::Add => '+',
        ChangeEffect::Remove => '-',
        ChangeEffect::Update | ChangeEffect::Unspecified => '~',
    }
}

fn revision(done: &str, result: &RevisionResult) -> String {
    let instance = result.instance.clone().unwrap_or_default();
    let proto::Instance { name, revision, .. } = &instance;
    format!("{done} {name} in {}, as revision {revision}.", place(&instance))
}

/// An instance's model or release.
pub fn place(proto::Instance { model, namespace, release, .. }: &proto::Instance) -> String {
    if release.is_empty() {
        format!("model {model}")
    } else {
        format!("release {namespace}/{release}")
    }
}

/// A line for each change, marked as in a diff.
pub fn diff(changes: &[proto::Change]) -> String {
    let line = |change: &proto::Change| {
        let mark = mark(change.effect());
        let values =
            change.values.iter().map(|proto::ValueChange { key, old_value, new_value }| {
                format!("\n    {key}: {} -> {}", shown(old_value), shown(new_value))
            });
        format!("{mark} {}{}", change.description, String::from_iter(values))
    };
    changes.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn shown(value: &Option<prost_types::Value>) -> String {
    let value = value.clone().and_then(proto::from_value);
    value.map_or_else(|| "(unset)".to_owned(), |value| value.to_string())
}

fn task(task: &Task) -> String {
    let state =
        if task.raw_state.is_empty() { task.state().word() } else { task.raw_state.clone() };
    let place =
        if task.unit.is_empty() { format!("machine {}", task.machine) } else { task.unit.clone() };
    let mut lines = vec![match task.message.as_str() {
        "" => format!("{place}: {state}"),
        message => format!("{place}: {state}: {message}"),
    }];
    flatten(&mut lines, "", task.results.clone().and_then(proto::from_struct).unwrap_or_default());
    for (name, stream) in [("stdout", &task.stdout), ("stderr", &task.stderr)] {
        lines.extend(stream.lines().map(|line| format!("  {name} | {line}")));
    }
    lines.extend(
        task.return_code.filter(|code| *code != 0).map(|code| format!("  return code {code}")),
    );
    lines.join("\n")
}

/// Writes nested results with dotted keys, as the charm set them.
fn flatten(lines: &mut Vec<String>, prefix: &str, results: Map<String, Value>) {
    for (key, value) in results {
        match value {
            Value::Object(nested) => flatten(lines, &format!("{prefix}{key}."), nested),
            Value::String(text) => lines.push(format!("  {prefix}{key}: {text}")),
            other => lines.push(format!("  {prefix}{key}: {other}")),
        }
    }
}
