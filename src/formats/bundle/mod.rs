//! Plain bundles: applications with their charms, scale and options, and relations.
//!
//! A field that Juju gives a meaning and this reader does not is refused by name.

mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::parts::{Audience, Host, Machine, Offer, Placement, Provisions, Resource};
use super::names::{self, Base};
use super::offer_url::OfferUrl;
use super::{listing, yaml};

const APPLICATION_FIELDS: &str = "charm, channel, revision, base, scale, num_units, options, trust";
const UNSUPPORTED_SECTIONS: &[&str] = &["machines", "saas", "series"];
/// Sections that describe a bundle or hold its anchors, and ask for nothing.
const INERT_SECTIONS: &[&str] =
    &["name", "description", "docs", "issues", "source", "website", "tags", "variables"];
pub const MAX_UNITS: u32 = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("{}", .0.join("; "))]
    Findings(Vec<String>),
}

#[derive(Debug, Default)]
pub struct Bundle {
    /// Whether it says `bundle: kubernetes`.
    pub kubernetes: bool,
    pub applications: BTreeMap<String, Application>,
    pub machines: BTreeMap<String, Machine>,
    /// Each once, with its ends in order. An end may be one of `saas`.
    pub relations: Vec<[Endpoint; 2]>,
    /// The offers that it consumes, by their names in the model.
    pub saas: BTreeMap<String, OfferUrl>,
    /// What was read and has no effect.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Application {
    pub charm: CharmSource,
    pub base: Option<Base>,
    pub units: u32,
    pub options: Map<String, Value>,
    pub trust: bool,
    pub resources: BTreeMap<String, Resource>,
    pub provisions: Provisions,
}

#[derive(Debug, PartialEq)]
pub enum CharmSource {
    /// A folder or archive, by its path as the bundle writes it.
    Local(String),
    Charmhub(CharmhubCharm),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CharmhubCharm {
    pub name: String,
    pub channel: Option<String>,
    pub revision: Option<u32>,
}

impl CharmhubCharm {
    pub fn new(name: &str, channel: Option<String>, revision: Option<u32>) -> Result<Self, String> {
        if name.starts_with("cs:") {
            return Err(format!("{name:?} names the retired Charm Store; use its Charmhub name"));
        }
        let name = name.strip_prefix("ch:").unwrap_or(name);
        names::check_application(name)
            .map_err(|error| format!("{error}; a local charm's path starts with ./"))?;
        if revision.is_some() && channel.is_none() {
            return Err("a revision needs a channel too, for Juju to refresh from".to_owned());
        }
        Ok(Self { name: name.to_owned(), channel, revision })
    }
}

/// One end of a relation: `application` or `application:endpoint`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Endpoint {
    pub application: String,
    pub name: Option<String>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}:{name}", self.application),
            None => f.write_str(&self.application),
        }
    }
}

impl Bundle {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let finding = |text: &str| Error::Findings(vec![text.to_owned()]);
        let mut documents = yaml::parse_all::<Document>(text)?;
        let document = documents.pop().ok_or_else(|| finding("it is empty"))?;
        if !documents.is_empty() {
            return Err(finding(
                "it has several YAML documents, and overlays are not supported; merge them",
            ));
        }

        let mut bundle = Self { kubernetes: document.bundle.is_some(), ..Self::default() };
        let mut findings = Vec::new();
        if document.bundle.is_some_and(|kind| kind != "kubernetes") {
            findings
                .push("`bundle` can only be `kubernetes`; leave it out for machines".to_owned());
        }
        for (section, _) in document.other {
            if UNSUPPORTED_SECTIONS.contains(&section.as_str()) {
                findings.push(format!("`{section}` is not supported"));
            } else if !INERT_SECTIONS.contains(&section.as_str()) {
                bundle
                    .warnings
                    .push(format!("the bundle's section `{section}` means nothing to Juju"));
            }
        }

        let entries = document.applications.unwrap_or_default();
        if entries.is_empty() {
            findings.push("it has no `applications`".to_owned());
        }
        for pair in document.relations.unwrap_or_default() {
            match relation(&pair, &entries) {
                Ok(ends) if bundle.relations.contains(&ends) => {}
                Ok(ends) => bundle.relations.push(ends),
                Err(problem) => findings.push(format!("relation [{}]: {problem}", pair.join(", "))),
            }
        }
        for (name, entry) in entries {
            match entry.unwrap_or_default().check(&name, document.default_base.as_deref()) {
                Ok(application) => drop(bundle.applications.insert(name, application)),
                Err(problem) => findings.push(format!("application {name}: {problem}")),
            }
        }
        if findings.is_empty() { Ok(bundle) } else { Err(Error::Findings(findings)) }
    }

    /// The paths of its local charms, each once.
    pub fn local_charms(&self) -> BTreeSet<&str> {
        let paths = self.applications.values().filter_map(|application| match &application.charm {
            CharmSource::Local(path) => Some(path.as_str()),
            CharmSource::Charmhub(_) => None,
        });
        paths.collect()
    }
}

fn relation<T>(
    pair: &[String],
    applications: &BTreeMap<String, T>,
) -> Result<[Endpoint; 2], String> {
    let end = |text: &str| {
        let (application, name) = text.split_once(':').map_or((text, None), |(a, n)| (a, Some(n)));
        if !applications.contains_key(application) {
            let known = listing(applications.keys());
            return Err(format!("the bundle has no application {application:?} (it has: {known})"));
        }
        Ok(Endpoint { application: application.to_owned(), name: name.map(str::to_owned) })
    };
    let [first, second] = pair else { return Err("it must have two ends".to_owned()) };
    let mut ends = [end(first)?, end(second)?];
    if ends[0].application == ends[1].application {
        return Err("an application cannot be related to itself".to_owned());
    }
    ends.sort();
    Ok(ends)
}

#[derive(Deserialize)]
#[serde(expecting = "a bundle: a map with `applications`")]
struct Document {
    bundle: Option<String>,
    #[serde(rename = "default-base")]
    default_base: Option<String>,
    #[serde(alias = "services")]
    applications: Option<BTreeMap<String, Option<Entry>>>,
    relations: Option<Vec<Vec<String>>>,
    #[serde(flatten)]
    other: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an application: a map with `charm`")]
struct Entry {
    charm: Option<String>,
    channel: Option<String>,
    // As text, so that a quoted number is taken too.
    revision: Option<String>,
    base: Option<String>,
    scale: Option<String>,
    num_units: Option<String>,
    options: Option<Map<String, Value>>,
    trust: Option<bool>,
    #[serde(flatten)]
    other: BTreeMap<String, IgnoredAny>,
}

impl Entry {
    fn check(self, name: &str, default_base: Option<&str>) -> Result<Application, String> {
        names::check_application(name).map_err(|error| error.to_string())?;
        // By convention, keys that start with an underscore are notes for other tools.
        let unsupported: Vec<String> = self
            .other
            .keys()
            .filter(|key| !key.starts_with('_'))
            .map(|key| format!("`{key}`"))
            .collect();
        if !unsupported.is_empty() {
            return Err(format!(
                "{} is not supported (these are: {APPLICATION_FIELDS})",
                listing(unsupported)
            ));
        }

        let revision = count("revision", self.revision)?;
        let charm = self.charm.ok_or("it has no `charm`")?;
        let charm = if !charm.starts_with(['.', '/']) {
            CharmSource::Charmhub(CharmhubCharm::new(&charm, self.channel, revision)?)
        } else if self.channel.is_some() || revision.is_some() {
            return Err("a local charm has no `channel` or `revision`".to_owned());
        } else {
            CharmSource::Local(charm)
        };
        let units = match (count("scale", self.scale)?, count("num_units", self.num_units)?) {
            (Some(_), Some(_)) => return Err("give `scale` or `num_units`, not both".to_owned()),
            (scale, num_units) => scale.or(num_units).unwrap_or(0),
        };
        if units > MAX_UNITS {
            return Err(format!("it has more than the limit of {MAX_UNITS} units"));
        }
        let options = self.options.unwrap_or_default();
        options.iter().try_for_each(|(key, value)| check_option(key, value))?;
        let base = self.base.as_deref().or(default_base).map(str::parse::<Base>).transpose();
        let base = base.map_err(|error| error.to_string())?;
        Ok(Application {
            charm,
            base,
            units,
            options,
            trust: self.trust.unwrap_or(false),
            resources: BTreeMap::new(),
            provisions: Provisions::default(),
        })
    }
}

fn count(field: &str, text: Option<String>) -> Result<Option<u32>, String> {
    let parsed = text.map(|text| text.trim().parse()).transpose();
    parsed.map_err(|_| format!("`{field}` must be a whole number, zero or more"))
}

fn check_option(key: &str, value: &Value) -> Result<(), String> {
    match value {
        // Juju would grant it, which would bypass the caller's consent.
        _ if key == "trust" => Err("`trust` belongs beside `options`, not inside".to_owned()),
        Value::Array(_) | Value::Object(_) => {
            Err(format!("option {key:?} must be one value; put it in quotes"))
        }
        Value::String(text)
            if text.starts_with("include-file://") || text.starts_with("include-base64://") =>
        {
            Err(format!(
                "option {key:?} includes a file, which is not supported; write its content instead"
            ))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Bundle::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn reads_a_plain_bundle() {
        let bundle = Bundle::parse(
            "variables: {count: &count 2}\n\
             default-base: ubuntu@22.04\n\
             relatoins: []\n\
             applications:\n  \
               web: {charm: ./web, num_units: *count, options: {tag: '007'}}\n  \
               db: {charm: 'ch:postgresql', channel: 1.10, revision: '5', scale: 1}\n\
             relations: [[web, 'db:sql'], ['db:sql', web]]\n",
        )
        .unwrap();
        let (web, db) = (&bundle.applications["web"], &bundle.applications["db"]);
        assert_eq!((web.units, &web.options["tag"]), (2, &Value::from("007")));
        assert_eq!(web.base.as_ref().unwrap().to_string(), "ubuntu@22.04");
        let pinned = CharmhubCharm::new("postgresql", Some("1.10".into()), Some(5)).unwrap();
        assert_eq!(db.charm, CharmSource::Charmhub(pinned));
        assert_eq!(bundle.relations.len(), 1);
        assert!(bundle.warnings[0].contains("relatoins"));
    }

    #[test]
    fn refuses_by_name_what_it_would_otherwise_drop() {
        let error =
            refusal("machines: {'0': {}}\napplications: {a: {charm: a, to: ['0'], storage: {}}}");
        assert!(error.contains("`machines`") && error.contains("`storage`, `to`"), "{error}");
        assert!(
            refusal("applications: {a: {charm: a}}\n---\napplications: {a: }")
                .contains("documents")
        );
        assert!(
            refusal("applications: {a: {charm: a, options: {trust: true}}}").contains("`trust`")
        );
        assert!(
            refusal("applications: {a: {charm: a, options: {k: 'include-file://k'}}}")
                .contains("includes")
        );
    }

    #[test]
    fn reports_all_findings_together() {
        let error =
            refusal("applications: {vnf-1: {charm: a}, b: {scale: 1}}\nrelations: [[b, c]]");
        for part in ["\"vnf-1\" is not a valid", "b: it has no `charm`", "no application \"c\""] {
            assert!(error.contains(part), "{error}");
        }
    }

    #[test]
    fn a_wrong_type_gives_its_line() {
        assert!(refusal("applications:\n  a:\n    charm: a\n    scale: [1]\n").contains("line 4"));
    }
}
