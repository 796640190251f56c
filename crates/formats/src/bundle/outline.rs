//! A checked source that may still lack what a deployment needs, as an overlay read alone does.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Application, Bundle, CharmSource, Endpoint, Machine, Provisions, Resource};
use crate::names::Base;
use crate::offer_url::OfferUrl;

/// A checked source. The fields that it shares with [`Bundle`] are documented there.
#[derive(Debug, Default)]
pub struct Outline {
    pub description: String,
    pub kubernetes: bool,
    pub is_overlay: bool,
    pub applications: BTreeMap<String, PartialApplication>,
    /// The applications that an overlay removes.
    pub removes: Vec<String>,
    pub machines: BTreeMap<String, Machine>,
    pub relations: Vec<[Endpoint; 2]>,
    pub saas: BTreeMap<String, OfferUrl>,
    pub warnings: Vec<String>,
}

/// An application whose charm and unit count may be unset, as they can be in an overlay.
#[derive(Debug)]
pub struct PartialApplication {
    pub charm: Option<CharmSource>,
    pub base: Option<Base>,
    pub units: Option<u32>,
    pub options: Map<String, Value>,
    pub trust: bool,
    pub resources: BTreeMap<String, Resource>,
    pub provisions: Provisions,
}

impl Outline {
    /// Returns `None` if an application has no charm. A check for deployment refuses such a source.
    pub fn into_bundle(self) -> Option<Bundle> {
        let Self { kubernetes, applications, machines, relations, saas, warnings, .. } = self;
        let complete = |(name, sketch)| {
            let PartialApplication { charm, base, units, options, trust, resources, provisions } =
                sketch;
            let (charm, units) = (charm?, units?);
            Some((name, Application { charm, base, units, options, trust, resources, provisions }))
        };
        let applications = applications.into_iter().map(complete).collect::<Option<_>>()?;
        Some(Bundle { kubernetes, applications, machines, relations, saas, warnings })
    }
}
