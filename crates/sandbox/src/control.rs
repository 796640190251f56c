//! The socket through which tests inject faults. `docs/developing/sandbox.md` describes each command.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::task::spawn_blocking;

use super::client_store::ClientStore;
use super::controller::Controller;
use super::error::{Error, Result};
use super::facades::Publication;
use super::faults::{CallFault, Refusal, ServiceAccount, Stalls};
use super::model::{Identity, Unit};
use super::server::Server;
use super::users::ADMIN;
use super::{clouds, facades, line_socket};

#[derive(Deserialize)]
#[serde(
    tag = "command",
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case",
    deny_unknown_fields
)]
enum Command {
    DropSockets,
    Stop,
    Start,
    DropRequest {
        request: Method,
    },
    DropReply {
        request: Method,
    },
    Delay {
        request: Method,
        millis: u32,
    },
    Hold {
        request: Method,
    },
    AwaitHeld,
    Release,
    Refuse {
        request: Method,
        message: String,
        code: Option<String>,
        times: Option<u64>,
        #[serde(default)]
        item: bool,
        #[serde(default)]
        takes_effect: bool,
    },
    HoldLeaders,
    ReleaseLeaders,
    HoldActions,
    ReleaseActions,
    HoldDownloads,
    ReleaseDownloads,
    HoldSecretRemovals,
    ReleaseSecretRemovals,
    LoseAgents,
    RestoreAgents,
    LoseCharm,
    HoldMachines,
    ReleaseMachines,
    FailMachines {
        message: Option<String>,
    },
    DelayHooks {
        millis: u32,
    },
    DelayHistory {
        millis: u32,
    },
    LimitUnits {
        application: String,
        count: Option<usize>,
    },
    FreezeStatus,
    ThawStatus,
    FacadeVersions {
        facade: String,
        versions: Vec<u32>,
    },
    AddEndpoint,
    CloseEndpoint {
        address: SocketAddr,
    },
    Redirect {
        model: String,
        servers: Vec<SocketAddr>,
        ca_cert: String,
        details_on_request: Option<bool>,
    },
    AdoptModel {
        name: String,
        uuid: String,
        password: Option<String>,
    },
    Jaas {
        client_id: String,
        client_secret: String,
    },
    AddUser {
        name: String,
        password: String,
        #[serde(default)]
        clouds: BTreeSet<String>,
    },
    LogIn {
        user: String,
        #[serde(default)]
        cookie: bool,
    },
    ExpireCookies,
    HideCharmPut,
    HoldVolume {
        model: String,
        message: String,
    },
    ReleaseVolume {
        model: String,
    },
    StrandStorage {
        model: String,
    },
    HideHookErrors {
        model: String,
    },
    Volumes {
        model: String,
    },
    HoldDeadModel {
        model: String,
    },
    ReleaseDeadModel {
        model: String,
    },
    Publish(Publication),
    Spaces {
        names: Option<HashSet<String>>,
    },
    Stats,
    Log {
        model: String,
    },
}

/// The name of a method that the sandbox serves. A fault on a misspelt one would never fire, and
/// its test would pass for nothing.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Method(String);

impl TryFrom<String> for Method {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let (facade, method) = name.split_once('.').unwrap_or_default();
        match facades::find(facade).and_then(|facade| facade.method(method)) {
            Some(_) => Ok(Self(name)),
            None => Err(Error::not_found(format!("method {name:?}"))),
        }
    }
}

/// Returns the socket's path.
pub fn serve(server: Arc<Server>, store: Weak<ClientStore>) -> io::Result<PathBuf> {
    let host = server.controller.host.clone();
    let path = host.folder().join("control.sock");
    line_socket::serve(&host, &path, move |command| obey(server.clone(), store.clone(), command))?;
    Ok(path)
}

async fn obey(server: Arc<Server>, store: Weak<ClientStore>, command: Command) -> Result<Value> {
    let controller = &server.controller;
    let faults = &controller.faults;
    match command {
        Command::DropSockets => server.drop_sockets(),
        Command::Stop => server.stop().await,
        Command::Start => server.start().await.map_err(cannot_listen)?,
        Command::DropRequest { request } => faults.plan(request.0, CallFault::DropRequest, 1),
        Command::DropReply { request } => faults.plan(request.0, CallFault::DropReply, 1),
        Command::Delay { request, millis } => {
            faults.delays.lock().insert(request.0, Duration::from_millis(millis.into()));
        }
        Command::Hold { request } => faults.plan(request.0, CallFault::Hold, 1),
        Command::AwaitHeld => faults.await_held().await,
        Command::Release => faults.release(),
        Command::Refuse { request, message, code, times, item: is_of_item, takes_effect } => {
            let error = Error::coded(&code.unwrap_or_default(), message);
            let refusal = Refusal { error, is_of_item, takes_effect };
            faults.plan(request.0, CallFault::Refuse(refusal), times.unwrap_or(1));
        }
        Command::HoldLeaders => change_holdups(controller, |stalls| stalls.leaders = true),
        Command::ReleaseLeaders => change_holdups(controller, |stalls| stalls.leaders = false),
        Command::HoldActions => change_holdups(controller, |stalls| stalls.actions = true),
        Command::ReleaseActions => change_holdups(controller, |stalls| stalls.actions = false),
        Command::HoldDownloads => change_holdups(controller, |stalls| stalls.downloads = true),
        Command::ReleaseDownloads => change_holdups(controller, |stalls| stalls.downloads = false),
        Command::HoldSecretRemovals => {
            change_holdups(controller, |stalls| stalls.secret_removals = true)
        }
        Command::ReleaseSecretRemovals => {
            change_holdups(controller, |stalls| stalls.secret_removals = false)
        }
        Command::LoseAgents => change_holdups(controller, |stalls| stalls.agents = true),
        Command::RestoreAgents => change_holdups(controller, |stalls| stalls.agents = false),
        Command::LoseCharm => *faults.loses_next_charm.lock() = true,
        Command::HoldMachines => change_holdups(controller, |stalls| stalls.machines = true),
        Command::ReleaseMachines => change_holdups(controller, |stalls| stalls.machines = false),
        Command::FailMachines { message } => faults.stalls.lock().machine_failure = message,
        Command::DelayHooks { millis } => change_holdups(controller, |stalls| {
            stalls.hook_delay = Duration::from_millis(millis.into());
        }),
        Command::DelayHistory { millis } => {
            faults.stalls.lock().history_delay = Duration::from_millis(millis.into());
        }
        Command::LimitUnits { application, count } => change_holdups(controller, |stalls| {
            stalls.unit_limits.insert(application, count.unwrap_or(usize::MAX));
        }),
        Command::FreezeStatus => {
            let models = controller.models().into_iter();
            let frozen = models.map(|model| (model.uuid.clone(), facades::status_of(&model)));
            *faults.frozen_status.lock() = Some(frozen.collect());
        }
        Command::ThawStatus => *faults.frozen_status.lock() = None,
        Command::FacadeVersions { facade, versions } => {
            facades::find(&facade).ok_or_else(|| Error::not_found(format!("facade {facade:?}")))?;
            faults.facade_versions.lock().insert(facade, versions);
        }
        Command::Publish(publication) => {
            let controller = controller.clone();
            let publish = move || controller.catalogue.publish(publication, controller.series);
            spawn_blocking(publish).await.map_err(|error| Error::new(error.to_string()))??;
        }
        Command::Spaces { names } => *faults.spaces.lock() = names,
        Command::Stats => return Ok(json!(*server.stats.lock())),
        Command::Log { model } => {
            return Ok(json!({"lines": controller.model_named(&model)?.log.lines()}));
        }
        Command::AddEndpoint => {
            return Ok(json!({"address": server.add_endpoint().await.map_err(cannot_listen)?}));
        }
        Command::CloseEndpoint { address } => server.close_endpoint(address).await?,
        Command::Redirect { model, servers, ca_cert, details_on_request } => {
            *faults.redirect_details_on_request.lock() = details_on_request.unwrap_or_default();
            faults.redirects.lock().insert(model, facades::redirection(&servers, &ca_cert));
        }
        Command::AdoptModel { name, uuid, password } => {
            let uuid = uuid.parse().map_err(|_| Error::not_valid(format!("UUID {uuid:?}")))?;
            let known = controller.clouds.lock();
            let site = known.site(clouds::MACHINES, "", None)?;
            controller.create_model(Identity::new(uuid, ADMIN, &name), site, Map::new())?;
            if password.is_some() {
                *faults.adopted_password.lock() = password;
            }
        }
        Command::Jaas { client_id: id, client_secret: secret } => {
            *faults.jaas.lock() = Some(ServiceAccount { id, secret });
        }
        Command::AddUser { name, password, clouds } => {
            controller.users.add(name, password, clouds)?
        }
        Command::LogIn { user, cookie } => {
            let store = store.upgrade().ok_or_else(|| Error::new("the sandbox is stopping"))?;
            let controller = controller.clone();
            let written = spawn_blocking(move || store.log_in(&controller, &user, cookie)).await;
            written
                .unwrap_or_else(|error| Err(error.into()))
                .map_err(|error| Error::new(format!("{error:#}")))?;
        }
        Command::ExpireCookies => controller.users.expire_macaroons(),
        Command::HideCharmPut => *faults.hides_charm_put.lock() = true,
        Command::HoldVolume { model, message } => {
            controller.model_named(&model)?.update(|state| state.hold_volume(message));
        }
        Command::StrandStorage { model } => {
            controller.model_named(&model)?.update(|state| state.stores.strand_detached());
        }
        Command::HideHookErrors { model } => {
            let model = controller.model_named(&model)?;
            model.update(|state| state.units.values_mut().for_each(Unit::overwrite_error));
        }
        Command::Volumes { model } => {
            let storage = controller.storage_of(&model)?;
            let volumes: Value = storage
                .iter()
                .map(|instance| (instance.id(), instance.whereabouts.name()))
                .collect();
            let classes: Value = storage
                .iter()
                .filter_map(|instance| Some((instance.id(), instance.class.clone()?)))
                .collect();
            return Ok(json!({"volumes": volumes, "classes": classes}));
        }
        Command::HoldDeadModel { model } => {
            controller.model_named(&model)?.update(|state| state.lingers = true);
        }
        Command::ReleaseDeadModel { model } => {
            for listed in controller.models().iter().filter(|listed| listed.name == model) {
                listed.update(|state| state.lingers = false);
            }
        }
        Command::ReleaseVolume { model } => {
            controller.model_named(&model)?.update(|state| state.held_volume = None);
        }
    }
    Ok(json!({}))
}

fn change_holdups(controller: &Controller, change: impl FnOnce(&mut Stalls)) {
    change(&mut controller.faults.stalls.lock());
    for model in controller.models() {
        model.update(|_| ());
    }
}

fn cannot_listen(error: io::Error) -> Error {
    Error::new(format!("cannot listen on loopback: {error}"))
}
