//! Logging in, and staying in touch.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket};
use crate::sandbox::Series;
use crate::sandbox::controller::USER_TAG;
use crate::sandbox::error::{Error, Result};

pub const FACADE: Facade = Facade {
    name: "Admin",
    socket: Socket::Either,
    versions: |_| &[3],
    methods: &[
        ("Login", Plain(login)),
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
    client_version: String,
}

fn login(call: &Call) -> Result<Value> {
    let Login { auth_tag, credentials, client_version } = call.params()?;
    let controller = call.controller();
    controller.authenticate(&auth_tag, &credentials)?;
    let facades = call.session.log_in()?.into_iter();
    if call.series() == Series::V2_9 && !suits_2_9(&client_version) {
        let message = format!("client incompatible with server {}", call.series().version());
        call.session.lockout.get_or_init(|| Error::coded("incompatible client", message));
    }

    let on_model = call.session.socket == Socket::Model;
    let mut reply = json!({
        "server-version": call.series().version(),
        "controller-tag": format!("controller-{}", controller.uuid),
        "servers": [[{
            "value": controller.address.ip(),
            "port": controller.address.port(),
            "type": "ipv4",
            "scope": "local-machine",
        }]],
        "user-info": {
            "display-name": "",
            "identity": USER_TAG,
            "controller-access": "superuser",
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

/// Of the next major version it takes only 3.0. A client that names no version is an old 2.x one.
fn suits_2_9(client_version: &str) -> bool {
    let mut numbers = client_version.split(['.', '-']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) => major == 2 || (major, minor) == (3, 0),
        _ => true,
    }
}
