//! A controller and its models, as handles that open connections when they are first used.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::SecretString;

use super::Error;
use super::dial::Dialer;
use super::link::Link;
use super::session::Access;
use super::snapshots::Feed;

/// How to reach a controller and log in.
pub struct Profile {
    pub name: String,
    pub endpoints: Vec<String>,
    pub ca_certificate: Option<String>,
    pub user: String,
    pub password: SecretString,
    /// The cloud that the controller itself runs on, where known.
    pub cloud: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The longest wait for one reply. A long action is many short calls, so this never cuts it.
    pub call_timeout: Duration,
    /// How often to ping, and how long a ping may take.
    pub ping_interval: Duration,
    /// How long a connection stays open with no call on it.
    pub idle_timeout: Duration,
}

pub struct Controller {
    name: String,
    cloud: Option<String>,
    pub(super) link: Link,
    models: Mutex<HashMap<String, Arc<Model>>>,
}

pub struct Model {
    pub(super) uuid: String,
    pub(super) link: Link,
    pub(super) feed: Feed,
}

impl Controller {
    /// Makes no connection. An error says what is wrong with the profile.
    pub fn new(profile: Profile, timing: Timing) -> Result<Self, String> {
        let dialer = Dialer::new(profile.endpoints, profile.ca_certificate.as_deref())?;
        let access = Access::new(dialer, profile.user, profile.password, timing);
        Ok(Self {
            name: profile.name,
            cloud: profile.cloud,
            link: Link::new(Arc::new(access), "/api".to_owned()),
            models: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn user(&self) -> &str {
        &self.link.access.user
    }

    pub fn own_cloud(&self) -> Option<&str> {
        self.cloud.as_deref()
    }

    /// The handle that everyone who works on this model shares.
    pub fn model(&self, uuid: &str) -> Arc<Model> {
        let mut models = self.models.lock();
        if let Some(model) = models.get(uuid) {
            return model.clone();
        }
        models.retain(|_, model| Arc::strong_count(model) > 1 || model.link.is_live());
        let link = Link::new(self.link.access.clone(), format!("/model/{uuid}/api"));
        let model = Arc::new(Model { uuid: uuid.to_owned(), link, feed: Feed::default() });
        models.insert(uuid.to_owned(), model.clone());
        model
    }
}

impl Model {
    /// Makes sure of an open connection.
    pub async fn connect(&self) -> Result<(), Error> {
        self.link.session().await.map(drop)
    }
}
