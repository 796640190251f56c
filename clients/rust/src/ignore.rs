//! What is left out of a packed folder. A charm's `.jujuignore` is read by Juju's rules, which
//! unlike Git's have braces, and anchor a pattern only if it starts with a slash.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use regex_lite::Regex;

const FILE: &str = ".jujuignore";
/// What tools keep beside code.
const ALWAYS: &str = ".git\n.hg\n.svn\n.bzr\n.tox\n.venv\n__pycache__\n";
/// Juju's defaults also name `/revision` and `/version`, but it then writes both files back.
const IN_A_CHARM: &str = "/build/\n.jujuignore\n";

pub struct Rules {
    rules: Vec<Rule>,
    /// The charm's path in the archive, if these are a charm's rules.
    charm: Option<String>,
}

struct Rule {
    pattern: Regex,
    keeps: bool,
    is_for_folders: bool,
}

impl Rules {
    pub fn outside_charms() -> Self {
        Self { rules: ALWAYS.lines().filter_map(Rule::parse).collect(), charm: None }
    }

    /// The rules of the charm in `folder`, unless it is no charm or lies within one.
    pub fn of_charm(&self, folder: &Path, prefix: &str) -> io::Result<Option<Self>> {
        if self.charm.is_some() || !folder.join("metadata.yaml").exists() {
            return Ok(None);
        }
        let own = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            own => own?,
        };
        let unusable = |problem: String| io::Error::other(format!("{prefix}{FILE}{problem}"));
        let own = String::from_utf8(own).ok().filter(|text| !text.contains('\0'));
        let own = own.ok_or_else(|| unusable(" is not UTF-8; save it as that".to_owned()))?;
        let mut rules: Vec<Rule> =
            ALWAYS.lines().chain(IN_A_CHARM.lines()).filter_map(Rule::parse).collect();
        for (number, line) in
            (1..).zip(own.trim_start_matches('\u{feff}').lines().map(str::trim_start))
        {
            if !line.is_empty() && !line.starts_with('#') {
                let problem = || {
                    format!(
                        ", line {number}: the pattern cannot be read; check its brackets and braces"
                    )
                };
                rules.push(Rule::parse(line).ok_or_else(|| unusable(problem()))?);
            }
        }
        Ok(Some(Self { rules, charm: Some(prefix.to_owned()) }))
    }

    /// `path` is the entry's path in the archive. The last rule that matches decides.
    pub fn leave_out(&self, path: &str, is_folder: bool) -> bool {
        let path = format!(
            "/{}",
            self.charm.as_deref().and_then(|it| path.strip_prefix(it)).unwrap_or(path)
        );
        let mut rules = self.rules.iter().filter(|rule| is_folder || !rule.is_for_folders);
        rules.rfind(|rule| rule.pattern.is_match(&path)).is_some_and(|rule| !rule.keeps)
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let glob = line.strip_prefix('!').unwrap_or(line);
        let trimmed = glob.trim_end_matches(' ');
        let escaped_space = usize::from(trimmed.ends_with('\\'));
        let glob = glob.get(..trimmed.len() + escaped_space).unwrap_or(glob);
        let (glob, is_for_folders) = glob.strip_suffix('/').map_or((glob, false), |it| (it, true));
        let glob = glob.strip_prefix("**/").unwrap_or(glob);
        let glob = if glob.starts_with('/') { glob.to_owned() } else { format!("**/{glob}") };
        let pattern = Regex::new(&format!("(?s)^{}$", expression(&glob)?)).ok()?;
        Some(Self { pattern, keeps: line.starts_with('!'), is_for_folders })
    }
}

/// The regular expression for a glob.
fn expression(glob: &str) -> Option<String> {
    static TOKEN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)/\*\*/|\*\*|\[[^\]]+\]|\\.|.").ok());
    let (mut expression, mut braces) = (String::new(), 0);
    for token in TOKEN.as_ref()?.find_iter(glob).map(|found| found.as_str()) {
        braces += i32::from(token == "{");
        expression += &match token {
            "/**/" => "/(?:.*/)?".to_owned(),
            "**" => ".*".to_owned(),
            "*" => "[^/]*".to_owned(),
            "?" => "[^/]".to_owned(),
            "{" => "(?:".to_owned(),
            "," if braces > 0 => "|".to_owned(),
            "}" if braces > 0 => {
                braces -= 1;
                ")".to_owned()
            }
            "[" => return None,
            _ => match token.strip_prefix('[').and_then(|class| class.strip_suffix(']')) {
                Some(class) => {
                    let (not, members) =
                        class.strip_prefix('!').map_or(("", class), |it| ("^", it));
                    format!("[{not}{}]", regex_lite::escape(members).replace(r"\-", "-"))
                }
                None => regex_lite::escape(token.strip_prefix('\\').unwrap_or(token)),
            },
        };
    }
    Some(expression)
}
