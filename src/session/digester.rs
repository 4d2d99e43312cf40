//! Sums up a run period by period, for the overview of its recording.

use std::collections::BTreeMap;
use std::time::Duration;

use super::marks::MarkFinder;
use crate::doctor::FindingLog;
use crate::model::{History, Model, RecordedDevice, Series, keep_gravest};
use crate::sample::{Digest, Mark, MeanAndPeak};
use crate::units::Moment;

/// A period is this part of the time so far, so a short recording has as fine a chart as a long one.
const PERIODS_IN_A_CHART: u32 = 200;
/// The history must still hold every frame of a period, even at the shortest interval.
const LONGEST_PERIOD: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Digester {
    /// The first frame of the recording was at this time.
    began: Option<Moment>,
    /// This period is still open. Its figures are taken from the history when it closes.
    open: Option<Digest>,
    marks: MarkFinder,
}

impl Digester {
    /// Makes one that joins a recording midway, and so starts with longer periods.
    pub fn for_recording_that_began(began: Moment) -> Self {
        Self { began: Some(began), ..Self::default() }
    }

    /// This must follow every frame. A period is given out with the first frame that does not fit
    /// into it, so a hole in the recording gets a period of its own.
    pub fn observe(&mut self, model: &Model, findings: &FindingLog) -> Option<Digest> {
        let now = model.now();
        let length = now.since(*self.began.get_or_insert(now)) / PERIODS_IN_A_CHART;
        let is_due = self.open.as_ref().is_some_and(|open| {
            let has_clock_stepped = open.started != model.machine.started;
            open.end > open.start
                && (has_clock_stepped || now.since(open.start) > length.min(LONGEST_PERIOD))
        });
        let closed = if is_due { self.close(model) } else { None };
        let marks = self.marks.observe(model, findings);
        self.extend_period(model, marks);
        closed
    }

    fn extend_period(&mut self, model: &Model, marks: Vec<Mark>) {
        let open = self.open.get_or_insert_with(|| empty_period(model.now(), model));
        open.end = model.now();
        open.marks.extend(marks);
        if open.marks.len() > Digest::MOST_MARKS {
            keep_gravest(&mut open.marks, Digest::MOST_MARKS);
        }
    }

    /// Ends the open period at the last frame that was observed. The next one starts there.
    pub fn close(&mut self, model: &Model) -> Option<Digest> {
        let mut digest = self.open.take()?;
        self.open = Some(empty_period(digest.end, model));
        for gpu in &model.gpus {
            let device = RecordedDevice::Gpu(gpu.id());
            add_figures(&mut digest, &device, &gpu.history, Series::all_of(gpu.id()));
        }
        for port in model.ports.iter().filter(|port| port.is_wire() && port.is_worth_showing()) {
            let device = RecordedDevice::of_port(&port.info.name);
            add_figures(&mut digest, &device, &port.history, Series::of_port(port.id()));
        }
        Some(digest)
    }
}

fn empty_period(at: Moment, model: &Model) -> Digest {
    let started = model.machine.started;
    Digest { start: at, end: at, started, devices: BTreeMap::new(), marks: Vec::new() }
}

#[expect(clippy::cast_possible_truncation, reason = "a chart needs no more precision")]
fn add_figures(
    digest: &mut Digest,
    device: &RecordedDevice,
    history: &History,
    all_series: impl Iterator<Item = Series>,
) {
    let (end, span) = (digest.end, digest.end.since(digest.start));
    let figures = all_series.filter_map(|series| {
        let summary = history.summary(series, end, span)?;
        let figures = MeanAndPeak { mean: summary.mean as f32, peak: summary.peak as f32 };
        Some((series.name().into(), figures))
    });
    digest.devices.entry(device.name()).or_default().extend(figures);
}
