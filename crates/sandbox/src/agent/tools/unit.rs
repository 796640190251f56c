//! The tools with which a charm reads and describes its unit and its application.

use serde_json::{Map, Value, json};

use super::Arguments;
use crate::agent::context::Context;
use crate::error::{Error, Result};
use crate::model::{Level, Source, State, Status, Unit};

const SETTABLE: [&str; 4] = ["maintenance", "blocked", "waiting", "active"];
const MAX_PORT_RANGES: usize = 1000;

pub fn get_config(context: &Context, arguments: &Arguments) -> Result<Value> {
    let state = context.model.read();
    let application = state.application(&state.unit(&context.unit)?.application)?;
    let mut config = application.options.effective(&application.code);
    if let Some(key) = arguments.first() {
        return Ok(config.remove(key).unwrap_or_default());
    }
    if let Some(charm) = application.code.local().filter(|_| arguments.is_on("all")) {
        for name in charm.declared.options.keys() {
            config.entry(name).or_insert(Value::Null);
        }
    }
    Ok(config.into())
}

pub fn is_leader(context: &Context, _: &Arguments) -> Result<Value> {
    let state = context.model.read();
    Ok(state.is_leader(state.unit(&context.unit)?).into())
}

pub fn log(context: &Context, arguments: &Arguments) -> Result<Value> {
    let level = if arguments.is_on("debug") { Some("DEBUG") } else { arguments.flag("log-level") };
    let level = level.and_then(Level::parse).unwrap_or(Level::Info);
    context.model.log.append(&context.unit, level, &Source::JujuLog, &arguments.words.join(" "));
    Ok(Value::Null)
}

pub fn set_status(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (word, message) = match arguments.words.as_slice() {
        [word] => (word, ""),
        [word, message] => (word, message.as_str()),
        _ => return Err(Error::new("invalid args, require <status> [message]")),
    };
    let word = SETTABLE.into_iter().find(|known| known == word).ok_or_else(|| {
        Error::new(format!("invalid status {word:?}, expected one of [{}]", SETTABLE.join(" ")))
    })?;
    let status = Status::new(word, message);
    if !arguments.is_on("application") {
        context.report.lock().set_status = true;
        return change_unit(context, |unit| unit.set_workload(status));
    }
    context.model.update(|state| {
        let name = led_application(state, context)?.to_owned();
        state.applications.entry(name).and_modify(|application| application.status = Some(status));
        Ok(Value::Null)
    })
}

pub fn get_status(context: &Context, arguments: &Arguments) -> Result<Value> {
    let state = context.model.read();
    let detailed = arguments.is_on("include-data");
    let describe = |status: &Status| match detailed {
        true => json!({"status": status.word, "message": status.message, "status-data": {}}),
        false => json!({"status": status.word}),
    };
    let is_plain = !detailed && arguments.flag("format").is_none_or(|format| format == "smart");
    if !arguments.is_on("application") {
        let status = state.unit(&context.unit)?.workload();
        return Ok(if is_plain { status.word.into() } else { describe(status) });
    }
    let application = state.application(led_application(&state, context)?)?;
    let status = application.status.clone().unwrap_or_else(|| Status::new("unknown", ""));
    if is_plain {
        return Ok(status.word.into());
    }
    let units = state.units_of(&application.name);
    let mut described = describe(&status);
    described["units"] = units
        .map(|unit| (unit.name.clone(), describe(unit.workload())))
        .collect::<Map<_, _>>()
        .into();
    Ok(json!({"application-status": described}))
}

pub fn set_version(context: &Context, arguments: &Arguments) -> Result<Value> {
    let version = arguments.first().ok_or_else(|| Error::new("no version specified"))?;
    change_unit(context, |unit| unit.workload_version = version.to_owned())
}

pub fn open_port(context: &Context, arguments: &Arguments) -> Result<Value> {
    let range = port_range(arguments)?;
    if context.model.read().unit(&context.unit)?.opened_ports.len() >= MAX_PORT_RANGES {
        return Err(Error::over_limit(MAX_PORT_RANGES, "port ranges on a unit"));
    }
    change_unit(context, |unit| unit.opened_ports.insert(range))
}

pub fn close_port(context: &Context, arguments: &Arguments) -> Result<Value> {
    let range = port_range(arguments)?;
    change_unit(context, |unit| unit.opened_ports.remove(&range))
}

pub fn opened_ports(context: &Context, _: &Arguments) -> Result<Value> {
    Ok(json!(context.model.read().unit(&context.unit)?.opened_ports))
}

fn port_range(arguments: &Arguments) -> Result<String> {
    let text = arguments.first().unwrap_or_default().to_ascii_lowercase();
    let (ports, protocol) = text.split_once('/').unwrap_or((&text, "tcp"));
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    match protocol {
        _ if text == "icmp" => Ok(text),
        "tcp" | "udp" if ports.splitn(2, '-').all(is_port) => Ok(format!("{ports}/{protocol}")),
        _ => Err(Error::not_valid(format!("port range {text:?}"))),
    }
}

pub(super) fn led_application<'a>(state: &'a State, context: &Context) -> Result<&'a str> {
    let unit = state.unit(&context.unit)?;
    let led = state.is_leader(unit).then_some(unit.application.as_str());
    led.ok_or_else(|| Error::new("this unit is not the leader"))
}

fn change_unit<T>(context: &Context, change: impl FnOnce(&mut Unit) -> T) -> Result<Value> {
    context.model.update(|state| state.unit_mut(&context.unit).map(change))?;
    Ok(Value::Null)
}
