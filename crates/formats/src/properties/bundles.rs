use bytes::Bytes;
use serde_json::{Map, Value, json};
use testing::{Dice, confined, for_each_seed, mutate};

use super::archives::CHARM;
use crate::archive::tests::archive_of;
use crate::bundle::{Draft, Error, Files, Host, Outline, Purpose, Text};
use crate::charm::Charm;
use crate::yaml;

const BUNDLE: &str = "
default-base: ubuntu@24.04
machines: {'0': {constraints: mem=4G cores=2, annotations: {rack: a}}, '1': {series: noble}}
saas: {logs: {url: 'other:admin/cos.loki'}}
applications:
  db:
    charm: ./db
    num_units: 2
    to: ['0', 'lxd:1']
    options: {motto: 'include-file://motto.txt', port: 5432}
    resources: {image: 'example.org/db:1'}
    storage: {data: 'ebs,10G,1'}
    offers: {sql: {endpoints: [out], acl: {bob: consume}}}
  web:
    charm: ch:web
    channel: 2/stable
    revision: 7
    num_units: 3
    to: [db/1, 'kvm:db']
    constraints: arch=amd64 root-disk=1.5T tags=a,b
    devices: {gpu: '1,nvidia.com/gpu'}
    bindings: {'': alpha}
    exposed-endpoints: {http: {expose-to-cidrs: [10.0.0.0/8]}}
relations: [['db:out', web], [web, logs]]
";
const OVERLAY: &str = "
applications: {web: {num_units: 4, trust: true}, db: {options: {port: null}}}
relations: [['db:in', 'web:out']]
";

/// A `Files` stub that has every charm and include that is asked for.
struct Sent(Charm, Bytes);

impl Sent {
    fn including(content: impl Into<Bytes>) -> Self {
        Self(Charm::read(&archive_of(&CHARM).unwrap()).unwrap(), content.into())
    }

    fn read(&mut self, texts: &[impl AsRef<[u8]>], purpose: Purpose) -> Result<Outline, Error> {
        let mut texts = texts.iter().map(|text| Text { path: "a/b.yaml", bytes: text.as_ref() });
        let mut draft = Draft::of_bundle(texts.next().unwrap())?;
        texts.try_for_each(|overlay| draft.overlay(overlay))?;
        draft.check(self, purpose)
    }
}

impl Files for Sent {
    fn charm(&mut self, _: &str) -> Result<Option<&Charm>, String> {
        Ok(Some(&self.0))
    }

    fn include(&mut self, _: &str, limit: u64) -> Result<Option<Bytes>, String> {
        if self.1.len() as u64 > limit { Err("too large".into()) } else { Ok(Some(self.1.clone())) }
    }

    fn resource(&mut self, _: &str) -> Result<bool, String> {
        Ok(false)
    }
}

/// Asserts that every placement and relation refers to something that the bundle has.
fn assert_can_be_deployed(outline: Outline) {
    let bundle = outline.into_bundle().unwrap();
    for (name, application) in &bundle.applications {
        let placements = &application.provisions.placement;
        assert!([0, application.units as usize].contains(&placements.len()), "{name}");
        for (placement, unit) in placements.iter().zip(0..) {
            match &placement.host {
                Host::New => {}
                Host::Machine(key) => assert!(bundle.machines.contains_key(key), "{key}"),
                Host::Unit { application, index } if application == name => assert!(*index < unit),
                Host::Unit { application, index } => {
                    assert!(*index < bundle.applications[application].units);
                }
            }
        }
    }
    for end in bundle.relations.iter().flatten() {
        let name = &end.application;
        assert!(bundle.applications.contains_key(name) || bundle.saas.contains_key(name), "{name}");
    }
}

#[test]
fn changed_bundles_and_overlays() {
    let mut sent = Sent::including("hello");
    assert_can_be_deployed(sent.read(&[BUNDLE, OVERLAY], Purpose::Deploy).unwrap());
    for_each_seed(500, |dice| {
        let mut texts = [BUNDLE, OVERLAY].map(|text| text.as_bytes().to_vec());
        let changed = &mut texts[usize::from(dice.one_in(4))];
        *changed = if dice.one_in(3) {
            mutate::bytes(dice, changed)
        } else {
            let tree: Value = yaml::parse(str::from_utf8(changed).unwrap()).unwrap();
            mutate::tree(dice, &tree).to_string().into()
        };
        sent.read(&texts, Purpose::Inspect).ok();
        sent.read(&texts, Purpose::Deploy).map(assert_can_be_deployed).is_ok()
    });
}

fn directive(dice: &mut Dice) -> String {
    let container = *dice.pick(&["", "", "", "lxd:", "kvm:", "lxc:"]);
    let host = *dice.pick(&["new", "lxd", "0", "1", "2", "a", "b", "c", "a/0", "b/1", "c/2"]);
    let directive = format!("{container}{host}");
    if dice.one_in(8) { mutate::text(dice, &directive) } else { directive }
}

#[test]
fn generated_placements() {
    let mut sent = Sent::including("");
    for_each_seed(1000, |dice| {
        let applications = ["a", "b", "c"].into_iter().map(|name| {
            let to: Vec<String> = (0..dice.below(3)).map(|_| directive(dice)).collect();
            (name.to_owned(), json!({"charm": name, "num_units": dice.below(6), "to": to}))
        });
        let applications: Map<String, Value> = applications.collect();
        let bundle = json!({"machines": {"0": {}, "1": {}}, "applications": applications});
        sent.read(&[bundle.to_string()], Purpose::Deploy).map(assert_can_be_deployed).is_ok()
    });
}

#[test]
fn a_small_bundle_cannot_ask_for_much() {
    confined(|| {
        let copies = |count, body: &str| {
            let copies: String = (1..count).map(|n| format!("  a{n}: *a\n")).collect();
            format!("applications:\n  a: &a {{charm: db, {body}}}\n{copies}")
        };
        let options: String = (0..100).map(|n| format!("k{n}: 1, ")).collect();
        let many_values = copies(900, &format!("options: {{{options}}}"));
        for (texts, limit) in [
            (vec![copies(1, "num_units: 4000000000, to: [new]")], "10000"),
            (vec![copies(1000, "num_units: 10000, to: ['lxd:new']")], "100000 units"),
            (vec![copies(5000, "num_units: 1")], "1000 applications"),
            (vec![copies(1000, "options: {a: 'include-base64://big'}")], "16 MiB"),
            (vec![many_values; 33], "250000 values"),
        ] {
            let refusal = Sent::including(vec![b'x'; 4 << 20]).read(&texts, Purpose::Deploy);
            let refusal = refusal.map(drop).unwrap_err().to_string();
            assert!(refusal.contains(limit), "{limit}: {refusal:.300}");
        }
    });
}
