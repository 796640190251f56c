//! Both ends of a hook tool's call. A tool is this binary under another name: it hands its
//! arguments to the sandbox, and prints the answer.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Weak};
use std::{env, fs};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Host, tools};
use crate::error::{Error, Result};
use crate::line_socket;

#[derive(Serialize, Deserialize)]
struct ToolCall {
    context: String,
    tool: String,
    arguments: Vec<String>,
    /// The content of each file that the arguments name, where `-` is standard input.
    files: BTreeMap<String, Vec<u8>>,
}

/// Acts as a hook tool if the binary was started under a tool's name. Call this
/// before anything else.
pub fn run_as_hook_tool() -> Option<ExitCode> {
    let mut arguments = env::args_os();
    let program = arguments.next()?;
    let tool = Path::new(&program).file_name()?.to_str()?;
    tools::find(tool)?;
    let arguments = arguments.map(|argument| argument.to_string_lossy().into_owned());
    Some(match call(tool, arguments.collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "ERROR {error:#}");
            ExitCode::FAILURE
        }
    })
}

fn call(tool: &str, arguments: Vec<String>) -> anyhow::Result<()> {
    let context = env::var("JUJU_CONTEXT_ID").context("JUJU_CONTEXT_ID not set")?;
    let socket = env::var_os("JUJU_AGENT_SOCKET_ADDRESS");
    let socket = socket.context("JUJU_AGENT_SOCKET_ADDRESS not set")?;
    let mut stream = UnixStream::connect(socket).context("cannot reach the unit's agent")?;
    let files = read_files(&arguments)?;
    let call = json!(ToolCall { context, tool: tool.to_owned(), arguments, files });
    stream.write_all(format!("{call}\n").as_bytes())?;

    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    let reply: Value = serde_json::from_str(&line).context("the unit's agent gave no answer")?;
    match reply["stdout"].as_str() {
        Some(stdout) => Ok(io::stdout().write_all(stdout.as_bytes())?),
        None => bail!("{}", reply["error"].as_str().unwrap_or_default()),
    }
}

fn read_files(arguments: &[String]) -> anyhow::Result<BTreeMap<String, Vec<u8>>> {
    let arguments = arguments.split(|word| word == "--").next().unwrap_or_default();
    let after_flag = arguments.windows(2).filter(|pair| pair[0] == "--file").map(|pair| &*pair[1]);
    let joined = arguments.iter().filter_map(|word| {
        word.strip_prefix("--file=").or(word
            .split_once('=')
            .filter(|(key, _)| key.ends_with("#file"))
            .map(|(_, path)| path))
    });
    let read = |path: &str| {
        let content = if path == "-" {
            io::read_to_string(io::stdin()).map(Vec::from)
        } else {
            fs::read(path)
        };
        Ok((path.to_owned(), content.with_context(|| format!("cannot read {path}"))?))
    };
    after_flag.chain(joined).map(read).collect()
}

pub fn serve_hook_tools(host: &Arc<Host>) -> io::Result<()> {
    let owner = host.clone();
    line_socket::serve(host, &host.tool_socket(), move |call| {
        let host = owner.clone();
        // A tool may write a resource to disk.
        let answering = tokio::task::spawn_blocking(move || answer(&host, call));
        async { answering.await.map_err(|error| Error::new(error.to_string()))? }
    })
}

fn answer(host: &Host, call: ToolCall) -> Result<Value> {
    let context = host.contexts.lock().get(&call.context).and_then(Weak::upgrade);
    let context = context.ok_or_else(|| Error::new("the hook or action has already ended"))?;
    Ok(json!({"stdout": tools::run(&context, &call.tool, call.arguments, call.files)?}))
}
