//! What an instance has put in its model. Nothing else there is ever withdrawn.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Application, Charm, Resources, Workload};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// The current revision's workload, plus what failed revisions added and what was kept after
    /// leaving the bundle.
    pub declared: Workload,
    /// The model's ids, by the bundle's keys.
    pub machines: BTreeMap<String, String>,
    /// The uploads for each application. Juju cannot say which of our files an application runs.
    pub uploads: BTreeMap<String, Uploads>,
    /// Applications that somebody else deployed, so that their storage and devices are unknown.
    pub inherited: BTreeSet<String>,
}

/// The charm and resources that an application is last known to have been given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Uploads {
    /// The URL that the controller gave a local charm.
    pub url: Option<String>,
    pub charm: Charm,
    pub resources: Resources,
}

impl Footprint {
    /// Claims all that `wanted` names, before any of it is made, so that a failure orphans nothing.
    pub fn widen(&mut self, wanted: &Workload) {
        let declared = &mut self.declared;
        for (name, application) in &wanted.applications {
            let earlier = declared.applications.remove(name);
            let union =
                earlier.map_or_else(|| application.clone(), |earlier| union(earlier, application));
            declared.applications.insert(name.clone(), union);
        }
        declared.machines.extend(wanted.machines.clone());
        declared.relations.extend(wanted.relations.clone());
        declared.saas.extend(wanted.saas.clone());
    }

    /// Shrinks the footprint to `applied` and the applications that were `kept`, once the model
    /// matches them.
    pub fn narrow(&mut self, applied: &Workload, kept: &BTreeSet<String>) {
        let Workload { applications, relations, saas, .. } =
            std::mem::replace(&mut self.declared, applied.clone());
        let declared = &mut self.declared;
        let is_kept = |name: &String| kept.contains(name);
        declared.applications.extend(applications.into_iter().filter(|(name, _)| is_kept(name)));
        declared.saas.extend(saas.into_iter().filter(|(name, _)| is_kept(name)));
        let relations = relations.into_iter();
        declared
            .relations
            .extend(relations.filter(|ends| ends.iter().any(|end| is_kept(&end.application))));
        self.uploads.retain(|name, _| declared.applications.contains_key(name));
        self.inherited.retain(|name| declared.applications.contains_key(name));
    }

    /// Claims only what `earlier` did, once a change has been undone.
    pub fn revert_to(&mut self, earlier: &Self) {
        self.declared.clone_from(&earlier.declared);
        self.inherited.clone_from(&earlier.inherited);
        self.uploads.retain(|name, _| earlier.declared.applications.contains_key(name));
    }

    /// The local charm that an application runs, if `url` is the one that we gave it.
    pub fn uploaded_charm(&self, application: &str, url: &str) -> Option<&Charm> {
        let uploads = self.uploads.get(application)?;
        (uploads.url.as_deref() == Some(url)).then_some(&uploads.charm)
    }
}

/// `later`, with the keys that only `earlier` has.
fn union(earlier: Application, later: &Application) -> Application {
    fn fill<V>(later: &mut BTreeMap<String, V>, mut earlier: BTreeMap<String, V>) {
        earlier.append(later);
        *later = earlier;
    }
    let mut both = later.clone();
    both.trust |= earlier.trust;
    let (provisions, before) = (&mut both.provisions, earlier.provisions);
    for (later, earlier) in [
        (&mut both.options, earlier.options),
        (&mut provisions.constraints.0, before.constraints.0),
    ] {
        for (key, value) in earlier {
            later.entry(key).or_insert(value);
        }
    }
    fill(&mut provisions.storage, before.storage);
    fill(&mut provisions.devices, before.devices);
    fill(&mut provisions.bindings, before.bindings);
    fill(&mut provisions.exposure, before.exposure);
    fill(&mut provisions.annotations, before.annotations);
    for (name, offer) in before.offers {
        let acl = offer.acl.clone();
        fill(&mut provisions.offers.entry(name).or_insert(offer).acl, acl);
    }
    both
}
