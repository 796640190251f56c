//! Logging in, and staying in touch.

use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Request, Session, Socket, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::users::{self, ADMIN, DISCHARGE_REQUIRED};

/// Only JAAS has this version.
const WITH_CLIENT_CREDENTIALS: u32 = 4;

pub const FACADE: Facade = Facade {
    name: "Admin",
    socket: Socket::Either,
    versions: |_| &[3, WITH_CLIENT_CREDENTIALS],
    methods: &[
        ("Login", Plain(login)),
        ("LoginWithClientCredentials", Plain(login_as_client)),
        ("RedirectInfo", Plain(|_| Err(Error::new("not redirected")))),
    ],
};

pub const PINGER: Facade = Facade {
    name: "Pinger",
    socket: Socket::Either,
    versions: |_| &[1],
    methods: &[("Ping", Plain(|_| Ok(json!({}))))],
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Login {
    auth_tag: String,
    credentials: String,
    macaroons: Vec<Value>,
    client_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ClientLogin {
    client_id: String,
    client_secret: String,
}

/// How a login fails on a model that has migrated.
pub fn redirection(servers: &[SocketAddr], ca_certificate: &str) -> Error {
    let servers = servers.iter().map(|address| node(address, "public"));
    let info = json!({"servers": Value::from_iter(servers), "ca-cert": ca_certificate});
    let error = Error::coded("redirection required", "redirection to alternative server required");
    Error { info: Some(info.into()), ..error }
}

/// Answers a call that cannot be served, which may yet be one that asks where the model went.
pub fn turn_away(session: &Session, request: &Request, mut error: Error) -> Result<Value> {
    let on_request = *session.controller.faults.redirect_details_on_request.lock();
    match error.info.take_if(|_| on_request) {
        Some(details) if request.method == "RedirectInfo" => Ok(*details),
        _ => Err(error),
    }
}

fn login(call: &Call) -> Result<Value> {
    let Login { auth_tag, credentials, macaroons, client_version } = call.params()?;
    if plays_jaas(call) {
        return Err(Error::coded("not supported", "JAAS does not support login with a password"));
    } else if call.request.version == WITH_CLIENT_CREDENTIALS {
        return Err(call.request.unknown_method());
    }
    let reply = match call.controller().authenticate(&auth_tag, &credentials, &macaroons) {
        Err(error) if error.code == DISCHARGE_REQUIRED => {
            return Ok(ask_for_discharge(call, &error));
        }
        user => admit(call, &user?)?,
    };
    if call.series() == Series::V2_9 && !suits_2_9(&client_version) {
        let message = format!("client incompatible with server {}", call.series().version());
        call.session.lockout.get_or_init(|| Error::coded("incompatible client", message));
    }
    Ok(reply)
}

fn login_as_client(call: &Call) -> Result<Value> {
    if !plays_jaas(call) || call.request.version != WITH_CLIENT_CREDENTIALS {
        return Err(call.request.unknown_method());
    }
    let ClientLogin { client_id, client_secret } = call.params()?;
    call.controller().authenticate_client(&client_id, &client_secret)?;
    let mut reply = admit(call, ADMIN)?;
    // JAAS stands in front of its controllers, and does not say where they are.
    reply["servers"] = Value::Null;
    Ok(wire::omit_empty(reply, &["servers"]))
}

/// The reply is no error, though nobody has been logged in.
fn ask_for_discharge(call: &Call, why: &Error) -> Value {
    let macaroon = users::macaroon(&call.controller().login_authority());
    json!({
        "discharge-required": macaroon,
        "bakery-discharge-required": {"m": macaroon, "v": 3, "ns": "std:"},
        "discharge-required-error": why.message,
    })
}

fn plays_jaas(call: &Call) -> bool {
    call.controller().faults.jaas.lock().is_some()
}

fn node(address: &SocketAddr, scope: &str) -> Value {
    let kind = if address.is_ipv4() { "ipv4" } else { "ipv6" };
    json!([{"value": address.ip(), "port": address.port(), "type": kind, "scope": scope}])
}

fn admit(call: &Call, user: &str) -> Result<Value> {
    let controller = call.controller();
    let on_model = call.session.socket == Socket::Model;
    if on_model && !call.model.is_open_to(user) {
        return Err(Error::permission_denied());
    }
    let facades = call.session.log_in(user)?.into_iter();
    // Loopback's true scope would make clients pass over the other nodes.
    let scope =
        |address| if address == controller.address { "local-machine" } else { "local-cloud" };
    let servers: Value =
        controller.addresses.lock().iter().map(|address| node(address, scope(*address))).collect();
    let mut reply = json!({
        "server-version": call.series().version(),
        "controller-tag": format!("controller-{}", controller.uuid),
        "servers": servers,
        "user-info": {
            "display-name": "",
            "identity": format!("user-{user}"),
            "controller-access": if user == ADMIN { "superuser" } else { "login" },
            "model-access": if on_model { "admin" } else { "" },
        },
        "facades": Value::from_iter(
            facades.map(|(name, versions)| json!({"name": name, "versions": versions}))
        ),
    });
    if on_model {
        reply["model-tag"] = format!("model-{}", call.model.uuid).into();
    }
    Ok(reply)
}

/// Whether 2.9 accepts the client. Of the next major version it accepts only 3.0. A client that
/// names no version is an old 2.x one.
fn suits_2_9(client_version: &str) -> bool {
    let mut numbers = client_version.split(['.', '-']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) => major == 2 || (major, minor) == (3, 0),
        _ => true,
    }
}
