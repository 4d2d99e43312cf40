//! The logs of what happened, and the events that two frames' loads and processes reveal.

use std::collections::{BTreeMap, VecDeque};

use crate::sample::{Event, EventKind, FlowState, FlowStatus, Frame, GpuFrame, Loads, Process};
use crate::units::Bytes;

/// Kept for each kind, so that a chatty process cannot push out an Xid.
const MOST_EVENTS: usize = 200;
const LARGE_CHANGE: Bytes = Bytes::mib(512);

#[derive(Clone, Debug, Default)]
pub struct Journal(BTreeMap<EventKind, VecDeque<Event>>);

impl Journal {
    /// Oldest first.
    pub fn of_kind(&self, kind: EventKind) -> impl DoubleEndedIterator<Item = &Event> {
        self.0.get(&kind).into_iter().flatten()
    }

    /// A replay both stores events and finds them again, so a repeat is dropped.
    pub(super) fn add(&mut self, event: Event) {
        let events = self.0.entry(event.kind).or_default();
        let place = events.partition_point(|known| known.at <= event.at);
        if !events
            .range(..place)
            .rev()
            .take_while(|known| known.at == event.at)
            .any(|known| *known == event)
        {
            events.insert(place, event);
        }
        if events.len() > MOST_EVENTS {
            events.pop_front();
        }
    }
}

pub(super) fn load_events(earlier: &Loads, frame: &Frame) -> Vec<Event> {
    let flows_of = |loads: &'_ Loads, id| -> Vec<FlowStatus> {
        loads.flows.iter().filter(|flow| flow.id == id).cloned().collect()
    };
    let has_run = |flows: &[FlowStatus]| {
        flows.iter().any(|flow| flow.operations > 0 || flow.state == FlowState::Running)
    };
    let is_over =
        |flows: &[FlowStatus]| !flows.is_empty() && flows.iter().all(|flow| flow.state.is_over());
    let mut events = Vec::new();
    for flows in frame.loads.flows.chunk_by(|a, b| a.id == b.id).filter(|flows| !flows[0].test) {
        let (before, spec) = (flows_of(earlier, flows[0].id), &flows[0].spec);
        let mut note = |kind, text: String| {
            let gpus = frame
                .gpus
                .iter()
                .map(|gpu| gpu.id)
                .filter(|gpu| flows.iter().any(|flow| flow.touches(*gpu)));
            events.push(Event { at: frame.at, kind, gpus: gpus.collect(), text: text.into() });
        };
        if has_run(flows) && !has_run(&before) {
            note(EventKind::LoadStart, format!("{spec} started"));
        }
        if is_over(flows) && !is_over(&before) {
            match flows.iter().find_map(|flow| flow.failure.as_ref()) {
                Some(failure) => note(EventKind::LoadStop, format!("{spec} failed: {failure}")),
                None => note(EventKind::LoadStop, format!("{spec} ended")),
            }
        }
    }
    events
}

pub(super) fn process_events(frame: &Frame, earlier: &GpuFrame, later: &GpuFrame) -> Vec<Event> {
    let (Ok(before), Ok(after)) = (&earlier.processes, &later.processes) else { return Vec::new() };
    let mut gone: BTreeMap<u32, &Process> =
        before.iter().map(|process| (process.pid, process)).collect();
    let mut events = Vec::new();
    let mut note = |process: &Process, what: String| {
        let program =
            process.command().and_then(|command| command.split(' ').next()?.rsplit('/').next());
        let text = format!("{} {} {what}", program.unwrap_or("process"), process.pid).into();
        events.push(Event { at: frame.at, kind: EventKind::Memory, gpus: vec![later.id], text });
    };
    for process in after {
        match (gone.remove(&process.pid).map(|known| known.used), process.used) {
            (None, Ok(used)) => note(process, format!("started with {used}")),
            (None, Err(_)) => note(process, "started".to_owned()),
            // An allocation load of ours would fill the log by itself.
            _ if frame.loads.own_pid == Some(process.pid) => {}
            (Some(Ok(was)), Ok(is)) if is - was >= LARGE_CHANGE => {
                note(process, format!("allocated {}", is - was));
            }
            (Some(Ok(was)), Ok(is)) if was - is >= LARGE_CHANGE => {
                note(process, format!("freed {}", was - is));
            }
            _ => {}
        }
    }
    for process in gone.into_values() {
        note(
            process,
            process.used.map_or("exited".to_owned(), |used| format!("exited, freeing {used}")),
        );
    }
    events
}
