//! Logging in, and staying in touch.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket};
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
}

fn login(call: &Call) -> Result<Value> {
    let Login { auth_tag, credentials } = call.params()?;
    let controller = call.controller();
    controller.authenticate(&auth_tag, &credentials)?;
    let facades = call.session.log_in()?.into_iter();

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
