use std::fs;

use clap::{CommandFactory, Parser};
use tempfile::TempDir;

use super::*;
use crate::cli::serve;

/// One flag of each kind.
#[derive(Debug, Parser)]
struct Sample {
    #[arg(long)]
    config: Option<PathBuf>,
    #[arg(long, default_value = "nowhere")]
    listen: Vec<String>,
    #[arg(long, default_value = "0")]
    label: String,
    #[arg(long, requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    #[arg(long)]
    tls_key: Option<PathBuf>,
    #[arg(long, value_name = "PROGRAM")]
    tool: Option<PathBuf>,
    #[arg(long, value_parser = ["text", "json"])]
    format: Option<String>,
    #[arg(long, conflicts_with = "tool")]
    quiet: bool,
}

struct Bench(TempDir);

impl Bench {
    fn with(file: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("config.yaml"), file).unwrap();
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn merge(
        &self,
        command: Command,
        typed: &str,
        set: &[(&str, &str)],
    ) -> Result<Layered, String> {
        let typed: Vec<OsString> = typed.split_whitespace().map(Into::into).collect();
        let environment = |name: &str| match name {
            "CHARMLINE_CONFIG" => Some(self.path("config.yaml").into()),
            _ => set.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into()),
        };
        merge(command, &typed, environment).map_err(|error| format!("{error:#}"))
    }

    fn sample(&self, typed: &str, set: &[(&str, &str)]) -> Sample {
        let layered = self.merge(Sample::command(), typed, set).unwrap();
        Sample::try_parse_from(["sample".into()].into_iter().chain(layered.arguments)).unwrap()
    }

    fn refusal(&self, typed: &str) -> String {
        self.merge(Sample::command(), typed, &[]).err().unwrap()
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let bench = Bench::with("label: 1.10\nlisten: [a, b]\nquiet: yes");
    let set = [("CHARMLINE_LABEL", "-e"), ("CHARMLINE_LISTEN", "c, d"), ("CHARMLINE_QUIET", "0")];
    let seen =
        |sample: Sample| format!("{} {} {}", sample.label, sample.listen.join("+"), sample.quiet);
    assert_eq!(seen(bench.sample("", &[("CHARMLINE_LABEL", "")])), "1.10 a+b true");
    assert_eq!(seen(bench.sample("", &set)), "-e c+d false");
    assert_eq!(seen(bench.sample("--label 0 --listen e --quiet", &set)), "0 e true");
    for nothing in ["", "# none\n", "---\n", "label:\nlisten: ~\ncontrollers: null\nclusters:"] {
        assert_eq!(seen(Bench::with(nothing).sample("", &[])), "0 nowhere false");
    }
}

#[test]
fn only_the_files_own_paths_start_at_its_folder() {
    let bench = Bench::with("tls_key: key.pem\nlisten: unix:api.sock\ntool: juju\nlabel: a/b");
    let sample = bench.sample("--tls-certificate cert.pem", &[]);
    assert_eq!(sample.tls_key, Some(bench.path("key.pem")));
    assert_eq!(sample.listen, [format!("unix:{}", bench.path("api.sock").display())]);
    assert_eq!(
        (sample.tls_certificate, sample.tool),
        (Some("cert.pem".into()), Some("juju".into()))
    );
    assert_eq!(sample.label, "a/b");
    assert_eq!(bench.sample("", &[("CHARMLINE_TLS_KEY", "k")]).tls_key, Some("k".into()));

    let bench = Bench::with("tool: bin/juju\ntls_key: ~/key.pem");
    let sample = bench.sample("", &[]);
    assert_eq!(sample.tool, Some(bench.path("bin/juju")));
    assert_eq!(sample.tls_key, std::env::home_dir().map(|home| home.join("key.pem")));
}

#[test]
fn a_refusal_says_where_and_what_would_work() {
    for (file, typed, words) in [
        ("label: a\ntls-key: b", "", "`tls-key` (the nearest known one is `tls_key`) at line 2"),
        ("label: a\nlabel: b", "", "`label` is set a second time at line 2"),
        ("config: other.yaml", "", "unknown key"),
        ("label: [a]", "", "label: expected a string at line 1"),
        ("listen: {a: b}", "", "a list of texts"),
        ("format: xml", "--format json", "format: write one of: text, json"),
        ("quiet: maybe", "", "quiet: write true or false"),
        ("tool: juju", "--quiet", "--tool is set by `tool` in the configuration file"),
    ] {
        let refusal = Bench::with(file).refusal(typed);
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn every_flag_of_serve_is_a_key_and_a_variable_whose_value_no_error_quotes() {
    const SECRET: &str = "postgres://u:s3cret@[/db";
    let command = serve::Args::command();
    for flag in command.get_arguments().filter_map(Flag::of).filter(|flag| flag.key != CONFIG) {
        let in_file = Bench::with(format!("{}: '{SECRET}'", flag.key));
        let in_file = in_file.merge(command.clone(), "", &[]);
        let in_variable = Bench::with("").merge(command.clone(), "", &[(&flag.variable(), SECRET)]);
        for (outcome, name) in [(in_file, flag.key.clone()), (in_variable, flag.variable())] {
            match outcome {
                Ok(it) => assert!(it.arguments[0].to_str().unwrap().starts_with(&flag.long())),
                Err(it) => {
                    assert!(it.contains(&format!("{name}: ")) && !it.contains("s3cret"), "{it}")
                }
            }
        }
    }
}

#[test]
fn no_flag_of_serve_takes_a_variable_of_kubernetes_or_of_the_client() {
    let command = serve::Args::command();
    for Flag { key, .. } in command.get_arguments().filter_map(Flag::of) {
        let is_injected =
            ["port", "service_host", "service_port"].iter().any(|prefix| key.starts_with(prefix));
        assert!(!is_injected && !["server", "token", "key"].contains(&key.as_str()), "{key}");
    }
}
