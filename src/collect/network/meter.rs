//! Reads one port: its two traffic counters every time, and all the rest seldom. On most RDMA cards
//! each read is a command to the firmware.

use std::sync::Arc;
use std::time::Duration;

use super::counter::{EventCounter, PortFiles};
use super::counter_files::{
    CongestionFiles, EFA_CONGESTION, INFINIBAND_CONGESTION, INTERFACE_ERRORS, INTERFACE_TRAFFIC,
    RDMA_ERRORS, RDMA_TRAFFIC, ROCE_CONGESTION, TrafficFiles,
};
use super::discover::FoundPort;
use super::link_state::{read_speed, read_state};
use crate::collect::pci;
use crate::collect::schedule::Every;
use crate::driver::Host;
use crate::runtime::Clock;
use crate::sample::{
    Congestion, CongestionSign, Duplex, Missing, PortError, PortErrorCount, PortFrame, PortId,
    PortKind, Reading, Totals,
};
use crate::units::{Bytes, Moment};

const STATE_EVERY: Duration = Duration::from_secs(4);
/// A drop of the link between two readings of the state still shows in these.
const ERRORS_EVERY: Duration = Duration::from_secs(10);
/// Bringing a link up and answering the subnet manager move far less than this.
const MUCH_DATA: Bytes = Bytes::gib(1);

/// A reading of a port's byte counters.
#[derive(Clone, Copy)]
struct CountedBytes {
    at: Moment,
    bytes: Duplex<Bytes>,
}

struct ErrorMeter {
    kind: PortError,
    counter: EventCounter,
}

struct CongestionMeter {
    sign: CongestionSign,
    counter: EventCounter,
    began: Moment,
}

pub struct PortMeter {
    port: FoundPort,
    files: PortFiles,
    is_in_container: bool,
    frame: PortFrame,
    state_due: Every,
    errors_due: Every,
    traffic_files: Reading<TrafficFiles>,
    last_bytes: Option<CountedBytes>,
    totals: Totals,
    errors: Vec<ErrorMeter>,
    congestion: Option<CongestionMeter>,
}

impl PortMeter {
    pub fn new(host: Arc<dyn Host>, id: PortId, port: FoundPort, is_in_container: bool) -> Self {
        let error_files = if port.kind.is_rdma() { RDMA_ERRORS } else { INTERFACE_ERRORS };
        let errors = error_files.iter().map(|errors| ErrorMeter {
            kind: errors.kind,
            counter: EventCounter::new(errors.files),
        });
        Self {
            files: PortFiles::new(host, port.directory.clone()),
            port,
            is_in_container,
            frame: PortFrame::silent(id, Missing::Gap),
            state_due: Every::staggered(STATE_EVERY, id.0),
            errors_due: Every::staggered(ERRORS_EVERY, id.0),
            traffic_files: Err(Missing::Gap),
            last_bytes: None,
            totals: Totals::default(),
            errors: errors.collect(),
            congestion: None,
        }
    }

    pub fn poll(&mut self, clock: &dyn Clock, wants_everything: bool) -> PortFrame {
        let now = clock.now();
        let are_errors_due = self.errors_due.take_if_due(now) | wants_everything;
        if self.state_due.take_if_due(now) | wants_everything {
            self.read_link();
        }
        if are_errors_due && self.traffic_files.is_err() {
            self.traffic_files = self.choose_traffic_files();
        }
        if self.frame.is_active() || are_errors_due {
            let had_traffic = self.frame.traffic.is_ok();
            self.frame.traffic = self.read_traffic(clock);
            if had_traffic && self.frame.traffic == Err(Missing::Unsupported) {
                // Counters do not vanish unless their device does.
                self.read_link();
            }
        }
        if self.frame.state.is_ok() && !self.frame.is_active() {
            self.frame.traffic = Err(Missing::Inactive);
        }
        if are_errors_due {
            self.read_condition(clock);
        }
        self.frame.clone()
    }

    fn read_link(&mut self) {
        let FoundPort { name, kind, .. } = &self.port;
        // Every port has a state, so without that file the device has gone.
        self.frame.state = read_state(&mut self.files, *kind)
            .map_err(|why| if why == Missing::Unsupported { Missing::Lost } else { why });
        self.frame.speed = match self.frame.state {
            Err(why) => Err(why),
            Ok(_) if self.frame.is_active() => read_speed(&mut self.files, name, *kind),
            Ok(_) => Err(Missing::Inactive),
        };
        if self.frame.state == Err(Missing::Lost) {
            self.frame = PortFrame::silent(self.frame.id, Missing::Lost);
        }
    }

    fn choose_traffic_files(&mut self) -> Reading<TrafficFiles> {
        let is_rdma = self.port.kind.is_rdma();
        for choice in if is_rdma { RDMA_TRAFFIC } else { INTERFACE_TRAFFIC } {
            if self.files.count(choice.files.rx) != Err(Missing::Unsupported) {
                return Ok(*choice);
            }
        }
        let has_counters =
            ["counters", "hw_counters"].iter().any(|it| self.files.has_directory(it));
        let is_hidden = is_rdma && self.is_in_container && !has_counters;
        Err(if is_hidden { Missing::Hidden } else { Missing::Unsupported })
    }

    fn read_traffic(&mut self, clock: &dyn Clock) -> Reading<Totals> {
        if self.frame.state == Err(Missing::Lost) {
            return Err(Missing::Lost);
        }
        let later = self.read_bytes(clock).inspect_err(|why| {
            // What passes while a counter is stuck is never counted, so that time is not covered.
            self.last_bytes.take_if(|_| *why == Missing::Stuck);
        })?;
        self.frame.has_been_used |= later.bytes.larger() >= MUCH_DATA;
        let Some(earlier) = self.last_bytes.replace(later) else { return Ok(self.totals) };
        if later.bytes.rx < earlier.bytes.rx || later.bytes.tx < earlier.bytes.tx {
            // The counters were reset, so what passed since the last reading is not known.
            return Err(Missing::Gap);
        }
        let gained = later.bytes.zip(earlier.bytes, |later, earlier| later - earlier);
        self.totals = self.totals.plus(gained, later.at.since(earlier.at));
        Ok(self.totals)
    }

    fn read_bytes(&mut self, clock: &dyn Clock) -> Reading<CountedBytes> {
        let TrafficFiles { files, bytes_per_count } = self.traffic_files?;
        let rx = self.files.live_count(files.rx)?;
        let at = clock.now();
        let tx = self.files.live_count(files.tx)?;
        Ok(CountedBytes {
            at,
            bytes: Duplex { rx, tx }.map(|count| Bytes(count) * bytes_per_count),
        })
    }

    fn read_condition(&mut self, clock: &dyn Clock) {
        if self.frame.state == Err(Missing::Lost) {
            return;
        }
        let card = self.port.bus_id.as_ref().filter(|_| self.port.kind.is_rdma());
        self.frame.pcie_link = card
            .and_then(|card| pci::current_link(self.files.host.as_ref(), card))
            .ok_or(Missing::Unsupported);
        if let Some(why) = self.why_no_counter_can_be_read() {
            let unknown =
                self.errors.iter().map(|it| PortErrorCount { kind: it.kind, count: Err(why) });
            self.frame.errors = unknown.collect();
            self.frame.congestion = Err(why);
            return;
        }
        let counts = self
            .errors
            .iter_mut()
            .map(|it| PortErrorCount { kind: it.kind, count: it.counter.read(&mut self.files) });
        self.frame.errors = counts.filter(|it| it.count != Err(Missing::Unsupported)).collect();
        self.frame.congestion = self.read_congestion(clock.now());
    }

    /// A device that refuses one counter refuses them all, and would log each attempt.
    fn why_no_counter_can_be_read(&self) -> Option<Missing> {
        match self.traffic_files {
            Ok(traffic) => self.files.has_refused_any(traffic.files.rx).then_some(Missing::Failed),
            Err(why) => (why == Missing::Hidden).then_some(why),
        }
    }

    fn read_congestion(&mut self, now: Moment) -> Reading<Congestion> {
        if self.congestion.is_none() {
            let choice = congestion_choices(self.port.kind)
                .iter()
                .find(|choice| self.files.count(choice.files) != Err(Missing::Unsupported));
            self.congestion = choice.map(|CongestionFiles { sign, files }| CongestionMeter {
                sign: *sign,
                counter: EventCounter::new(*files),
                began: now,
            });
        }
        let meter = self.congestion.as_mut().ok_or(Missing::Unsupported)?;
        let gained = meter.counter.read(&mut self.files)?.gained;
        Ok(Congestion { sign: meter.sign, gained, covered: now.since(meter.began) })
    }
}

fn congestion_choices(kind: PortKind) -> &'static [CongestionFiles] {
    match kind {
        PortKind::Infiniband => INFINIBAND_CONGESTION,
        PortKind::Roce => ROCE_CONGESTION,
        PortKind::Efa => EFA_CONGESTION,
        PortKind::OtherRdma | PortKind::Ethernet | PortKind::Ipoib => &[],
    }
}
