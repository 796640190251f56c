//! The controller's identity, clouds and models.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Series;
use super::agent::{self, Host};
use super::clouds::{Clouds, Location};
use super::error::{Error, Result};
use super::facades::Catalogue;
use super::faults::Faults;
use super::model::{Connections, Identity, Level, Model, Source, Storage};
use super::users::{self, ADMIN, Users};

pub const CONTROLLER_MODEL: &str = "controller";

pub struct Controller {
    pub series: Series,
    pub uuid: String,
    pub address: SocketAddr,
    /// `address`, then those of the other nodes that tests have asked for.
    pub addresses: Mutex<Vec<SocketAddr>>,
    pub ca_certificate: String,
    pub users: Users,
    pub own_model: Arc<Model>,
    pub faults: Arc<Faults>,
    pub host: Arc<Host>,
    /// Held while a model is made, so that its cloud and credential stay. Lock it before `models`.
    pub clouds: Mutex<Clouds>,
    pub catalogue: Catalogue,
    /// All listed models, by name and then by age.
    models: Mutex<Vec<Arc<Model>>>,
    /// The storage of the last model of each name that is gone.
    former_storage: Mutex<BTreeMap<String, Vec<Storage>>>,
}

impl Controller {
    pub fn new(
        series: Series,
        address: SocketAddr,
        ca_certificate: String,
        host: Arc<Host>,
    ) -> Arc<Self> {
        let faults = Arc::<Faults>::default();
        let (clouds, own_site) = Clouds::new(series);
        let connections = Arc::<Connections>::default();
        let identity = Identity::new(Uuid::new_v4(), ADMIN, CONTROLLER_MODEL);
        let own_model =
            Model::new(identity, series, own_site, Map::new(), connections, faults.clone());
        let controller = Arc::new(Self {
            series,
            uuid: Uuid::new_v4().to_string(),
            address,
            addresses: vec![address].into(),
            ca_certificate,
            users: Users::new(),
            clouds: Mutex::new(clouds),
            models: vec![own_model.clone()].into(),
            former_storage: Mutex::default(),
            catalogue: Catalogue::default(),
            own_model,
            faults,
            host,
        });
        controller.run_model(controller.own_model.clone());
        controller
    }

    /// Gives the user's name. Macaroons count only where there is no password.
    pub fn authenticate(
        &self,
        user_tag: &str,
        password: &str,
        macaroons: &[Value],
    ) -> Result<String> {
        if user_tag.is_empty() {
            return Err(Error::coded("no credentials provided", "no credentials provided"));
        }
        let name = users::name_in(user_tag).unwrap_or_default();
        let adopted = self.faults.adopted_password.lock().clone().filter(|_| name == ADMIN);
        let mut passwords = adopted.into_iter().chain(self.users.password_of(name));
        if password.is_empty() {
            self.users.check_macaroons(name, macaroons)?;
        } else if !passwords.any(|known| is_same_secret(&known, password)) {
            return Err(Error::coded("unauthorized access", "invalid entity name or password"));
        }
        Ok(name.to_owned())
    }

    /// Where a macaroon says that passwords are checked. The sandbox does not serve it.
    pub fn login_authority(&self) -> String {
        format!("https://{}/auth", self.address)
    }

    pub fn authenticate_client(&self, id: &str, secret: &str) -> Result<()> {
        match &*self.faults.jaas.lock() {
            Some(client) if client.id == id && is_same_secret(&client.secret, secret) => Ok(()),
            _ => Err(Error::coded("unauthorized access", "invalid client credentials")),
        }
    }

    /// All models, including those that are removed but still listed.
    pub fn models(&self) -> Vec<Arc<Model>> {
        self.models.lock().clone()
    }

    pub fn model(&self, uuid: &str) -> Result<Arc<Model>> {
        let found = self.find_model(|model| model.uuid == uuid);
        found.ok_or_else(|| Error::coded("model not found", format!("unknown model: {uuid:?}")))
    }

    pub fn model_named(&self, name: &str) -> Result<Arc<Model>> {
        let found = self.find_model(|model| model.name == name);
        found.ok_or_else(|| Error::not_found(format!("model {name:?}")))
    }

    /// What became of the storage of the model that has, or last had, this name.
    pub fn storage_of(&self, name: &str) -> Result<Vec<Storage>> {
        match self.model_named(name) {
            Ok(model) => Ok(model.read().stores.with_ended().cloned().collect()),
            Err(error) => self.former_storage.lock().get(name).cloned().ok_or(error),
        }
    }

    pub fn find_model(&self, is_it: impl Fn(&Model) -> bool) -> Option<Arc<Model>> {
        self.models
            .lock()
            .iter()
            .find(|model| is_it(model) && !model.removed.is_cancelled())
            .cloned()
    }

    pub fn create_model(
        self: &Arc<Self>,
        identity: Identity,
        site: Location,
        config: Map<String, Value>,
    ) -> Result<Arc<Model>> {
        let Identity { uuid, owner, name } = &identity;
        let mut models = self.models.lock();
        // 2.9 frees a name while its dead model is still listed.
        let holds_name = |model: &Arc<Model>| {
            (&model.owner, &model.name) == (owner, name)
                && (self.series > Series::V2_9 || !model.removed.is_cancelled())
        };
        if models.iter().any(holds_name) {
            return Err(Error::already_exists(format!("model {name:?} for {owner}")));
        } else if models.iter().any(|model| model.uuid == *uuid) {
            return Err(Error::already_exists(format!("model {uuid}")));
        }
        let (connections, faults) = (self.own_model.connections.clone(), self.faults.clone());
        let model = Model::new(identity, self.series, site, config, connections, faults);
        let folder = self.host.folder().join(format!("{}-storage", model.uuid));
        model.update(|state| state.stores.folder = folder);
        if self.series >= Series::V4_0 {
            let line = "status-history (status: \"available\", status-message: \"\")";
            model.log.append("", Level::Info, &Source::Controller, line);
        }
        models.push(model.clone());
        models.sort_by(|a, b| a.name.cmp(&b.name));
        self.run_model(model.clone());
        Ok(model)
    }

    fn run_model(self: &Arc<Self>, model: Arc<Model>) {
        let controller = self.clone();
        self.host.tasks.spawn(async move {
            agent::supervise(&controller.host, &model).await;
            let storage = model.read().stores.with_ended().cloned().collect();
            controller.former_storage.lock().insert(model.name.clone(), storage);
            if model.read().lingers {
                model.removed.cancel();
                let released = model.wait_for(|state| (!state.lingers).then_some(()));
                controller.host.stopping.run_until_cancelled(released).await;
            }
            controller.models.lock().retain(|listed| listed.uuid != model.uuid);
            model.removed.cancel();
        });
    }
}

/// Compares digests, so that the time taken does not reveal a near miss.
fn is_same_secret(known: &str, given: &str) -> bool {
    Sha256::digest(known) == Sha256::digest(given)
}
