//! Charmhub's channels: `[track/]risk[/branch]`, or a track alone.

const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];
const DEFAULT_TRACK: &str = "latest";

#[derive(Debug, PartialEq)]
pub struct Channel<'a> {
    pub track: Option<&'a str>,
    pub risk: &'a str,
    pub branch: Option<&'a str>,
}

impl<'a> Channel<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (track, risk, branch) = match *text.splitn(3, '/').collect::<Vec<_>>() {
            [track, risk, branch] => (Some(track), risk, Some(branch)),
            [risk, branch] if RISKS.contains(&risk) => (None, risk, Some(branch)),
            [track, risk] => (Some(track), risk, None),
            [risk] if RISKS.contains(&risk) => (None, risk, None),
            _ => (Some(text), RISKS[0], None),
        };
        Self { track: track.filter(|track| !track.is_empty()), risk, branch }
    }

    /// Whether an application on `current` follows this channel. An unset track matches any track.
    pub fn is_followed_on(&self, current: &Channel<'_>) -> bool {
        self.track.is_none_or(|track| track == current.track.unwrap_or(DEFAULT_TRACK))
            && (self.risk, self.branch) == (current.risk, current.branch)
    }

    /// Spells out a channel that Juju reports, where no track means `latest`. Do not use this for a
    /// request, where no track means the application's own or the charm's default.
    pub fn in_full(&self) -> String {
        let parts = [self.track.or(Some(DEFAULT_TRACK)), Some(self.risk), self.branch];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_may_leave_out_its_track_or_its_risk() {
        let in_full = |text| Channel::parse(text).in_full();
        assert_eq!(Channel::parse("edge"), Channel { track: None, risk: "edge", branch: None });
        assert_eq!(in_full("14"), "14/stable");
        assert_eq!(in_full("edge/fix"), "latest/edge/fix");
        assert_eq!(in_full("14/beta/fix"), "14/beta/fix");
    }

    #[test]
    fn a_risk_alone_is_followed_on_any_track() {
        let follows = |wanted, on| Channel::parse(wanted).is_followed_on(&Channel::parse(on));
        assert!(follows("stable", "14/stable") && follows("latest/edge", "edge"));
        assert!(!follows("edge", "14/stable") && !follows("14/stable", "stable"));
    }
}
