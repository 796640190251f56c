//! Juju 2.9 names a base by its series, as in `jammy`.

use super::Error;
use super::session::Session;
use crate::formats::names::Base;

const SERIES: [(&str, &str, &str); 8] = [
    ("noble", "ubuntu", "24.04"),
    ("jammy", "ubuntu", "22.04"),
    ("focal", "ubuntu", "20.04"),
    ("bionic", "ubuntu", "18.04"),
    ("xenial", "ubuntu", "16.04"),
    ("trusty", "ubuntu", "14.04"),
    ("centos7", "centos", "7"),
    ("centos9", "centos", "9"),
];

impl Session {
    pub fn speaks_of_series(&self) -> bool {
        self.major() == 2
    }

    /// The base's series, on a controller that wants one.
    pub fn series_for(&self, base: &Base) -> Result<Option<&'static str>, Error> {
        if !self.speaks_of_series() {
            return Ok(None);
        }
        let known = SERIES.iter().find(|(_, name, version)| Base::new(name, version) == *base);
        known.map(|(series, ..)| Some(*series)).ok_or_else(|| {
            self.lacks("series for that base; choose a long-term release of Ubuntu up to 24.04")
        })
    }
}

pub fn base_of(series: &str) -> Option<Base> {
    let known = SERIES.iter().find(|(name, ..)| *name == series);
    known.map(|(_, name, version)| Base::new(name, version))
}
