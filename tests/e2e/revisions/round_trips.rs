//! For generated bundles A and B: install A, upgrade to B, roll back, and the model is A's again.

use serde_json::{Value, json};

use super::{picture, upgrading};
use crate::support::{Dice, Rig};

fn bundle(dice: &mut Dice, kubernetes: bool) -> String {
    let (mut applications, mut machines, mut relations) = (json!({}), json!({}), Vec::new());
    let names: Vec<_> =
        ["a", "b", "c", "d"].into_iter().filter(|it| *it == "a" || !dice.one_in(3)).collect();
    for (position, name) in names.iter().enumerate() {
        let mut application = json!({"charm": dice.pick(&["x", "x", "y"]), "channel": dice.pick(&["stable", "edge"]), "num_units": 1 + dice.below(3)});
        // Options are text, since a placeholder declares no types for the sandbox to convert to.
        let extras = [
            (
                "options",
                json!({*dice.pick(&["p", "q"]): dice.pick(&["0", "1", "2"]), "r": dice.pick(&["s", "t"])}),
            ),
            ("trust", json!(true)),
            ("constraints", json!(dice.pick(&["mem=1G", "mem=2G cores=2"]))),
            ("annotations", json!({*dice.pick(&["m", "n"]): "v"})),
            ("offers", json!({format!("of-{name}"): {"endpoints": [dice.pick(&["e", "f"])]}})),
            ("expose", json!(!kubernetes)),
            ("bindings", json!({"": dice.pick(&["inner", "outer"])})),
        ];
        for (key, value) in extras {
            if dice.one_in(2) {
                application[key] = value;
            }
        }
        if !kubernetes && dice.one_in(3) {
            let key = *dice.pick(&["0", "1"]);
            machines[key] = json!({});
            application["to"] = json!([format!("{}{key}", dice.pick(&["", "lxd:"]))]);
        }
        applications[name] = application;
        for other in names[..position].iter().filter(|_| dice.one_in(2)) {
            relations.push([format!("{name}:to-{other}"), format!("{other}:to-{name}")]);
        }
    }
    let mut bundle = json!({"applications": applications, "relations": relations});
    if kubernetes {
        bundle["bundle"] = "kubernetes".into()
    } else {
        bundle["machines"] = machines
    }
    bundle.to_string()
}

/// Juju cannot move a unit that exists, so how many machines there are depends on the way there.
async fn without_machines(rig: &Rig, name: &str) -> Value {
    let mut picture = picture(rig, name).await;
    picture["machines"].take();
    picture
}

async fn round_trips(series: &str, offset: u64) {
    let rig = Rig::new(series).await;
    for seed in Dice::seeds(4).map(|seed| seed * 3 + offset) {
        let (dice, kubernetes) = (&mut Dice::seeded(seed), seed % 4 == 0);
        let (a, b) = (bundle(dice, kubernetes), bundle(dice, kubernetes));
        let (name, fresh) = (format!("trip-{seed}"), format!("fresh-{seed}"));
        let case = format!("seed {seed}:\n{a}\n{b}");
        rig.succeed("Install", upgrading(&name, &a, json!({"trust": true}))).await;
        let first = without_machines(&rig, &name).await;

        rig.succeed("Upgrade", upgrading(&name, &b, json!({"trust": true, "prune": true}))).await;
        rig.succeed("Install", upgrading(&fresh, &b, json!({"trust": true}))).await;
        assert_eq!(
            without_machines(&rig, &name).await,
            without_machines(&rig, &fresh).await,
            "{case}"
        );

        rig.succeed("Rollback", json!({"name": name, "wait": {"settle": "0s"}})).await;
        assert_eq!(without_machines(&rig, &name).await, first, "{case}");
        assert_eq!(rig.status(&name).await["drift"], json!([]), "{case}");
    }
}

#[tokio::test]
async fn juju_2_9() {
    round_trips("2.9", 0).await;
}

#[tokio::test]
async fn juju_3_6() {
    round_trips("3.6", 1).await;
}

#[tokio::test]
async fn juju_4_0() {
    round_trips("4.0", 2).await;
}
