//! The controller's view of its models, by which python-libjuju finds them.

use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, model_manager, wire};
use crate::Series;
use crate::error::Result;

pub const FACADE: Facade = Facade {
    name: "Controller",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V2_9 => &[3, 4, 5, 6, 7, 8, 9, 10, 11],
        Series::V3_6 => &[11, 12],
        Series::V4_0 => &[12, 13, 14],
    },
    methods: &[("AllModels", Plain(all_models)), ("ControllerAPIInfoForModels", Plain(api_info))],
};

fn all_models(call: &Call) -> Result<Value> {
    call.check_superuser()?;
    Ok(model_manager::user_models(&call.controller().models(), call.series() >= Series::V4_0))
}

fn api_info(call: &Call) -> Result<Value> {
    let controller = call.controller();
    wire::for_each_tag(call, |tag| {
        controller.model(wire::untag("model", tag)?)?;
        Ok(json!({"addresses": *controller.addresses.lock(), "cacert": controller.ca_certificate}))
    })
}
