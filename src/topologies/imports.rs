//! Imports by URL: from the operator's map, or downloaded from where the operator allows.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use formats::location::Location;
use formats::yaml;
use parking_lot::Mutex;
use tokio::time::Instant;
use tools::http;
use tools::http::{Fault, Limits, Origin};
use tosca::Imports;

const LIMITS: Limits =
    Limits { silence: Duration::from_secs(30), whole: Duration::from_secs(60), max_bytes: 4 << 20 };
const CACHED_FILES: usize = 64;
/// Cached imports expire, since most URLs name a branch, whose content changes.
const CACHE_LIFETIME: Duration = Duration::from_secs(60 * 60);

pub struct ImportFetcher {
    mapped: BTreeMap<String, Bytes>,
    sites: Vec<Origin>,
    cache: Mutex<HashMap<String, (Instant, Bytes)>>,
}

impl ImportFetcher {
    /// Reads the map and its files. This blocks.
    pub fn new(map: Option<&Path>, prefixes: &[String]) -> Result<Self, String> {
        let site = |prefix: &String| Location::parse_folder(prefix).map(Origin::public);
        let sites = prefixes.iter().map(site).collect::<Result<_, _>>();
        Ok(Self {
            mapped: map.map(read_map).transpose()?.unwrap_or_default(),
            sites: sites.map_err(|error| format!("an import prefix cannot be used: {error}"))?,
            cache: Mutex::default(),
        })
    }

    fn download(&self, url: &str) -> Result<Bytes, String> {
        let location = Location::parse(url).map_err(|error| error.to_string())?;
        let refusal = |at: &Location| {
            format!(
                "the operator has not allowed {at}; add it to `topologies.import_map` (or --import-map), or add {} to `topologies.import_prefixes`",
                at.file("-").map_or_else(
                    |_| at.origin().to_string(),
                    |sibling| sibling.to_string().trim_end_matches('-').to_owned()
                )
            )
        };
        if !self.sites.iter().any(|site| site.root.contains(&location)) {
            return Err(refusal(&location));
        }
        let content = tokio::runtime::Handle::current().block_on(http::download(
            &self.sites,
            &location,
            LIMITS,
        ));
        let content = content.map_err(|error| match error.fault {
            Fault::NotAllowed => refusal(&error.at),
            fault => format!("cannot download {}: {fault}", error.at),
        })?;
        content.slice(0, LIMITS.max_bytes).map_err(|error| error.to_string())
    }
}

/// `fetch` blocks, so call it on a blocking thread.
impl Imports for &ImportFetcher {
    fn fetch(&mut self, url: &str) -> Result<Bytes, String> {
        let fresh = |(at, _): &&(Instant, Bytes)| at.elapsed() < CACHE_LIFETIME;
        let cached = self.cache.lock().get(url).filter(fresh).map(|(_, content)| content.clone());
        if let Some(content) = self.mapped.get(url).cloned().or(cached) {
            return Ok(content);
        }
        let content = self.download(url)?;
        let mut cache = self.cache.lock();
        if cache.len() >= CACHED_FILES {
            let oldest = cache.values().map(|(at, _)| *at).min();
            cache.retain(|_, (at, _)| Some(*at) != oldest);
        }
        cache.insert(url.to_owned(), (Instant::now(), content.clone()));
        Ok(content)
    }
}

fn read_map(path: &Path) -> Result<BTreeMap<String, Bytes>, String> {
    let read = |path: &Path| {
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let map: BTreeMap<String, String> = (yaml::decode(&read(path)?)
        .and_then(|text| yaml::parse(&text)))
    .map_err(|error| format!("{} must map URLs to files: {error}", path.display()))?;
    let folder = path.parent().unwrap_or(path);
    map.into_iter().map(|(url, file)| Ok((url, read(&folder.join(file))?.into()))).collect()
}
