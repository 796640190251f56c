//! Go writes most fields of a result even beside its error, each with its zero value. A client
//! that looks at those before the error takes a failure for an empty success.

use serde_json::{Value, json};

use super::action;
use crate::Series;

/// `method` is written as in `Action.Actions`.
pub fn add_beside_errors(method: &str, series: Series, response: &mut Value) {
    let never = action::time(None);
    let times = || json!({"enqueued": never, "started": never, "completed": never});
    let owner = if series >= Series::V4_0 { "qualifier" } else { "owner-tag" };
    let (list, zeros) = match method {
        "Action.Actions" | "Action.Cancel" => ("results", times()),
        "Action.EnqueueOperation" => ("actions", times()),
        "Action.Operations" => {
            let mut zeros = times();
            (zeros["operation"], zeros["summary"]) = ("".into(), "".into());
            ("results", zeros)
        }
        "Application.GetCharmURLOrigin" => {
            let origin =
                json!({"source": "", "type": "", "id": "", "base": {"name": "", "channel": ""}});
            return add(response, &json!({"url": "", "charm-origin": origin}));
        }
        "Application.GetConstraints" => ("results", json!({"constraints": {}})),
        "ModelManager.ModelStatus" => (
            "models",
            json!({
                "model-tag": "", "life": "", "type": "", owner: "",
                "hosted-machine-count": 0, "application-count": 0, "unit-count": 0,
            }),
        ),
        "Resources.ListResources" => (
            "results",
            json!({"resources": null, "charm-store-resources": null, "unit-resources": null}),
        ),
        "Secrets.CreateSecrets" => ("results", json!({"result": ""})),
        _ => return,
    };
    let items = response.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten().for_each(|item| add(item, &zeros));
}

fn add(result: &mut Value, zeros: &Value) {
    if let Some(members) = result.as_object_mut().filter(|members| members.contains_key("error")) {
        for (key, zero) in zeros.as_object().into_iter().flatten() {
            members.entry(key).or_insert_with(|| zero.clone());
        }
    }
}
