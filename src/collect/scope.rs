//! The scope: a thread for each GPU that reads its PCIe traffic as fast as it may, while asked to.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::handle::GpuHandle;
use super::host_meter::SourceChoice;
use super::slot::Slot;
use super::trace_probe::{Probe, ProbeReading};
use crate::runtime::{Mailbox, Signal};
use crate::sample::{GpuInfo, Missing, Reading, Record, ScopeRequest, TracePiece, TrafficSource};
use crate::units::{Moment, narrow};

/// A trace is delivered in pieces of this length, which is the pace at which the screen moves.
const PIECE: Duration = Duration::from_millis(250);
/// The driver's calls for all GPUs together take at most this share of one core. The rest of that
/// core is for waking the threads.
const MOST_OF_A_CORE: f64 = 0.75;
/// A rolling scope tries this often to read a link that it could not.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// With this many records unread, pieces are dropped rather than queued without end.
const BACKLOG: usize = 1000;

/// The threads stop at the next request, or when this is dropped.
#[derive(Default)]
pub struct ScopeThreads {
    /// Raising this signal stops the threads of the present request.
    stop: Mutex<Signal>,
}

impl ScopeThreads {
    pub fn set(
        &self,
        request: &ScopeRequest,
        slots: &[Arc<Slot>],
        choice: SourceChoice,
        records: &Mailbox<Record>,
    ) {
        let stop = Signal::default();
        std::mem::replace(&mut *self.stop.lock(), stop.clone()).raise();
        for slot in slots.iter().filter(|slot| request.gpus.contains(&slot.gpu.id)) {
            let tracer = Arc::new(Tracer {
                gpu: slot.gpu.clone(),
                info: slot.description(),
                choice,
                request: request.clone(),
                began: slot.gpu.now(),
                stop: stop.clone(),
                records: records.clone(),
            });
            let (name, running) = (format!("scope-{}", slot.gpu.id), Arc::clone(&tracer));
            if slot.gpu.clock().spawn(&name, Box::new(move || running.run())).is_err() {
                tracer.deliver(tracer.empty_piece(Err(Missing::Failed)), true);
            }
        }
    }
}

impl Drop for ScopeThreads {
    fn drop(&mut self) {
        self.stop.lock().raise();
    }
}

/// Takes one GPU's trace.
struct Tracer {
    gpu: GpuHandle,
    info: Arc<GpuInfo>,
    choice: SourceChoice,
    request: ScopeRequest,
    began: Moment,
    stop: Signal,
    records: Mailbox<Record>,
}

impl Tracer {
    fn run(&self) {
        while let Err(why) = self.trace() {
            self.deliver(self.empty_piece(Err(why)), false);
            if !self.request.is_rolling {
                // The job is still judged over the whole span, from the frames alone.
                self.rest_until(self.began + self.request.span);
                return self.deliver(self.empty_piece(Err(why)), true);
            }
            if !self.rest_until(self.gpu.now() + RETRY_AFTER) {
                return;
            }
        }
    }

    fn trace(&self) -> Reading<()> {
        // One more call would hang too, and keep the other GPUs from their turns for seconds.
        if self.gpu.has_hung() {
            return Err(Missing::Stale);
        }
        let mut probe = Probe::open(&self.gpu, &self.info, self.choice)?;
        let mut piece = self.empty_piece(Ok(probe.source()));
        let mut piece_due = self.gpu.now() + PIECE;
        let mut sample_due = self.gpu.now() + self.request.spacing;
        while self.rest_until(sample_due) && !self.has_run_its_span() {
            let ProbeReading { sample, at, cost } = probe.read()?;
            piece.cost += cost;
            if let Some(sample) = sample {
                piece.samples.push(sample);
                piece.at = at;
            }
            if sample.is_none() || at >= piece_due {
                let next = self.empty_piece(Ok(probe.source()));
                self.deliver(std::mem::replace(&mut piece, next), false);
                piece_due = at + PIECE;
            }
            sample_due = (sample_due + self.spacing_after(cost)).max(self.gpu.now());
        }
        self.deliver(piece, true);
        Ok(())
    }

    fn spacing_after(&self, cost: Duration) -> Duration {
        let cost_for_all = cost * narrow::<u32>(self.request.gpus.len());
        self.request.spacing.max(cost_for_all.div_f64(MOST_OF_A_CORE))
    }

    fn has_run_its_span(&self) -> bool {
        !self.request.is_rolling && self.gpu.now() >= self.began + self.request.span
    }

    /// Returns false if the scope has been stopped.
    fn rest_until(&self, due: Moment) -> bool {
        self.gpu.clock().wait(&self.stop, 0, due);
        self.stop.count() == 0
    }

    fn empty_piece(&self, source: Reading<TrafficSource>) -> TracePiece {
        TracePiece {
            gpu: self.gpu.id,
            began: self.began,
            span: self.request.span,
            at: self.gpu.now(),
            source,
            cost: Duration::ZERO,
            is_last: false,
            samples: Vec::new(),
        }
    }

    fn deliver(&self, piece: TracePiece, is_last: bool) {
        if is_last || self.records.waiting() < BACKLOG {
            self.records.send(Record::Trace(Arc::new(TracePiece { is_last, ..piece })));
        }
    }
}
