//! Moving an application to another charm, or to other resources.

use std::collections::BTreeMap;

use formats::charm::Role;

use super::{Bindings, Code, End, Options, Origin, Resource, State};
use crate::error::{Error, Result};

pub struct Refresh {
    pub code: Code,
    pub origin: Origin,
    /// The options, already checked against the new charm.
    pub options: Options,
    pub bindings: Bindings,
    pub resources: BTreeMap<String, Resource>,
    pub force_units: bool,
    /// Whether units see the refresh as an upgrade.
    pub is_upgrade: bool,
}

impl State {
    pub fn refresh(&mut self, name: &str, refresh: Refresh) -> Result<()> {
        let Refresh { code, origin, options, bindings, resources, force_units, is_upgrade } =
            refresh;
        self.check_refresh(name, &code).map_err(|error| {
            error.context(format!("cannot upgrade application {name:?} to charm {:?}", origin.url))
        })?;

        self.fit_relations(name, &code);
        let has_units = self.units_of(name).next().is_some();
        let application = self.application_mut(name)?;
        if application.code.local().is_none() || code.local().is_none() {
            application.status =
                (code.local().is_none() && !has_units).then(Code::placeholder_status);
        }
        if code.local().is_none() && code.name() != application.code.name() {
            application.resources.clear();
        }
        application.charm_version += u64::from(is_upgrade);
        application.resources.extend(resources);
        if let Some(charm) = code.local() {
            application.resources.retain(|name, _| charm.metadata.resources.contains_key(name));
        }
        (application.code, application.origin) = (code, origin);
        (application.bindings, application.force_units) = (bindings, force_units);
        application.configure(options);
        self.relate_peers(name);
        Ok(())
    }

    /// Ends the peer relations that the new charm lacks. What was made up for a placeholder's
    /// endpoints gives way to what the charm declares.
    fn fit_relations(&mut self, name: &str, code: &Code) {
        for relation in self.relations.values_mut() {
            let Some(end) = relation.ends.iter_mut().find(|end| end.application == name) else {
                continue;
            };
            let declared = code.local().and_then(|charm| charm.declared.endpoints.get(&end.name));
            match (end.endpoint.role, declared) {
                (Role::Peer, Some(new)) if new.role == Role::Peer => {}
                (Role::Peer, _) => relation.lifecycle.destroy(None),
                (_, Some(new)) => {
                    (end.endpoint.role, end.endpoint.interface) = (new.role, new.interface.clone());
                }
                (_, None) => {}
            }
        }
    }

    fn check_refresh(&self, name: &str, code: &Code) -> Result<()> {
        let application = self.application(name)?;
        application.check_alive()?;
        if application.is_subordinate() != code.is_subordinate() {
            return Err(Error::new("cannot change an application's subordinacy"));
        }
        let Some(charm) = code.local() else { return Ok(()) };
        let was_placeholder = application.code.local().is_none();
        let survives = |end: &End| {
            let declared = charm.declared.endpoints.get(&end.name);
            end.is_implicit()
                || end.endpoint.role == Role::Peer
                || declared.is_some_and(|new| {
                    (was_placeholder && new.role != Role::Peer)
                        || (new.role == end.endpoint.role
                            && new.interface == end.endpoint.interface)
                })
        };
        let mut relations = self.relations.values();
        let broken = relations
            .find(|relation| relation.seen_from(name).is_some_and(|(own, _)| !survives(own)));
        broken.map_or(Ok(()), |relation| {
            Err(Error::new(format!("would break relation {:?}", relation.key())))
        })
    }
}
