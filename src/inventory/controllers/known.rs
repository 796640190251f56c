//! One controller that the service knows, and its health.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use juju::{Controller, LoginInfo, Profile, Timing};
use parking_lot::Mutex;

use super::record::{BootstrapRecord, Registration};
use crate::failure::{Failure, Reason};
use crate::proto;

const CHECK_LIMIT: Duration = Duration::from_secs(20);

pub struct ControllerEntry {
    pub name: String,
    /// Absent for a controller from the client store or the configuration file.
    pub registration: Option<Registration>,
    pub endpoints: Vec<String>,
    model_config_keys: Vec<String>,
    /// For a controller that cannot be used, this holds the cause, to report to whoever names it.
    handle: Result<Arc<Controller>, String>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// The greeting from the latest check that succeeded.
    greeting: Option<LoginInfo>,
    latest: Option<proto::ControllerHealth>,
}

impl ControllerEntry {
    pub fn new(name: String, profile: Result<Profile, String>, timing: Timing) -> Self {
        let endpoints = profile.iter().flat_map(|profile| profile.endpoints.clone()).collect();
        let model_config_keys =
            profile.iter().flat_map(|profile| profile.model_defaults.keys().cloned()).collect();
        let handle = profile.and_then(|profile| Controller::new(profile, timing)).map(Arc::new);
        if let Err(cause) = &handle {
            tracing::warn!("controller {name} cannot be used: {cause}");
        }
        Self {
            name,
            registration: None,
            endpoints,
            model_config_keys,
            handle,
            health: Mutex::default(),
        }
    }

    pub fn registered(registration: Registration, timing: Timing) -> Self {
        let known =
            Self::new(registration.details.name.clone(), Ok(registration.profile()), timing);
        known.health.lock().greeting = Some(registration.greeting.clone());
        Self { registration: Some(registration), ..known }
    }

    pub fn handle(&self) -> Result<Arc<Controller>, Failure> {
        self.handle.clone().map_err(|cause| {
            Reason::ControllerUnsupported
                .because(format!("controller {} cannot be used: {cause}", self.name))
        })
    }

    pub fn require_registered(&self) -> Result<&Registration, Failure> {
        self.registration.as_ref().ok_or_else(|| {
            let message = format!(
                "controller {} is from the server's --juju-data or configuration file; change it \
                 there, and restart the server",
                self.name
            );
            Reason::ControllerReadOnly.because(message).in_field("name")
        })
    }

    /// Present if this service bootstrapped the controller.
    pub fn origin(&self) -> Option<&BootstrapRecord> {
        self.registration.as_ref()?.origin.as_ref()
    }

    /// Whether the latest check passed, or `None` until the first check has ended.
    pub fn is_healthy(&self) -> Option<bool> {
        self.health.lock().latest.as_ref().map(|latest| latest.healthy)
    }

    pub fn note(&self, check: &Result<LoginInfo, Failure>) {
        let mut latest = proto::ControllerHealth {
            healthy: check.is_ok(),
            check_time: Some(proto::timestamp(Timestamp::now())),
            ..Default::default()
        };
        match (check, self.is_healthy()) {
            (Ok(_), Some(false)) => tracing::info!("controller {} is healthy again", self.name),
            (Err(failure), None | Some(true)) => {
                tracing::warn!("controller {} is unhealthy: {failure}", self.name);
            }
            _ => {}
        }
        let mut health = self.health.lock();
        match check {
            Ok(greeting) => health.greeting = Some(greeting.clone()),
            Err(failure) => {
                failure.reason.as_str().clone_into(&mut latest.reason);
                latest.message.clone_from(&failure.message);
            }
        }
        health.latest = Some(latest);
    }

    pub fn view(&self, is_default: bool) -> proto::Controller {
        let health = self.health.lock();
        let mut view = proto::Controller {
            name: self.name.clone(),
            is_default,
            read_only: self.registration.is_none(),
            endpoints: self.endpoints.clone(),
            model_config_keys: self.model_config_keys.clone(),
            health: health.latest.clone(),
            bootstrapped_on: self
                .origin()
                .map(|origin| origin.request.cluster.clone())
                .unwrap_or_default(),
            ..Default::default()
        };
        if let Ok(handle) = &self.handle {
            view.learned_endpoints = handle.learned_endpoints();
            view.forwarded_service = handle.forwarded_service().unwrap_or_default();
            view.user = handle.user().to_owned();
            view.cloud = handle.own_cloud().unwrap_or_default().to_owned();
        }
        if let Some(LoginInfo { uuid, version, access, .. }) = health.greeting.clone() {
            (view.uuid, view.juju_version, view.access) = (uuid, version, access);
        }
        view
    }
}

pub async fn check_login(controller: &Controller) -> Result<LoginInfo, Failure> {
    let silent = |_| juju::Error::Unreachable(format!("no login in {CHECK_LIMIT:?}"));
    Ok(tokio::time::timeout(CHECK_LIMIT, controller.check_login()).await.map_err(silent)??)
}
