//! One sample of a trace, from the byte counters or else from back-to-back windows.

use std::time::Duration;

use super::handle::GpuHandle;
use super::host_meter::{MeteredLink, SourceChoice};
use super::pcie_counters::{CounterGain, Poll};
use super::pcie_windows::read_windows;
use super::turns::Priority;
use crate::sample::{Duplex, GpuInfo, Missing, Reading, TraceSample, TrafficSource};
use crate::units::{Moment, Rate};

/// A pair of windows blocks for 42 ms, of which this much is CPU time.
const COST_OF_WINDOWS: Duration = Duration::from_millis(2);

pub struct ProbeReading {
    /// There is none if the bytes since the last reading could not be known.
    pub sample: Option<TraceSample>,
    pub at: Moment,
    pub cost: Duration,
}

pub struct Probe {
    gpu: GpuHandle,
    link: MeteredLink,
    /// There is none while the windows are used.
    last_poll: Option<Poll>,
    last_read: Moment,
    recent_rate: Duplex<Rate>,
}

impl Probe {
    pub fn open(gpu: &GpuHandle, info: &GpuInfo, choice: SourceChoice) -> Reading<Self> {
        let link = MeteredLink::of(info);
        if link.is_c2c {
            // The counters and the windows watch a PCIe link that carries none of this GPU's data.
            return Err(Missing::Unsupported);
        }
        let last_poll = match choice {
            SourceChoice::Window => None,
            SourceChoice::Counter => Some(poll(gpu)?),
            SourceChoice::Auto | SourceChoice::Gpm => poll(gpu).ok(),
        };
        let last_read = last_poll.map_or(gpu.now(), Poll::middle);
        Ok(Self { gpu: gpu.clone(), link, last_poll, last_read, recent_rate: Duplex::default() })
    }

    pub fn source(&self) -> TrafficSource {
        if self.last_poll.is_some() { TrafficSource::Counter } else { TrafficSource::Window }
    }

    pub fn read(&mut self) -> Reading<ProbeReading> {
        let reading = match self.last_poll {
            Some(earlier) => self.read_counters(earlier)?,
            None => self.read_windows()?,
        };
        self.last_read = reading.at;
        Ok(reading)
    }

    fn read_counters(&mut self, earlier: Poll) -> Reading<ProbeReading> {
        let later = poll(&self.gpu)?;
        self.last_poll = Some(later);
        let time = later.middle().since(self.last_read);
        let sample = match later.gain_since(earlier, self.link.ceiling, self.recent_rate) {
            CounterGain::Certain(bytes) => {
                self.recent_rate = bytes.map(|bytes| Rate::of(bytes, time).unwrap_or_default());
                Some(TraceSample::new(time, bytes))
            }
            CounterGain::AtLeast(_) | CounterGain::Reset => None,
        };
        Ok(ProbeReading { sample, at: later.middle(), cost: later.call_time() })
    }

    fn read_windows(&self) -> Reading<ProbeReading> {
        let rates = read_windows(&self.gpu, self.link.highest_true_rate())?;
        let at = self.gpu.now();
        let time = at.since(self.last_read);
        let sample =
            rates.map(|rates| TraceSample::new(time, rates.map(|rate| rate.bytes_in(time))));
        Ok(ProbeReading { sample, at, cost: COST_OF_WINDOWS })
    }
}

/// The scope waits its turn like any other caller. If it went first, it would leave no turn for them.
fn poll(gpu: &GpuHandle) -> Reading<Poll> {
    Poll::take(gpu, Priority::Normal)
}
