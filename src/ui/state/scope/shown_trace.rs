//! Whether a GPU has a trace to show, and whether that trace speaks for the present.

use std::time::Duration;

use crate::model::Gpu;
use crate::model::job::Trace;
use crate::sample::Missing;
use crate::ui::view::View;

/// A trace that ended longer ago than this no longer speaks for the present.
const OLD_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum ShownTrace<'a> {
    Present(&'a Trace),
    /// The recording has no later one, or the driver has stopped answering.
    Old {
        trace: &'a Trace,
        age: Duration,
    },
    Unreadable(Missing),
    Absent,
}

impl<'a> ShownTrace<'a> {
    pub fn of(gpu: &'a Gpu, view: View<'_>) -> Self {
        // On a live machine, a trace that has finished is left from an earlier visit to the tab.
        let is_live = view.status.replay.is_none();
        let Some(trace) = gpu.job.trace().filter(|trace| !(is_live && trace.is_finished())) else {
            return gpu.frame.status.missing().map_or(Self::Absent, Self::Unreadable);
        };
        let age = view.model.now().since(trace.end());
        match trace.source() {
            Err(why) => Self::Unreadable(gpu.frame.status.missing().unwrap_or(why)),
            Ok(_) if age > OLD_AFTER => Self::Old { trace, age },
            Ok(_) => Self::Present(trace),
        }
    }

    pub fn trace(self) -> Option<&'a Trace> {
        match self {
            Self::Present(trace) | Self::Old { trace, .. } => Some(trace),
            Self::Unreadable(_) | Self::Absent => None,
        }
    }
}
