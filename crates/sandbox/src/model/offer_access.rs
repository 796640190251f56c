//! Who may use an offer. Any name can be granted access, whether or not it is a user's.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

const EVERYONE: &str = "everyone@external";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Consume,
    Admin,
}

/// By user name.
pub struct Grants(BTreeMap<String, Access>);

impl Access {
    pub fn named(name: &str) -> Result<Self> {
        let found = [Self::Read, Self::Consume, Self::Admin]
            .into_iter()
            .find(|access| access.name() == name);
        found.ok_or_else(|| Error::not_valid(format!("{name:?} offer access")))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Consume => "consume",
            Self::Admin => "admin",
        }
    }
}

impl Grants {
    pub fn for_owner(owner: &str) -> Self {
        Self([(owner.to_owned(), Access::Admin), (EVERYONE.to_owned(), Access::Read)].into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Access)> {
        self.0.iter()
    }

    pub fn grant(&mut self, user: &str, access: Access) -> Result<()> {
        if self.0.get(user).is_some_and(|held| *held >= access) {
            let name = access.name();
            return Err(Error::new(format!("user already has {name:?} access or greater")));
        }
        self.0.insert(user.to_owned(), access);
        Ok(())
    }

    /// Leaves the level below `access`, even to a user who had less than that.
    pub fn revoke(&mut self, user: &str, access: Access) -> Result<()> {
        let missing = || Error::not_found(format!("offer permission for {user:?}"));
        let held = self.0.get_mut(user).ok_or_else(missing)?;
        match access {
            Access::Admin => *held = Access::Consume,
            Access::Consume => *held = Access::Read,
            Access::Read => drop(self.0.remove(user)),
        }
        Ok(())
    }
}
