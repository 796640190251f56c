//! The names that bundles and Juju 2.9 give to bases, as in `jammy`.

use super::names::Base;

const SERIES: &[(&str, &str, &str)] = &[
    ("resolute", "ubuntu", "26.04"),
    ("questing", "ubuntu", "25.10"),
    ("plucky", "ubuntu", "25.04"),
    ("oracular", "ubuntu", "24.10"),
    ("noble", "ubuntu", "24.04"),
    ("mantic", "ubuntu", "23.10"),
    ("lunar", "ubuntu", "23.04"),
    ("kinetic", "ubuntu", "22.10"),
    ("jammy", "ubuntu", "22.04"),
    ("impish", "ubuntu", "21.10"),
    ("hirsute", "ubuntu", "21.04"),
    ("groovy", "ubuntu", "20.10"),
    ("focal", "ubuntu", "20.04"),
    ("bionic", "ubuntu", "18.04"),
    ("xenial", "ubuntu", "16.04"),
    ("trusty", "ubuntu", "14.04"),
    ("centos7", "centos", "7"),
    ("centos9", "centos", "9"),
];

pub fn base_of(series: &str) -> Option<Base> {
    let known = SERIES.iter().find(|(name, ..)| *name == series);
    known.map(|(_, name, version)| Base::new(name, version))
}

pub fn series_of(base: &Base) -> Option<&'static str> {
    let known = SERIES.iter().find(|(_, name, version)| Base::new(name, version) == *base);
    known.map(|(series, ..)| *series)
}
