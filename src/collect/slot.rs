//! Where the requests for one GPU's frames meet its poller's answers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::handle::GpuHandle;
use crate::runtime::Signal;
use crate::sample::{GpuFrame, GpuInfo, GpuStatus, Missing};
use crate::units::Moment;

/// How much a poll reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PollDepth {
    /// The cheap readings, and the dearer ones when they are due.
    #[default]
    Usual,
    Everything,
    /// The energy takes longer to read than all the rest, and only the ends of a summary need it.
    EverythingAndEnergy,
}

/// Requests are numbered in order, and a poll answers all those that came before it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestNumber(u64);

/// What the poller is to do next.
pub enum PollerWork {
    Poll { answers: RequestNumber, depth: PollDepth },
    Close,
}

#[derive(Default)]
struct SlotState {
    info: Option<Arc<GpuInfo>>,
    frame: Option<GpuFrame>,
    requested: RequestNumber,
    answered: RequestNumber,
    depth: PollDepth,
    /// When the oldest request that is still open was made.
    waiting_since: Moment,
    last_delay: Duration,
    is_closed: bool,
}

impl SlotState {
    fn has_open_request(&self) -> bool {
        self.requested > self.answered
    }
}

/// Its lock is never held across a driver call.
pub struct Slot {
    pub gpu: GpuHandle,
    state: Mutex<SlotState>,
    asked: Signal,
    answered: Signal,
}

impl Slot {
    pub fn new(gpu: GpuHandle) -> Self {
        Self { gpu, state: Mutex::default(), asked: Signal::default(), answered: Signal::default() }
    }

    /// Asks for a poll that begins after this call.
    pub fn ask_afresh(&self, depth: PollDepth) -> RequestNumber {
        let mut state = self.state.lock();
        if !state.has_open_request() {
            state.waiting_since = self.gpu.now();
        }
        state.requested.0 += 1;
        state.depth = state.depth.max(depth);
        self.asked.raise();
        state.requested
    }

    /// Asks for a poll unless one is under way, so that requests do not pile up on a slow driver.
    pub fn ask_unless_busy(&self) -> RequestNumber {
        let state = self.state.lock();
        if state.has_open_request() {
            return RequestNumber(state.answered.0 + 1);
        }
        drop(state);
        self.ask_afresh(PollDepth::Usual)
    }

    /// Returns whether there is nothing more to wait for: the answer is in, or a call has hung.
    pub fn wait_for_answer(&self, request: RequestNumber, deadline: Moment) -> bool {
        self.gpu.wait_unless_hung(&self.answered, deadline, || self.has_answered(request));
        self.has_answered(request) || self.gpu.has_hung()
    }

    fn has_answered(&self, request: RequestNumber) -> bool {
        self.state.lock().answered >= request
    }

    pub fn wait_for_description(&self, deadline: Moment) {
        self.gpu.wait_unless_hung(&self.answered, deadline, || self.state.lock().info.is_some());
    }

    pub fn description(&self) -> Arc<GpuInfo> {
        let why = if self.gpu.has_hung() { Missing::Stale } else { Missing::Gap };
        let info = self.state.lock().info.clone();
        info.unwrap_or_else(|| Arc::new(GpuInfo::silent(self.gpu.id, why)))
    }

    /// The latest answer, with its own time. A GPU is stale only while one call has hung, however
    /// long a whole poll takes.
    pub fn latest_frame(&self) -> GpuFrame {
        let state = self.state.lock();
        let last = state.frame.as_ref();
        if self.gpu.has_hung() && last.is_none_or(|frame| frame.status != GpuStatus::Lost) {
            let answered_at = last.map(|frame| frame.at).unwrap_or_default();
            return GpuFrame::silent(self.gpu.id, GpuStatus::Stale, answered_at);
        }
        let mut frame = last
            .cloned()
            .unwrap_or_else(|| GpuFrame::silent(self.gpu.id, GpuStatus::Ok, Moment::START));
        frame.delay = state.last_delay;
        if state.has_open_request() {
            frame.delay = frame.delay.max(self.gpu.now().since(state.waiting_since));
        }
        frame
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.asked.raise();
    }

    /// For the poller. It gives `None` if nothing was asked for by the deadline.
    pub fn wait_for_work(&self, deadline: Moment) -> Option<PollerWork> {
        self.gpu.clock().wait_for(&self.asked, deadline, || {
            let mut state = self.state.lock();
            if state.is_closed {
                return Some(PollerWork::Close);
            }
            let answers = state.has_open_request().then_some(state.requested)?;
            Some(PollerWork::Poll { answers, depth: std::mem::take(&mut state.depth) })
        })
    }

    pub fn publish_description(&self, info: Arc<GpuInfo>) {
        self.state.lock().info = Some(info);
        self.answered.raise();
    }

    pub fn publish_frame(&self, answers: RequestNumber, info: Arc<GpuInfo>, frame: GpuFrame) {
        let (mut state, now) = (self.state.lock(), self.gpu.now());
        state.info = Some(info);
        state.frame = Some(frame);
        state.answered = answers;
        state.last_delay = now.since(std::mem::replace(&mut state.waiting_since, now));
        self.answered.raise();
    }
}
