//! The lines of Juju that the sandbox can play.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Series {
    #[value(name = "2.9")]
    V2_9,
    #[default]
    #[value(name = "3.6")]
    V3_6,
    #[value(name = "4.0")]
    V4_0,
}

impl Series {
    /// The release that the sandbox was compared with.
    pub fn version(self) -> &'static str {
        match self {
            Self::V2_9 => "2.9.52",
            Self::V3_6 => "3.6.28",
            Self::V4_0 => "4.0.15",
        }
    }
}
