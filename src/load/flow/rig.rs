//! A flow's streams and events, and the list of all that it must free.

use std::cell::RefCell;
use std::time::Duration;

use super::{Doing, Step, Task};
use crate::driver::cuda::{Event, Stream};
use crate::driver::{Cuda, Drivers};
use crate::load::devices::Device;
use crate::units::Bytes;

type Undo = Box<dyn FnOnce(&Drivers)>;

/// A stream, with an event for waiting on it.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub device: Device,
    pub stream: Stream,
    marker: Event,
}

pub(super) struct Rig<'a> {
    pub task: &'a Task,
    lanes: RefCell<Vec<Lane>>,
    undo: RefCell<Vec<(Option<Device>, Undo)>>,
}

impl<'a> Rig<'a> {
    pub fn new(task: &'a Task) -> Self {
        Self { task, lanes: RefCell::default(), undo: RefCell::default() }
    }

    pub fn cuda(&self) -> &dyn Cuda {
        self.task.drivers.cuda.as_ref()
    }

    pub fn enter(&self, device: Device) -> Step<()> {
        self.cuda().set_context(device.context).doing("cannot use the context")
    }

    /// Has `undo` run in `device`'s context when the flow ends, before anything noted earlier.
    pub fn later(&self, device: Option<Device>, undo: impl FnOnce(&Drivers) + 'static) {
        self.undo.borrow_mut().push((device, Box::new(undo)));
    }

    pub fn event(&self, device: Device) -> Step<Event> {
        self.enter(device)?;
        let event = self.cuda().create_event().doing("cannot make an event")?;
        self.later(Some(device), move |drivers| _ = drivers.cuda.destroy_event(event));
        Ok(event)
    }

    pub fn new_lane(&self, device: Device) -> Step<Lane> {
        let marker = self.event(device)?;
        let stream = self.cuda().create_stream().doing("cannot make a stream")?;
        self.later(Some(device), move |drivers| _ = drivers.cuda.destroy_stream(stream));
        let lane = Lane { device, stream, marker };
        self.lanes.borrow_mut().push(lane);
        Ok(lane)
    }

    /// The flow's first lane on `device`.
    pub fn lane(&self, device: Device) -> Step<Lane> {
        let known = self.lanes.borrow().iter().find(|lane| lane.device.id == device.id).copied();
        known.map_or_else(|| self.new_lane(device), Ok)
    }

    /// Queues `work` and waits for it. Polling leaves this thread free to be told that it has hung.
    pub fn finish(
        &self,
        lane: Lane,
        doing: &'static str,
        bytes: Bytes,
        work: impl FnOnce(Stream) -> Step<()>,
    ) -> Step<()> {
        self.task.expect(doing, bytes);
        self.enter(lane.device)?;
        work(lane.stream)?;
        self.cuda().record(lane.marker, lane.stream).doing(doing)?;
        let began = self.task.now();
        loop {
            let asked = self.task.now();
            if self.cuda().is_complete(lane.marker).doing(doing)? {
                return Ok(());
            }
            self.task.keep_waiting(asked)?;
            self.task.drivers.clock.sleep(
                (asked.since(began) / 4)
                    .clamp(Duration::from_micros(20), Duration::from_millis(10)),
            );
        }
    }

    /// Failures are ignored: after one, the context's release is all that can free the rest.
    pub fn dismantle(&self) {
        let drivers = &self.task.drivers;
        // No buffer may go while a copy could still be using it.
        for lane in self.lanes.take() {
            _ = drivers
                .cuda
                .set_context(lane.device.context)
                .and_then(|()| drivers.cuda.synchronize(lane.stream));
        }
        for (device, undo) in self.undo.take().into_iter().rev() {
            if let Some(device) = device {
                _ = drivers.cuda.set_context(device.context);
            }
            undo(drivers);
        }
    }
}
