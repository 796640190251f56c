//! Templates that would take unbounded time or memory.

use serde_json::json;

use super::*;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn imports_are_bounded_in_depth_number_and_size() {
    let url = |index: usize| format!("http://127.0.0.1/{index}");
    let refused = |imports: usize, file: &dyn Fn(usize) -> String, cause| {
        let mut web =
            Web((0..=imports.max(20)).map(|index| (url(index), file(index))).collect(), Vec::new());
        let imports = lines(imports, |index| format!("- {}", url(index)));
        let main = format!("{VERSION}topology_template: {{}}\nimports:\n{imports}");
        assert_refused(read(&upload(&main, &[]), json!({}), &mut web), &[cause]);
    };
    refused(1, &|index| format!("{VERSION}imports: ['{}']", index + 1), "more than 16 deep");
    refused(101, &|_| VERSION.to_owned(), "more than 100 imported files");
    refused(1, &|index| " ".repeat(if index == 0 { 5 << 20 } else { 0 }), "limit of 4 MiB");
}

#[test]
fn types_cannot_go_on_for_ever() {
    let refused = |types: &str, cause| {
        let main = format!("{VERSION}topology_template: {{}}\nnode_types:\n{types}");
        assert_refused(read(&upload(&main, &[]), json!({}), &mut Web::default()), &[cause]);
    };
    refused("  A: {derived_from: A}", "derives from itself");
    let chain = lines(33, |index| format!("  T{index}: {{derived_from: T{}}}", index + 1));
    refused(&(chain + "  T33: {}"), "more than 32 ancestors");
}

#[test]
fn copies_and_functions_are_bounded() {
    let many = " {node_templates: {web: {type: App, instance_count: 18446744073709551615}}}";
    assert_refused(topology(many, json!({})), &["more than 1000 nodes"]);

    let node = |name: usize, image: &str| {
        format!("    n{name}: {{type: App, properties: {{image: {image}}}}}")
    };
    let circle = node(0, "{get_property: [SELF, image]}");
    let errors = topology(&format!("\n  node_templates:\n{circle}"), json!({})).unwrap_err();
    assert!(errors[0].contains("refers to itself"), "{errors:?}");

    let doubling = lines(20, |index| {
        let next = format!("{{get_property: [n{}, image]}}", index + 1);
        node(index, &format!("{{concat: [{next}, {next}]}}"))
    });
    let text = format!("\n  node_templates:\n{doubling}{}", node(20, &"x".repeat(10_000)));
    assert_refused(topology(&text, json!({})), &["grows past the limit"]);
}
