//! Juju's API. Each facade is a file with a table of its versions and methods, listed in [`ALL`].

mod action;
mod admin;
mod all_watcher;
mod application;
mod client;
mod cloud;
mod controller;
mod deploy;
mod enqueue;
mod go_json;
mod model_config;
mod model_manager;
mod session;
mod strings_watcher;
mod wire;

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::client::status_of;
pub use self::go_json::decode;
pub use self::session::Session;
use super::Series;
use super::controller::Controller;
use super::error::{Error, Result};
use super::model::Model;

const ALL: &[Facade] = &[
    action::FACADE,
    admin::FACADE,
    admin::PINGER,
    all_watcher::FACADE,
    application::FACADE,
    client::FACADE,
    cloud::FACADE,
    controller::FACADE,
    model_config::FACADE,
    model_manager::FACADE,
    strings_watcher::FACADE,
];

pub struct Facade {
    name: &'static str,
    socket: Socket,
    /// Empty in a series that lacks the facade.
    versions: fn(Series) -> &'static [u32],
    methods: &'static [(&'static str, Method)],
}

/// The kind of connection on which a facade is served.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Socket {
    Controller,
    Model,
    Either,
}

#[derive(Clone, Copy)]
pub enum Method {
    /// Answers without waiting, on a thread where it may parse and render at length.
    Plain(fn(&Call) -> Result<Value>),
    /// Waits for something to happen.
    Waiting(fn(Call) -> BoxFuture<'static, Result<Value>>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    #[serde(rename = "request-id")]
    pub request_id: u64,
    #[serde(rename = "type")]
    pub facade: String,
    #[serde(rename = "request")]
    pub method: String,
    version: u32,
    /// Which watcher is meant.
    id: String,
    params: Value,
}

pub struct Call {
    session: Arc<Session>,
    request: Request,
    /// The socket's model. On a controller socket, that is the controller's own.
    model: Arc<Model>,
}

pub fn find(name: &str) -> Option<&'static Facade> {
    ALL.iter().find(|facade| facade.name == name)
}

pub async fn call(session: Arc<Session>, request: Request) -> Result<Value> {
    let model = session.model()?;
    let method = session.look_up(&request)?;
    let call = Call { session, request, model };
    match method {
        Method::Waiting(answer) => answer(call).await,
        Method::Plain(answer) => {
            let answering = tokio::task::spawn_blocking(move || answer(&call));
            answering.await.map_err(|error| Error::new(error.to_string()))?
        }
    }
}

impl Facade {
    pub fn method(&self, name: &str) -> Option<Method> {
        self.methods.iter().find(|(known, _)| *known == name).map(|(_, method)| *method)
    }
}

impl Call {
    fn params<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.request.params)
    }

    fn controller(&self) -> &Arc<Controller> {
        &self.session.controller
    }

    fn series(&self) -> Series {
        self.controller().series
    }
}
