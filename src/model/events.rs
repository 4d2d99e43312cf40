//! The events that the loads and the processes of two frames reveal.

use std::collections::BTreeMap;

use super::gpu::Gpu;
use super::growth::ProcessTrack;
use crate::sample::{Event, EventKind, FlowState, FlowStatus, Frame, GpuFrame, Loads, Process};
use crate::units::Bytes;

const LARGE_CHANGE: Bytes = Bytes::mib(512);
/// A change that sets no new peak is news only if it is this share of the process's memory. The
/// smaller ones are the swings of every training step.
const LEAST_NEWSWORTHY_SHARE: f64 = 0.25;

pub fn of_loads(earlier: &Loads, frame: &Frame) -> Vec<Event> {
    let mut events = Vec::new();
    let loads = frame.loads.flows.chunk_by(|one, next| one.id == next.id);
    for flows in loads.filter(|flows| !flows[0].test) {
        let FlowStatus { id, spec, .. } = &flows[0];
        let before: Vec<FlowStatus> =
            earlier.flows.iter().filter(|flow| flow.id == *id).cloned().collect();
        if has_run(flows) && !has_run(&before) {
            events.push(load_event(frame, flows, EventKind::LoadStart, format!("{spec} started")));
        }
        if is_over(flows) && !is_over(&before) {
            let text = match flows.iter().find_map(|flow| flow.failure.as_ref()) {
                Some(failure) => format!("{spec} failed: {failure}"),
                None => format!("{spec} ended"),
            };
            events.push(load_event(frame, flows, EventKind::LoadStop, text));
        }
    }
    events
}

fn has_run(flows: &[FlowStatus]) -> bool {
    flows.iter().any(|flow| flow.operations > 0 || flow.state == FlowState::Running)
}

fn is_over(flows: &[FlowStatus]) -> bool {
    !flows.is_empty() && flows.iter().all(|flow| flow.state.is_over())
}

fn load_event(frame: &Frame, flows: &[FlowStatus], kind: EventKind, text: String) -> Event {
    let all_gpus = frame.gpus.iter().map(|gpu| gpu.id);
    let gpus = all_gpus.filter(|gpu| flows.iter().any(|flow| flow.touches(*gpu))).collect();
    Event { at: frame.at, kind, gpus, text: text.into() }
}

/// The GPU has its new frame, while its processes' peaks are still those of the `earlier` one.
pub fn of_processes(frame: &Frame, earlier: &GpuFrame, gpu: &Gpu) -> Vec<Event> {
    let later = &gpu.frame;
    let (Ok(before), Ok(after)) = (&earlier.processes, &later.processes) else { return Vec::new() };
    let mut unmatched: BTreeMap<u32, &Process> =
        before.iter().map(|process| (process.pid, process)).collect();
    let mut events = Vec::new();
    for process in after {
        let news = match unmatched.remove(&process.pid) {
            None => Some(start_of(process)),
            // An allocation load of ours would fill the log by itself.
            Some(_) if frame.loads.own_pid == Some(process.pid) => None,
            Some(known) => large_change(known, process, gpu.track(process)),
        };
        events.extend(news.map(|news| process_event(frame, later, process, &news)));
    }
    for process in unmatched.into_values() {
        events.push(process_event(frame, later, process, &exit_of(process)));
    }
    events
}

fn start_of(process: &Process) -> String {
    process.used.map_or("started".to_owned(), |used| format!("started with {used}"))
}

fn exit_of(process: &Process) -> String {
    let exit = process.used.map_or("exited".to_owned(), |used| format!("exited, freeing {used}"));
    let owners: Vec<&str> = (process.identity.iter())
        .flat_map(|identity| [identity.user.as_deref(), identity.job.as_deref()])
        .flatten()
        .collect();
    // Redaction relies on the names coming last, and in brackets.
    if owners.is_empty() { exit } else { format!("{exit} ({})", owners.join(", ")) }
}

fn large_change(
    earlier: &Process,
    later: &Process,
    track: Option<&ProcessTrack>,
) -> Option<String> {
    let (was, is) = (earlier.used.ok()?, later.used.ok()?);
    let change = is.max(was) - is.min(was);
    let is_new_peak = is - track.map_or(was, |track| track.peak.max(was)) >= LARGE_CHANGE;
    let is_much = change >= LARGE_CHANGE && change.share_of(is.max(was)) >= LEAST_NEWSWORTHY_SHARE;
    let verb = if is > was { "allocated" } else { "freed" };
    (is_new_peak || is_much).then(|| format!("{verb} {change}"))
}

fn process_event(frame: &Frame, gpu: &GpuFrame, process: &Process, news: &str) -> Event {
    let program = program_name(process).unwrap_or("process");
    let text = format!("{program} {} {news}", process.pid).into();
    Event { at: frame.at, kind: EventKind::Memory, gpus: vec![gpu.id], text }
}

fn program_name(process: &Process) -> Option<&str> {
    let path = process.command()?.split(' ').next()?;
    path.rsplit('/').next()
}
