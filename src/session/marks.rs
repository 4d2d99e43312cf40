//! Finds the moments that are worth a mark: findings that begin, GPUs that fill, and exits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::doctor::{Finding, FindingId, FindingLog, Severity};
use crate::model::Model;
use crate::sample::{Frame, GpuFrame, GpuId, Mark, MarkKind, Memory, Process, Text};
use crate::units::Moment;

/// Trouble that comes back sooner than this is still the same trouble, and gets no new mark.
const SAME_TROUBLE_WITHIN: Duration = Duration::from_mins(1);

/// A state that lasts, and is marked where it begins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LastingTrouble {
    Finding { id: FindingId, kind: MarkKind, subject: u64, gpus: Vec<GpuId> },
    Full(GpuId),
}

/// The processes that have this in common share one mark if they exit together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ExitGroup {
    Job { user: Option<Text>, job: Text },
    Process(u32),
}

#[derive(Default)]
pub struct MarkFinder {
    earlier: Arc<Frame>,
    last_seen: BTreeMap<LastingTrouble, Moment>,
}

impl MarkFinder {
    /// This must follow every frame.
    pub fn observe(&mut self, model: &Model, findings: &FindingLog) -> Vec<Mark> {
        let now = model.now();
        let earlier = std::mem::replace(&mut self.earlier, Arc::clone(&model.frame));
        self.last_seen
            .retain(|_, seen| *seen == earlier.at || now.since(*seen) < SAME_TROUBLE_WITHIN);
        let mut marks: Vec<Mark> =
            findings.standing().filter_map(|finding| self.mark_if_new(finding, now)).collect();
        for gpu in model.gpus.iter().filter(|gpu| gpu.frame.memory.is_ok_and(Memory::is_full)) {
            if self.begins(LastingTrouble::Full(gpu.id()), now) {
                marks.push(bare_mark(now, MarkKind::Full, vec![gpu.id()]));
            }
        }
        marks.extend(exits(&earlier, &model.frame));
        marks
    }

    fn begins(&mut self, trouble: LastingTrouble, now: Moment) -> bool {
        self.last_seen.insert(trouble, now).is_none()
    }

    fn mark_if_new(&mut self, finding: &Finding, now: Moment) -> Option<Mark> {
        let kind = match finding.severity {
            Severity::Note => return None,
            Severity::Warning => MarkKind::Warning,
            Severity::Fault => MarkKind::Fault,
        };
        let (id, subject, gpus) = (finding.id, finding.subject(), finding.gpus.clone());
        self.begins(LastingTrouble::Finding { id, kind, subject, gpus }, now).then(|| Mark {
            summary: Some(finding.summary.as_str().into()),
            ..bare_mark(now, kind, finding.gpus.clone())
        })
    }
}

fn bare_mark(at: Moment, kind: MarkKind, gpus: Vec<GpuId>) -> Mark {
    Mark { at, kind, gpus, summary: None, process: None, full_gpu: None }
}

fn exits(earlier: &Frame, later: &Frame) -> impl Iterator<Item = Mark> + use<> {
    let mut marks: BTreeMap<ExitGroup, Mark> = BTreeMap::new();
    let pairs = earlier.gpus.iter().zip(&later.gpus).filter(|(was, is)| was.id == is.id);
    for (was, is) in pairs {
        for process in gone(was, is).filter(|gone| earlier.loads.own_pid != Some(gone.pid)) {
            let mark = marks.entry(group_of(process));
            let mark = mark.or_insert_with(|| bare_mark(later.at, MarkKind::Exit, Vec::new()));
            add_exit(mark, was, process);
        }
    }
    marks.into_values()
}

/// A list that could not be read says nothing of who has left it.
fn gone<'a>(
    earlier: &'a GpuFrame,
    later: &GpuFrame,
) -> impl Iterator<Item = &'a Process> + use<'a> {
    let before = if later.processes.is_ok() { earlier.listed_processes() } else { &[] };
    let mut living: Vec<u32> = later.listed_processes().iter().map(|alive| alive.pid).collect();
    living.sort_unstable();
    before.iter().filter(move |process| living.binary_search(&process.pid).is_err())
}

fn group_of(process: &Process) -> ExitGroup {
    let job = process.identity.as_ref().and_then(|identity| {
        Some(ExitGroup::Job { user: identity.user.clone(), job: identity.job.clone()? })
    });
    job.unwrap_or(ExitGroup::Process(process.pid))
}

/// `gpu` is the last frame that listed the process.
fn add_exit(mark: &mut Mark, gpu: &GpuFrame, process: &Process) {
    if !mark.gpus.contains(&gpu.id) {
        mark.gpus.push(gpu.id);
    }
    if gpu.memory.is_ok_and(Memory::is_full) {
        mark.full_gpu.get_or_insert(gpu.id);
    }
    match &mut mark.process {
        Some(first) => first.used = first.used.and_then(|held| Ok(held + process.used?)),
        None => mark.process = Some(process.clone()),
    }
}
