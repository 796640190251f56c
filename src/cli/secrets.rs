//! `charmline secrets`. Its other commands are in `calls`.

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag};
use super::output::outline;
use crate::proto::{ListSecretsRequest, RevealSecretRequest, RevealSecretResponse, Secret};

const EXAMPLES: &str = "\
Examples:
  charmline secrets create shop login user=admin password#file=./password.txt
  charmline secrets show shop database-password --reveal";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a user's or a charm's secret, and with --reveal its values
    Show(Show),
}

#[derive(clap::Args)]
struct Show {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The secret's URI, its name, or the label that its charm gave it
    secret: String,
    /// Show its values too. The server audits this
    #[arg(long)]
    reveal: bool,
    /// The application or unit that owns it, where several secrets have one label
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The revision to reveal [default: the latest]
    #[arg(long, requires = "reveal")]
    revision: Option<u32>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(Args { command: Command::Show(args) }: Args) -> anyhow::Result<()> {
    let Show { model, secret, owner, controller: ControllerFlag { controller }, .. } = args;
    let client = Client::connect(args.client).await?;
    if args.reveal {
        let (owner, revision) = (owner.unwrap_or_default(), args.revision.unwrap_or_default());
        let request = RevealSecretRequest { controller, model, secret, owner, revision };
        return client
            .format
            .print(&client.query(client.secrets().reveal_secret(request)).await?, revealed);
    }
    let mut request =
        ListSecretsRequest { controller, model, include_charm_secrets: true, ..Default::default() };
    let mut found = Vec::new();
    loop {
        let page = client.query(client.secrets().list_secrets(request.clone())).await?;
        found.extend(page.secrets.into_iter().filter(|it| it.uri == secret || it.name == secret));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    found.retain(|it| owner.as_ref().is_none_or(|owner| *owner == it.owner));
    if found.len() > 1 {
        bail!("several secrets have the label {secret}; give --owner, or the URI");
    }
    let missing = || {
        format!(
            "there is no such secret; see `charmline secrets list {} --include-charm-secrets`",
            request.model
        )
    };
    client.format.print(found.first().with_context(missing)?, |secret| outline(&facts(secret)))
}

fn facts(Secret { uri, name, owner, description, revision, applications, .. }: &Secret) -> Value {
    let owner = if owner.is_empty() { "the model" } else { owner };
    json!({
        "uri": uri, "name": name, "owner": owner, "description": description, "revision": revision,
        "applications": applications,
    })
}

fn revealed(reply: &RevealSecretResponse) -> String {
    let (mut shown, content) = (
        facts(&reply.secret.clone().unwrap_or_default()),
        reply.content.clone().unwrap_or_default(),
    );
    let binary = content
        .binary
        .iter()
        .map(|(key, value)| (format!("{key}#base64"), BASE64_STANDARD.encode(value)));
    (shown["revision"], shown["content"]) =
        (reply.revision.into(), content.text.into_iter().chain(binary).collect());
    outline(&shown)
}
