//! Expands each application's `to` into one placement for each unit, as Juju does in an empty model.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Checker, MAX_NAME_BYTES};
use super::draft::Draft;
use super::findings::Place;
use super::{Host, PartialApplication, Placement, listing};
use crate::directives::CONTAINER_KINDS;

/// With names of bounded length, this bounds the memory that placements take.
const MAX_UNITS_IN_ALL: u64 = 100_000;

type Counts<'a> = BTreeMap<&'a str, u32>;

#[derive(Clone, Copy)]
struct Directive<'a> {
    container: Option<&'a str>,
    target: Target<'a>,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    New,
    Machine(&'a str),
    Unit(&'a str, u32),
    /// The named application's next unit, or a new machine once its units run out.
    Application(&'a str),
}

pub fn place_all(
    draft: &Draft,
    sketches: &mut BTreeMap<String, PartialApplication>,
    checker: &mut Checker<'_>,
) {
    let Checker { findings, kubernetes, .. } = checker;
    let units = sketches.values().map(|sketch| sketch.units.unwrap_or(0));
    let counts: Counts<'_> = draft.applications.keys().map(String::as_str).zip(units).collect();
    findings.about_the_whole();
    if counts.values().copied().map(u64::from).sum::<u64>() > MAX_UNITS_IN_ALL {
        let problem = format_args!("the bundle has more than {MAX_UNITS_IN_ALL} units in all");
        return findings.refuse(&Place::default(), problem);
    }

    for ((name, (entry, _)), sketch) in draft.applications.iter().zip(sketches.values_mut()) {
        findings.about("application", name);
        let (written, place) = (entry.to.value.as_deref().unwrap_or_default(), &entry.to.place);
        let units = sketch.units.unwrap_or(0);
        if entry.placement.text().is_some() || *kubernetes && !written.is_empty() {
            let problem = "`placement`, and `to` on Kubernetes, are not supported; choose nodes \
                           with a constraint, as in tags=node.KEY=VALUE";
            findings
                .refuse(if written.is_empty() { &entry.placement.place } else { place }, problem);
            continue;
        }
        // A smaller scale in the request leaves the last places unused.
        if written.len() > units as usize && !entry.num_units.is_given() {
            let problem = format!("`to` has {} places for {units} units", written.len());
            findings.refuse(place, problem);
        }
        if written.iter().any(|text| text.starts_with("lxc:")) {
            findings.warn(place, "`lxc` containers are retired, so it gets `lxd` ones");
        }
        let directives = written.iter().take(units as usize).filter_map(|text| {
            let directive = Directive::parse(text, draft, &counts);
            findings.accept(
                place,
                directive.map_err(|problem| format!("`to` \"{text:.100}\": {problem}")),
            )
        });
        let expanded = expand(name, units, &directives.collect::<Vec<_>>(), &counts);
        sketch.provisions.placement = findings.accept(place, expanded).unwrap_or_default();
    }

    findings.about_the_whole();
    let circular = circular(sketches);
    if !circular.is_empty() {
        let problem = format!("the `to` of these go round in a circle: {}", listing(circular));
        findings.refuse(&Place::default(), problem);
    }
    let hosts = sketches.values().flat_map(|sketch| &sketch.provisions.placement);
    let used: BTreeSet<&String> = hosts
        .filter_map(
            |placement| if let Host::Machine(key) = &placement.host { Some(key) } else { None },
        )
        .collect();
    for (key, (_, place)) in draft.machines.iter().filter(|(key, _)| !used.contains(key)) {
        findings.about("machine", key);
        findings.warn(place, "no unit is placed on it");
    }
}

pub fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok_and(|number| number.to_string() == text)
}

impl<'a> Directive<'a> {
    fn parse(text: &'a str, draft: &Draft, counts: &Counts<'_>) -> Result<Self, String> {
        const FORM: &str = "write [lxd: or kvm:] and then new, a machine, an application or a unit";
        let (container, host) = match text.split_once(':') {
            Some(("lxc", host)) => (Some("lxd"), host),
            Some((kind, host)) if CONTAINER_KINDS.contains(&kind) => (Some(kind), host),
            None if CONTAINER_KINDS.contains(&text) && !counts.contains_key(text) => {
                (Some(text), "new")
            }
            None => (None, text),
            Some(_) => return Err(FORM.to_owned()),
        };
        let (name, index) = host.split_once('/').map_or((host, None), |(n, i)| (n, Some(i)));
        let target = match (counts.get(name), index) {
            (_, None) if name == "new" => Target::New,
            (_, None) if is_number(name) && draft.machines.contains_key(name) => {
                Target::Machine(name)
            }
            (_, None) if is_number(name) => return Err("it is not among `machines`".to_owned()),
            _ if name.len() > MAX_NAME_BYTES => return Err(FORM.to_owned()),
            (Some(_), None) => Target::Application(name),
            (Some(&count), Some(index)) => match index.parse() {
                Ok(index) if index < count => Target::Unit(name, index),
                _ => return Err(format!("{name} has {count} units, numbered from 0")),
            },
            (None, _) => return Err(format!("the bundle has no such application; {FORM}")),
        };
        Ok(Self { container, target })
    }
}

fn expand(
    name: &str,
    units: u32,
    directives: &[Directive<'_>],
    counts: &Counts<'_>,
) -> Result<Vec<Placement>, String> {
    // Juju repeats the last directive only if it does not name one machine or unit.
    let repeats =
        |last: &&Directive<'_>| matches!(last.target, Target::New | Target::Application(_));
    let filler = directives.last().filter(repeats);
    let mut walked = Counts::new();
    let mut placements = Vec::new();
    for unit in 0..units {
        let Some(&Directive { mut container, target }) = directives.get(unit as usize).or(filler)
        else {
            placements.push(Placement::default());
            continue;
        };
        let host = match target {
            Target::New => Host::New,
            Target::Machine(key) => Host::Machine(key.to_owned()),
            Target::Unit(other, index) => Host::Unit { application: other.to_owned(), index },
            Target::Application(other) => {
                let index = *walked.entry(other).and_modify(|index| *index += 1).or_default();
                if counts.get(other).is_some_and(|&count| index < count) {
                    Host::Unit { application: other.to_owned(), index }
                } else {
                    container = None;
                    Host::New
                }
            }
        };
        if matches!(&host, Host::Unit { application, index } if application == name && *index >= unit)
        {
            return Err(format!("`to` can place unit {unit} only with an earlier unit of its own"));
        }
        placements.push(Placement { container: container.map(str::to_owned), host });
    }
    if placements.iter().all(|placement| *placement == Placement::default()) {
        placements = Vec::new();
    }
    Ok(placements)
}

/// The applications that can never be placed, because they wait for one another.
fn circular(sketches: &BTreeMap<String, PartialApplication>) -> Vec<&String> {
    let mut waiting = BTreeMap::<&String, BTreeSet<&String>>::new();
    for (name, sketch) in sketches {
        for placement in &sketch.provisions.placement {
            match &placement.host {
                Host::Unit { application, .. } if application != name => {
                    waiting.entry(name).or_default().insert(application);
                }
                _ => {}
            }
        }
    }
    loop {
        let unplaced: BTreeSet<&String> = waiting.keys().copied().collect();
        waiting.retain(|_, hosts| !hosts.is_disjoint(&unplaced));
        if waiting.len() == unplaced.len() {
            return unplaced.into_iter().collect();
        }
    }
}
