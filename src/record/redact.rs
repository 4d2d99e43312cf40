//! Takes out of records whatever names a machine or a person.

use std::collections::HashMap;
use std::sync::Arc;

use crate::sample::{Digest, EventKind, Frame, Identity, Machine, Record, Text};

pub const REDACTED: &str = "redacted";
const MOST_ALIASES: usize = 4096;

/// Users and jobs get numbered aliases, so that it still shows which processes belong together.
#[derive(Debug, Default)]
pub struct Redactor {
    aliases: HashMap<Text, Text>,
}

impl Redactor {
    pub fn redact(&mut self, mut record: Record) -> Record {
        match &mut record {
            Record::Machine(machine) => redact_machine(Arc::make_mut(machine)),
            Record::Frame(frame) => self.redact_frame(Arc::make_mut(frame)),
            Record::Event(event) if event.kind == EventKind::Memory => {
                event.text = without_program(&without_owners(&event.text));
            }
            Record::Event(event) if event.kind == EventKind::Health => {
                event.text = without_hardware_address(&event.text);
            }
            Record::Digest(digest) => self.redact_digest(Arc::make_mut(digest)),
            Record::Event(_) | Record::Result(_) | Record::Conclusion(_) | Record::Trace(_) => {}
        }
        record
    }

    fn redact_frame(&mut self, frame: &mut Frame) {
        for gpu in &mut frame.gpus {
            let listed = gpu.processes.iter_mut().flatten();
            let listed = listed.filter_map(|process| process.identity.as_mut());
            for identity in listed.chain(gpu.holders.iter_mut().map(|held| &mut held.identity)) {
                self.redact_identity(identity);
            }
        }
    }

    pub fn redact_digest(&mut self, digest: &mut Digest) {
        let devices = std::mem::take(&mut digest.devices).into_iter();
        digest.devices =
            devices.map(|(name, series)| (without_hardware_address(&name), series)).collect();
        let processes = digest.marks.iter_mut().filter_map(|mark| mark.process.as_mut());
        for identity in processes.filter_map(|process| process.identity.as_mut()) {
            self.redact_identity(identity);
        }
    }

    fn redact_identity(&mut self, identity: &mut Arc<Identity>) {
        *identity = Arc::new(Identity {
            user: identity.user.as_ref().map(|user| self.alias(user)),
            command: identity.command.as_ref().map(|_| REDACTED.into()),
            job: identity.job.as_ref().map(|job| self.alias(job)),
            start_ticks: identity.start_ticks,
            certain: identity.certain,
        });
    }

    fn alias(&mut self, name: &Text) -> Text {
        let number = self.aliases.len() + 1;
        if number > MOST_ALIASES && !self.aliases.contains_key(name) {
            return REDACTED.into();
        }
        let alias = self.aliases.entry(name.clone());
        alias.or_insert_with(|| format!("{REDACTED}-{number}").into()).clone()
    }
}

fn redact_machine(machine: &mut Machine) {
    machine.host.name = REDACTED.into();
    for gpu in machine.gpus.iter_mut().map(Arc::make_mut) {
        gpu.serial = gpu.serial.as_ref().map(|_| REDACTED.into());
        gpu.uuid = gpu.uuid.as_ref().map(|_| format!("{REDACTED}-{}", gpu.id).into());
    }
    let ports = machine.network.iter_mut().flat_map(|network| &mut Arc::make_mut(network).ports);
    for port in ports.map(Arc::make_mut) {
        port.name.device = without_hardware_address(&port.name.device);
    }
}

/// Linux names some interfaces after their hardware address, as in `enx0c42a12b74ae`. Its last two
/// digits are kept, to tell such interfaces apart. An event about a port begins with its name.
fn without_hardware_address(text: &Text) -> Text {
    let address =
        text.get(3..15).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
    match address {
        Some(_) if text.starts_with("enx") || text.starts_with("wlx") => {
            format!("{}-{REDACTED}-{}", &text[..3], &text[13..]).into()
        }
        _ => text.clone(),
    }
}

fn starts_with_pid(text: &str) -> bool {
    text.split(' ').next().is_some_and(|word| word.parse::<u32>().is_ok())
}

/// An exit ends with its user and its job, in brackets.
fn without_owners(text: &Text) -> Text {
    text.split_once(" (").map_or_else(|| text.clone(), |(news, _)| news.into())
}

/// A memory event reads `PROGRAM PID what happened`, with `process` for a program not known.
fn without_program(text: &Text) -> Text {
    match text.split_once(' ') {
        Some(("process", _)) => text.clone(),
        Some((_, rest)) if starts_with_pid(rest) => format!("{REDACTED} {rest}").into(),
        _ if starts_with_pid(text) => format!("{REDACTED} {text}").into(),
        _ => REDACTED.into(),
    }
}
