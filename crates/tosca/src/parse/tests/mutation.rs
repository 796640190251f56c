//! No template causes a panic, each is either read or refused, and no finding quotes an input.

use formats::yaml;
use serde_json::json;
use testing::Dice;

use super::*;

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{at}/{index}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        pointers(item, format!("{at}/{key}"), all);
    }
    all.push(at);
}

/// Replaces one value by an awkward one, or by another part of the document.
fn graft(document: &mut Value, dice: &mut Dice) {
    let awkward = json!([
        null, true, -1, 1.5, u64::MAX, "", "é{get_input:é", "SELF", "INDEX", "App", [], {}, [[]],
        {"get_input": "password"}, "{get_input: password}", {"get_input": []}, {"concat": []},
        {"get_property": ["SELF", "image"]}, {"get_property": ["HOST", "host", "host"]},
        {"token": ["", "", 9]}, {"type": "ports_type"},
    ]);
    let mut all = Vec::new();
    pointers(document, String::new(), &mut all);
    let other = document.pointer(&all[dice.below(all.len())]).unwrap();
    let value = awkward.get(dice.below(30)).unwrap_or(other).clone();
    *document.pointer_mut(&all[dice.below(all.len())]).unwrap() = value;
}

#[test]
fn mutated_templates_are_read_or_refused() {
    let main = format!("{PRELUDE}topology_template:{}", meaning::RICH);
    let originals = [main.as_str(), TYPES].map(|text| yaml::parse::<Value>(text).unwrap());
    let (mut accepted, mut refused) = (0, 0);
    for seed in Dice::seeds(150) {
        println!("seed {seed}");
        let (mut dice, mut files) = (Dice::seeded(seed), originals.clone());
        for _ in 0..=dice.below(3) {
            graft(&mut files[dice.below(3) / 2], &mut dice);
        }
        let [mut main, types] = files.map(|file| serde_json::to_vec(&file).unwrap());
        if dice.below(5) == 0 {
            let at = dice.below(main.len());
            main[at] = dice.below(256) as u8;
        }
        let files = BTreeMap::from([("types.yaml".to_owned(), types.into())]);
        let upload = Upload::new("adt.yaml", main.into(), files);
        match read(&upload, json!({"password": "swordfish"}), &mut Web::default()) {
            Ok(template) => {
                accepted += 1;
                let links = template.nodes.iter().flat_map(|node| &node.requirements);
                let targets = template.policies.iter().flat_map(|policy| &policy.targets);
                let mut names = links.map(|link| &link.node).chain(targets);
                assert!(names.all(|name| template.node(name).is_some()));
            }
            Err(errors) => {
                refused += 1;
                assert!(!errors.concat().contains("swordfish"), "{errors:?}");
            }
        }
    }
    assert!(Dice::seeds(150).count() < 100 || accepted > 0 && refused > 0);
}
