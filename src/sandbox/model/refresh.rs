//! Moving an application to another charm, or to other resources.

use std::collections::BTreeMap;

use super::{Code, End, Options, Origin, Resource, State};
use crate::formats::charm::Role;
use crate::sandbox::error::{Error, Result};

pub struct Refresh {
    pub code: Code,
    pub origin: Origin,
    /// Already checked against the new charm.
    pub options: Options,
    pub resources: BTreeMap<String, Resource>,
    pub force_units: bool,
}

impl State {
    pub fn refresh(&mut self, name: &str, refresh: Refresh) -> Result<()> {
        let Refresh { code, origin, options, resources, force_units } = refresh;
        self.check_refresh(name, &code).map_err(|error| {
            error.context(format!("cannot upgrade application {name:?} to charm {:?}", origin.url))
        })?;

        let application = self.application_mut(name)?;
        if application.origin.url != origin.url || !resources.is_empty() {
            application.charm_version += 1;
        }
        application.resources.extend(resources);
        if let Some(charm) = code.local() {
            application.resources.retain(|name, _| charm.metadata.resources.contains_key(name));
        }
        (application.code, application.origin) = (code, origin);
        application.force_units = force_units;
        application.configure(options);
        self.relate_peers(name);
        Ok(())
    }

    fn check_refresh(&self, name: &str, code: &Code) -> Result<()> {
        let application = self.application(name)?;
        application.check_alive()?;
        if application.is_subordinate() != code.is_subordinate() {
            return Err(Error::new("cannot change an application's subordinacy"));
        }
        let Some(charm) = code.local() else { return Ok(()) };
        let survives = |end: &End| {
            let declared = charm.declared.endpoints.get(&end.name);
            end.is_implicit()
                || end.endpoint.role == Role::Peer
                || declared.is_some_and(|new| {
                    new.role == end.endpoint.role && new.interface == end.endpoint.interface
                })
        };
        let mut relations = self.relations.values();
        let broken = relations.find(|it| it.seen_from(name).is_some_and(|(own, _)| !survives(own)));
        broken.map_or(Ok(()), |it| Err(Error::new(format!("would break relation {:?}", it.key()))))
    }
}
