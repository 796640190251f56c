//! Juju 2.9 names a base by its series, as in `jammy`.

use formats::names::Base;
pub use formats::series::base_of;
use formats::series::series_of;

use super::session::Session;
use super::{Error, Model};

/// The newest release that Juju 2.9 has a name for, and the newest that it supports.
const NEWEST_UBUNTU: &str = "24.04";
const NEWEST_SUPPORTED: &str = "22.04";

impl Session {
    pub fn uses_series_names(&self) -> bool {
        self.major() == 2
    }

    pub fn supports(&self, base: &Base) -> bool {
        !self.uses_series_names() || base.name != "ubuntu" || *base.channel <= *NEWEST_SUPPORTED
    }

    /// The base's series name, or `None` if the controller takes bases.
    pub fn series_for(&self, base: &Base) -> Result<Option<&'static str>, Error> {
        if !self.uses_series_names() {
            return Ok(None);
        }
        let is_known =
            base.name != "ubuntu" || base.is_long_term() && *base.channel <= *NEWEST_UBUNTU;
        series_of(base).filter(|_| is_known).map(Some).ok_or_else(|| {
            self.lacks("series for that base; choose a long-term release of Ubuntu up to 24.04")
        })
    }
}

impl Model {
    /// Those of `bases` that the controller's series supports.
    pub async fn supported_bases(&self, mut bases: Vec<Base>) -> Result<Vec<Base>, Error> {
        let session = self.link.session().await?;
        bases.retain(|base| session.supports(base));
        Ok(bases)
    }
}
