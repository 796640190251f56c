//! The arguments of SetCharm that Juju ignores or refuses.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, Socket, start};

async fn set_charm(model: &mut Socket, url: &str, mut arguments: Value) {
    arguments["application"] = json!("probe");
    (arguments["charm-url"], arguments["charm-origin"]) = (json!(url), json!({"source": "local"}));
    model.ok("Application.SetCharm", arguments).await;
}

#[tokio::test]
async fn settings_need_another_charm_and_4_0_drops_them_even_then() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 0, json!({})).await;
        let url = model.add_charm("probe").await;
        for failures in ["1", "2"] {
            set_charm(&mut model, &url, json!({"config-settings": {"failures": failures}})).await;
        }
        let read = model.ok("Application.Get", json!({"application": "probe"})).await;
        assert_eq!(read["config"]["failures"]["value"], if series == "4.0" { 1000 } else { 1 });
    }
}

#[tokio::test]
async fn on_4_0_a_unit_in_error_takes_no_charm_until_it_is_resolved() {
    let (_sandbox, _, mut model) = start("4.0").await;
    model.deploy("probe", "probe", 1, json!({"fail-in": "start"})).await;
    model.unit_when_idle("probe/0", "error").await;
    let url = model.add_charm("probe").await;
    set_charm(&mut model, &url, json!({"force-units": true})).await;
    model.ok("Application.ResolveUnitErrors", json!({"all": true})).await;
    // A charm that had been forced on the unit would run no such hook.
    model.until_hook_ran("probe/0", "upgrade-charm", 1).await;
}

#[tokio::test]
async fn a_local_charms_own_origin_is_refused_on_3_6() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 0, json!({})).await;
        let own = model.ok("Application.GetCharmURLOrigin", json!({"application": "probe"})).await;
        let again = json!({"application": "probe", "charm-url": own["url"], "charm-origin": own["charm-origin"]});
        let reply = model.call("Application.SetCharm", again).await;
        assert_eq!(reply["error-code"] == "bad request", series == "3.6");
    }
}

#[tokio::test]
async fn on_2_9_status_hides_the_base_of_a_kubernetes_application() {
    let (_sandbox, mut controller, _) = start("2.9").await;
    let mut model = controller.kubernetes_model().await;
    model.deploy("probe", "probe", 0, json!({})).await;
    let shown = model.applications_when(|_| true).await["probe"]["base"].take();
    assert_eq!(shown, json!({"name": "kubernetes", "channel": "kubernetes"}));
    let own = model.ok("Application.GetCharmURLOrigin", json!({"application": "probe"})).await;
    assert_eq!(own["charm-origin"]["base"]["name"], "ubuntu");
}
