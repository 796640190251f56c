//! `.helmignore`, read as Helm reads it.

use glob::{MatchOptions, Pattern};

pub const FILE: &str = ".helmignore";
/// Helm always leaves out editors' hidden files among the templates.
const ALWAYS: &str = "templates/.?*";
const MAX_RULES: usize = 1000;
const MAX_RULE_BYTES: usize = 200;

#[derive(Default)]
pub struct Ignored(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// Whether it is for the whole path, and not for the last name alone.
    is_rooted: bool,
    is_for_folders: bool,
    /// In Helm, `!PATTERN` leaves out whatever does not match.
    is_negated: bool,
}

impl Ignored {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\r', '\n']).chain([ALWAYS]).map(str::trim));
        let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let rule =
            |(number, line)| Rule::parse(line).map_err(|why| format!("line {number}: {why}"));
        let rules = lines.take(MAX_RULES + 1).map(rule).collect::<Result<Vec<_>, _>>()?;
        if rules.len() > MAX_RULES {
            return Err(format!("it has more than the limit of {MAX_RULES} rules"));
        }
        Ok(Self(rules))
    }

    /// Whether a file is left out, by its own path or by that of a folder above it.
    pub fn has(&self, file: &str) -> bool {
        let folders = file.match_indices('/').map(|(end, _)| (&file[..end], true));
        let mut paths = folders.chain([(file, false)]);
        paths.any(|(path, is_folder)| self.leaves_out(path, is_folder))
    }

    pub fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        self.0.iter().any(|rule| rule.leaves_out(path, is_folder))
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        if line.contains("**") {
            return Err("Helm does not take `**`".to_owned());
        }
        // The matcher backtracks, so each further star multiplies its work.
        if line.len() > MAX_RULE_BYTES || line.matches('*').count() > 4 {
            return Err(format!("a rule can have {MAX_RULE_BYTES} bytes and 4 stars at most"));
        }
        let bare = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let pattern = Pattern::new(&bare.trim_start_matches('/').replace("[^", "[!"));
        Ok(Self {
            pattern: pattern.map_err(|error| error.msg)?,
            is_rooted: bare.contains('/'),
            is_for_folders: line.ends_with('/'),
            is_negated: line.starts_with('!'),
        })
    }

    fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        let name = if self.is_rooted { path } else { path.rsplit('/').next().unwrap_or(path) };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches =
            (is_folder || !self.is_for_folders) && self.pattern.matches_with(name, options);
        matches != self.is_negated
    }
}
