//! Follows all the GPUs and the network ports through a span, frame by frame.

use std::collections::BTreeMap;
use std::time::Duration;

use super::gpu::{GpuSummary, GpuTally};
use super::port::{PortSummary, PortTallies};
use super::tenancy::Subject;
use crate::model::Model;
use crate::sample::GpuId;
use crate::units::Moment;

#[derive(Clone, Debug, PartialEq)]
pub struct SpanSummary {
    /// These are the times of the first frame and of the last.
    pub start: Moment,
    pub end: Moment,
    /// These are the GPUs that were used.
    pub gpus: Vec<GpuSummary>,
    /// Only other jobs used these. There are none unless the subject is a command.
    pub others_gpus: Vec<GpuId>,
    pub unused_gpus: Vec<GpuId>,
    /// These carried the traffic of the whole machine, whatever the subject is.
    pub ports: Vec<PortSummary>,
}

impl SpanSummary {
    pub fn time(&self) -> Duration {
        self.end.since(self.start)
    }
}

pub struct SpanTally {
    subject: Subject,
    start: Moment,
    end: Moment,
    gpus: BTreeMap<GpuId, GpuTally>,
    ports: PortTallies,
}

impl SpanTally {
    /// The span starts with the model's latest frame. `is_before_command` says that the subject is a
    /// command which had not started by then.
    pub fn new(model: &Model, mut subject: Subject, is_before_command: bool) -> Self {
        let start = model.now();
        let gpus = model.gpus.iter();
        let gpus = gpus
            .map(|gpu| (gpu.id(), GpuTally::new(gpu, start, &mut subject, is_before_command)))
            .collect();
        Self { subject, start, end: start, gpus, ports: PortTallies::new(&model.ports) }
    }

    pub fn start(&self) -> Moment {
        self.start
    }

    /// This is to be called after each frame.
    pub fn observe(&mut self, model: &Model) {
        let interval = model.now().since(self.end);
        self.end = self.end.max(model.now());
        self.ports.observe(&model.ports, interval);
        for gpu in &model.gpus {
            if let Some(tally) = self.gpus.get_mut(&gpu.id()) {
                tally.observe(gpu, interval, &mut self.subject);
            } else {
                let tally = GpuTally::new(gpu, model.now(), &mut self.subject, false);
                self.gpus.insert(gpu.id(), tally);
            }
        }
    }

    pub fn summary(&self, model: &Model) -> SpanSummary {
        let mut summary = SpanSummary {
            start: self.start,
            end: self.end,
            gpus: Vec::new(),
            others_gpus: Vec::new(),
            unused_gpus: Vec::new(),
            ports: self.ports.summaries(self.end.since(self.start)),
        };
        for gpu in &model.gpus {
            match self.gpus.get(&gpu.id()) {
                Some(tally) if tally.may_have_been_used() => {
                    summary.gpus.push(tally.summary(gpu, summary.time()));
                }
                Some(tally) if tally.had_another_job() => summary.others_gpus.push(gpu.id()),
                _ => summary.unused_gpus.push(gpu.id()),
            }
        }
        summary
    }
}
