//! A flow's streams and events, and the list of all that it must free.
//!
//! Nothing here is freed on drop, since the GPU may still be using the memory of a flow that hung.

use std::cell::RefCell;
use std::time::Duration;

use super::early_end::{FlowResult, OrFail};
use super::task::FlowTask;
use crate::driver::cuda::{Event, Stream};
use crate::driver::{Cuda, Drivers};
use crate::load::devices::Device;
use crate::units::Bytes;

const SHORTEST_POLL_INTERVAL: Duration = Duration::from_micros(20);
const LONGEST_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A CUDA stream, with the GPU that it is on and an event for waiting on it.
#[derive(Clone, Copy)]
pub(super) struct DeviceStream {
    pub device: Device,
    pub handle: Stream,
    completion: Event,
}

struct Cleanup {
    /// The action runs in this GPU's context, if it needs one.
    device: Option<Device>,
    action: Box<dyn FnOnce(&Drivers)>,
}

pub(super) struct FlowResources<'a> {
    pub task: &'a FlowTask,
    streams: RefCell<Vec<DeviceStream>>,
    cleanups: RefCell<Vec<Cleanup>>,
}

impl<'a> FlowResources<'a> {
    pub fn new(task: &'a FlowTask) -> Self {
        Self { task, streams: RefCell::default(), cleanups: RefCell::default() }
    }

    pub fn cuda(&self) -> &dyn Cuda {
        self.task.drivers.cuda.as_ref()
    }

    pub fn use_context(&self, device: Device) -> FlowResult<()> {
        self.cuda().set_context(device.context).or_fail("cannot use the context")
    }

    /// Has `action` run in `device`'s context when the flow ends, before any that was added earlier.
    pub fn on_release(&self, device: Option<Device>, action: impl FnOnce(&Drivers) + 'static) {
        self.cleanups.borrow_mut().push(Cleanup { device, action: Box::new(action) });
    }

    pub fn new_event(&self, device: Device) -> FlowResult<Event> {
        self.use_context(device)?;
        let event = self.cuda().create_event().or_fail("cannot make an event")?;
        self.on_release(Some(device), move |drivers| _ = drivers.cuda.destroy_event(event));
        Ok(event)
    }

    /// This leaves `device`'s context current.
    pub fn new_stream(&self, device: Device) -> FlowResult<DeviceStream> {
        let completion = self.new_event(device)?;
        let handle = self.cuda().create_stream().or_fail("cannot make a stream")?;
        self.on_release(Some(device), move |drivers| _ = drivers.cuda.destroy_stream(handle));
        let stream = DeviceStream { device, handle, completion };
        self.streams.borrow_mut().push(stream);
        Ok(stream)
    }

    /// Returns the flow's first stream on `device`, and makes one if there is none.
    pub fn stream_on(&self, device: Device) -> FlowResult<DeviceStream> {
        let known =
            self.streams.borrow().iter().find(|stream| stream.device.id == device.id).copied();
        known.map_or_else(|| self.new_stream(device), Ok)
    }

    /// Has `enqueue` put work of about `bytes` on the stream, and waits until it is done.
    pub fn run_and_wait(
        &self,
        stream: DeviceStream,
        activity: &'static str,
        bytes: Bytes,
        enqueue: impl FnOnce(Stream) -> FlowResult<()>,
    ) -> FlowResult<()> {
        self.start_work(stream, activity, bytes, enqueue)?.wait()
    }

    /// A stream has one event to mark its work's end, so the work must be waited for before more is
    /// started on that stream.
    pub fn start_work(
        &self,
        stream: DeviceStream,
        activity: &'static str,
        bytes: Bytes,
        enqueue: impl FnOnce(Stream) -> FlowResult<()>,
    ) -> FlowResult<StreamWork<'_>> {
        self.task.expect_work(activity, bytes);
        self.use_context(stream.device)?;
        enqueue(stream.handle)?;
        self.cuda().record(stream.completion, stream.handle).or_fail(activity)?;
        Ok(StreamWork { resources: self, completion: stream.completion, activity })
    }

    /// Unlike a blocking call, polling leaves this thread free to notice that the work has hung.
    fn poll_until_complete(&self, event: Event, activity: &str) -> FlowResult<()> {
        let began = self.task.now();
        loop {
            let polled_at = self.task.now();
            if self.cuda().is_complete(event).or_fail(activity)? {
                return Ok(());
            }
            self.task.check_overdue(polled_at)?;
            let pause = polled_at.since(began) / 4;
            self.task
                .drivers
                .clock
                .sleep(pause.clamp(SHORTEST_POLL_INTERVAL, LONGEST_POLL_INTERVAL));
        }
    }

    /// Failures are ignored: after one, the context's release is all that can free the rest.
    pub fn release_all(&self) {
        let cuda = self.cuda();
        // No buffer may go while a copy could still be using it.
        for stream in self.streams.take() {
            _ = cuda
                .set_context(stream.device.context)
                .and_then(|()| cuda.synchronize(stream.handle));
        }
        for Cleanup { device, action } in self.cleanups.take().into_iter().rev() {
            if let Some(device) = device {
                _ = cuda.set_context(device.context);
            }
            action(&self.task.drivers);
        }
    }
}

/// Work that is under way on a stream.
#[must_use = "the buffers are in use until it has been waited for"]
pub(super) struct StreamWork<'a> {
    resources: &'a FlowResources<'a>,
    completion: Event,
    activity: &'static str,
}

impl StreamWork<'_> {
    pub fn wait(self) -> FlowResult<()> {
        self.resources.poll_until_complete(self.completion, self.activity)
    }
}
