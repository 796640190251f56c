//! SSH keys.

use serde_json::json;

use super::raw::{ALL_SERIES, start};

pub const KEYS: [&str; 2] = [
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB one",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC two",
];

#[tokio::test]
async fn only_4_0_drops_the_keys_in_a_new_models_config() {
    for series in ALL_SERIES {
        let (_sandbox, mut controller, _) = start(series).await;
        let config = json!({"authorized-keys": KEYS[0]});
        let mut model = controller.new_model(json!({"name": "keyed", "config": config})).await;
        let add = json!({"user": "admin", "ssh-keys": [KEYS[1]]});
        model.ok("KeyManager.AddKeys", add.clone()).await;
        assert!(model.first("KeyManager.AddKeys", add).await["error"].is_object());
        let list = json!({"entities": {"entities": [{"tag": "admin"}]}, "mode": true});
        let expected = if series == "4.0" { &KEYS[1..] } else { &KEYS };
        assert_eq!(model.first("KeyManager.ListKeys", list).await["result"], json!(expected));
    }
}
