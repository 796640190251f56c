//! Clouds and credentials.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, wire};
use crate::sandbox::clouds::{self, Cloud};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::{Series, controller};

pub const FACADE: Facade = Facade {
    name: "Cloud",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V3_6 => &[7],
        Series::V4_0 => &[7, 8],
    },
    methods: &[
        ("Cloud", Plain(cloud)),
        ("Clouds", Plain(all_clouds)),
        ("UserCredentials", Plain(user_credentials)),
    ],
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UserClouds {
    user_clouds: Vec<UserCloud>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UserCloud {
    user_tag: String,
    cloud_tag: String,
}

pub fn find(tag: &str) -> Result<&'static Cloud> {
    let name = wire::untag("cloud", tag)?;
    let found = clouds::ALL.into_iter().find(|cloud| cloud.name == name);
    found.ok_or_else(|| Error::not_found(format!("cloud {name:?}")))
}

fn cloud(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| Ok(json!({"cloud": describe(find(tag)?)})))
}

fn all_clouds(_: &Call) -> Result<Value> {
    Ok(json!({"clouds": Value::from_iter(clouds::ALL.map(|cloud| (cloud.tag(), describe(cloud))))}))
}

fn user_credentials(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<UserClouds>()?.user_clouds, |asked| {
        wire::untag("user", &asked.user_tag)?;
        wire::untag("cloud", &asked.cloud_tag)?;
        let cloud = find(&asked.cloud_tag).ok().filter(|_| controller::is_user(&asked.user_tag));
        Ok(cloud.and_then(|it| it.credential).map_or(json!({}), |tag| json!({"result": [tag]})))
    }))
}

fn describe(cloud: &Cloud) -> Value {
    let described = json!({
        "type": cloud.provider,
        "auth-types": [cloud.auth_type],
        "regions": [{"name": clouds::REGION}],
        "is-controller-cloud": *cloud == clouds::MACHINES,
    });
    wire::omit_empty(described, &["is-controller-cloud"])
}
