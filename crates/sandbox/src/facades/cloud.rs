//! Clouds. The same facade serves their credentials.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, credentials, wire};
use crate::Series;
use crate::clouds::{self, Cloud, Definition};
use crate::error::{Error, Result};

pub const FACADE: Facade = Facade {
    name: "Cloud",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3, 4, 5, 6, 7],
        Series::V3_6 => &[7],
        Series::V4_0 => &[7, 8],
    },
    methods: &[
        ("AddCloud", Plain(add)),
        ("Cloud", Plain(get)),
        ("Clouds", Plain(list)),
        ("Credential", Plain(credentials::get)),
        ("CredentialContents", Plain(credentials::contents)),
        ("RemoveClouds", Plain(remove)),
        ("RevokeCredentialsCheckModels", Plain(credentials::revoke)),
        ("UpdateCloud", Plain(update)),
        ("UpdateCredentialsCheckModels", Plain(credentials::update)),
        ("UserCredentials", Plain(credentials::list)),
    ],
};

/// The types of cloud that a controller on LXD takes without `force`.
const COMPATIBLE: [&str; 4] = ["kubernetes", "lxd", "maas", "openstack"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Add {
    name: String,
    cloud: Definition,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    clouds: Vec<Add>,
}

fn add(call: &Call) -> Result<Value> {
    let Add { name, cloud, force } = call.params()?;
    call.check_superuser()?;
    if !force && !COMPATIBLE.contains(&cloud.provider.as_str()) {
        let message = format!("cloud type {:?} needs force on this controller", cloud.provider);
        return Err(Error::coded("incompatible clouds", message));
    }
    call.controller().clouds.lock().add(Cloud { name, definition: cloud.with_a_region() })?;
    Ok(json!({}))
}

/// Unlike `add`, this supplies no region.
fn update(call: &Call) -> Result<Value> {
    call.check_superuser()?;
    Ok(wire::results(call.params::<Update>()?.clouds, |Add { name, cloud, .. }| {
        call.controller().clouds.lock().update(Cloud { name, definition: cloud })?;
        Ok(json!({}))
    }))
}

fn remove(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let name = wire::untag_cloud(tag)?;
        call.check_superuser()?;
        let mut clouds = call.controller().clouds.lock();
        let models = call.controller().models();
        clouds.remove(name, models.iter().filter(|model| model.cloud.name == name).count())?;
        Ok(json!({}))
    })
}

fn get(call: &Call) -> Result<Value> {
    let clouds = call.controller().clouds.lock();
    wire::for_each_tag(call, |tag| {
        let name = wire::untag_cloud(tag)?;
        if !is_granted(call, name)? {
            return Err(Error::permission_denied());
        }
        Ok(json!({"cloud": describe(clouds.get(name)?)}))
    })
}

fn list(call: &Call) -> Result<Value> {
    let clouds = call.controller().clouds.lock();
    let mut listed = json!({});
    for cloud in clouds.all() {
        if is_granted(call, &cloud.name)? {
            listed[cloud.tag()] = describe(cloud);
        }
    }
    Ok(wire::omit_empty(json!({"clouds": listed}), &["clouds"]))
}

/// 4.0 fails where it should say no, so one cloud that is not granted spoils the whole list.
fn is_granted(call: &Call, cloud: &str) -> Result<bool> {
    match call.controller().users.may_use_cloud(call.user(), cloud) {
        false if call.series() >= Series::V4_0 => {
            Err(Error::new(format!("access not found for {:?} on {cloud:?}", call.user())))
        }
        is_granted => Ok(is_granted),
    }
}

fn describe(cloud: &Cloud) -> Value {
    let mut described = json!(cloud.definition);
    described["is-controller-cloud"] = json!(cloud.name == clouds::MACHINES);
    let optional = [
        "auth-types",
        "ca-certificates",
        "endpoint",
        "identity-endpoint",
        "is-controller-cloud",
        "regions",
        "skip-tls-verify",
        "storage-endpoint",
    ];
    wire::omit_empty(described, &optional)
}
