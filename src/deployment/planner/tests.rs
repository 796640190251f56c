use std::collections::BTreeMap;

use formats::bundle::{CharmhubCharm, Endpoint, Host, Placement};
use serde_json::json;

use super::*;
use crate::deployment::live::{LiveApplication, LiveOption};
use crate::inventory::workloads::{Application, Charm};

fn store_charm() -> CharmhubCharm {
    CharmhubCharm { name: "x".into(), channel: Some("latest/stable".into()), revision: Some(1) }
}

fn wanted(units: u32) -> Application {
    Application {
        charm: Charm::Charmhub(store_charm()),
        base: None,
        units,
        options: Default::default(),
        trust: false,
        resources: Default::default(),
        provisions: Default::default(),
    }
}

fn running(name: &str, machines: &[&str]) -> (String, LiveApplication) {
    let units = machines.iter().enumerate().map(|(n, id)| (format!("{name}/{n}"), (*id).into()));
    let live = LiveApplication {
        charmhub: Some(store_charm()),
        units: units.collect(),
        ..Default::default()
    };
    (name.to_owned(), live)
}

fn workload<const N: usize>(applications: [(&str, Application); N]) -> Workload {
    Workload {
        applications: applications.map(|(name, application)| (name.to_owned(), application)).into(),
        ..Workload::default()
    }
}

fn footprint(declared: &Workload) -> Footprint {
    Footprint { declared: declared.clone(), ..Footprint::default() }
}

fn words(plan: &Plan) -> Vec<String> {
    plan.view()
        .into_iter()
        .map(|change| format!("{} {}", change.stage, change.description))
        .collect()
}

#[test]
fn only_what_an_earlier_workload_declared_is_withdrawn() {
    let end = |name: &str| Endpoint { application: name.into(), name: Some("e".into()) };
    let mut earlier = workload([("a", wanted(1)), ("old", wanted(1))]);
    earlier.applications.get_mut("a").unwrap().options.insert("ours".into(), json!(1));
    let mut live = Live {
        applications: [running("a", &["0"]), running("old", &["1"]), running("theirs", &["2"])]
            .into(),
        relations: [(1, [end("a"), end("theirs")])].into(),
        ..Live::default()
    };
    let set = |key: &str| (key.to_owned(), LiveOption { value: json!(1), is_set: true });
    live.applications.get_mut("a").unwrap().options = [set("ours"), set("others")].into();

    let next = workload([("a", wanted(1))]);
    let kept = plan(&next, &live, &footprint(&earlier), &Policy::default());
    assert_eq!((words(&kept), kept.kept.len()), (vec!["1 reset options of a: ours".to_owned()], 1));
    let pruned =
        plan(&next, &live, &footprint(&earlier), &Policy { prune: true, ..Policy::default() });
    assert_eq!(words(&pruned)[1..], ["2 remove application old"]);
    assert_eq!(pruned.before_the_wait, 1);
}

#[test]
fn somebody_elses_application_is_taken_over_only_on_request() {
    let live = Live { applications: [running("a", &["0"])].into(), ..Live::default() };
    let (next, nothing) = (workload([("a", wanted(2))]), Footprint::default());
    assert!(plan(&next, &live, &nothing, &Policy::default()).obstacles[0].contains("`adopt`"));
    let adopting = plan(&next, &live, &nothing, &Policy::adopting(false));
    assert_eq!(words(&adopting.if_possible().unwrap()), ["1 add 1 unit to a"]);
}

#[test]
fn units_come_after_their_machines_and_their_neighbours() {
    let placed = |host| {
        let mut application = wanted(1);
        application.provisions.placement = vec![Placement { container: None, host }];
        application
    };
    let mut next = workload([
        ("a", placed(Host::Unit { application: "b".into(), index: 0 })),
        ("b", placed(Host::Machine("7".into()))),
    ]);
    next.machines = BTreeMap::from([("7".into(), Default::default())]);
    let plan = plan(&next, &Live::default(), &Footprint::default(), &Policy::default());
    assert_eq!(
        words(&plan)[2..],
        ["2 add the bundle's machine 7", "3 add 1 unit to b, on 7", "4 add 1 unit to a, on b/0"]
    );
}

#[test]
fn a_new_application_gets_the_units_that_have_no_place_too() {
    let mut next = workload([("a", wanted(2))]);
    let place = Placement { container: Some("lxd".into()), host: Host::New };
    next.applications.get_mut("a").unwrap().provisions.placement = vec![place];
    let plan = plan(&next, &Live::default(), &Footprint::default(), &Policy::default());
    assert_eq!(words(&plan)[1..], ["2 add 2 units to a, on lxd:new, new"]);
}

#[test]
fn scaling_down_spares_the_unit_that_is_where_it_should_be() {
    let mut next = workload([("a", wanted(1))]);
    let place = Placement { container: None, host: Host::Machine("m".into()) };
    next.applications.get_mut("a").unwrap().provisions.placement = vec![place];
    next.machines = BTreeMap::from([("m".into(), Default::default())]);
    let live = Live {
        applications: [running("a", &["0", "1"])].into(),
        machines: ["0", "1"].map(|id| (id.to_owned(), BTreeMap::new())).into(),
        ..Live::default()
    };
    let footprint = Footprint { machines: [("m".into(), "1".into())].into(), ..footprint(&next) };
    assert_eq!(words(&plan(&next, &live, &footprint, &Policy::default())), ["1 remove a/0"]);
}
