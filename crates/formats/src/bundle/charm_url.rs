//! A store charm as bundles write it: `name`, `ch:[arch/][series/]name[-revision]`, or
//! `cs:[~owner/][series/]name[-revision]` from the retired Charm Store.

const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "ppc64el", "riscv64", "s390x"];

#[derive(Default)]
pub struct CharmUrl<'a> {
    pub is_charm_store: bool,
    pub owner: Option<&'a str>,
    pub architecture: Option<&'a str>,
    pub series: Option<&'a str>,
    pub name: &'a str,
    pub revision: Option<u32>,
}

impl<'a> CharmUrl<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "\"{text:.100}\" is not a charm; write its Charmhub name, or a path that starts \
                 with ./"
            )
        };
        let (scheme, rest) = text.split_once(':').unwrap_or(("ch", text));
        let mut url = Self { is_charm_store: scheme == "cs", ..Self::default() };
        if !["ch", "cs"].contains(&scheme) || !text.contains(':') && text.contains('/') {
            return Err(wrong());
        }
        let mut parts = rest.split('/').peekable();
        let last = parts.next_back().unwrap_or_default();
        if url.is_charm_store {
            url.owner = parts.next_if(|part| part.starts_with('~')).map(|part| &part[1..]);
        } else {
            url.architecture = parts.next_if(|part| ARCHITECTURES.contains(part));
        }
        url.series = parts.next();
        let pinned =
            last.rsplit_once('-').and_then(|(name, tail)| Some((name, tail.parse().ok()?)));
        (url.name, url.revision) = pinned.map_or((last, None), |(name, pin)| (name, Some(pin)));
        if parts.next().is_none() { Ok(url) } else { Err(wrong()) }
    }

    /// The warning about what is lost when a Charm Store URL is read as a Charmhub name.
    pub fn retirement_notice(&self) -> String {
        let name = self.name;
        let owned = self.owner.map(|owner| format!(" (its owner's may be {owner}-{name} there)"));
        format!(
            "the Charm Store is retired, so its charm is read as Charmhub's {name}{}; its revision \
             and its resources' revisions are not carried over",
            owned.unwrap_or_default()
        )
    }
}
