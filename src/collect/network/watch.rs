//! The thread that reads the ports, and the meeting place of its answers with the frames.
//!
//! One thread reads all the ports in turn, which is the cheapest way. If a read hangs, another thread
//! takes over and passes by that port, whose lock the first still holds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::pairing::GpuAddress;
use super::rest::NetworkRest;
use super::roster::{PortList, PortRoster, WatchedPort};
use crate::collect::turns::HUNG_AFTER;
use crate::driver::Drivers;
use crate::runtime::{Clock, Signal};
use crate::sample::{HostInfo, Missing, NetworkInfo, PortFrame, PortId};
use crate::units::Moment;

/// Ports that answer within this time are in the frame that asked them. Slower ones are in the next.
const PROMPT: Duration = Duration::from_millis(10);
/// A reader who needs everything waits this long, which leaves time to pass by a port that hangs.
const THOROUGH_PATIENCE: Duration = HUNG_AFTER.saturating_mul(3);

pub struct NetworkReading {
    pub info: Option<Arc<NetworkInfo>>,
    pub ports: Vec<PortFrame>,
}

/// Rounds are numbered in order, and a round answers all the requests that came before it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RoundNumber(u64);

/// The first round finds the ports, and the first frame asks for the next.
const ROUND_OF_SECOND_FRAME: RoundNumber = RoundNumber(3);

#[derive(Clone, Copy)]
struct Round {
    number: RoundNumber,
    wants_everything: bool,
}

/// Each thread that takes over has a higher number, and the earlier ones end when they notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct ReaderNumber(u32);

#[derive(Default)]
struct WatchState {
    list: Arc<PortList>,
    frames: BTreeMap<PortId, PortFrame>,
    requested: RoundNumber,
    requested_at: Moment,
    wants_everything: bool,
    answered: RoundNumber,
    /// The last round was not prompt, or has not even ended.
    is_slow: bool,
    reader: ReaderNumber,
    /// The present reader has been at one port, or at the list of them, since this time.
    reading_since: Option<Moment>,
    rest: NetworkRest,
}

impl WatchState {
    fn has_rates(&self) -> bool {
        self.frames.values().all(|frame| match frame.traffic {
            Ok(totals) => totals.rates().is_some(),
            Err(why) => why != Missing::Gap,
        })
    }
}

struct PortReaders {
    clock: Arc<dyn Clock>,
    roster: Mutex<PortRoster>,
    state: Mutex<WatchState>,
    asked: Signal,
    answered: Signal,
}

/// The reading stops when this is dropped.
pub struct NetworkWatch(Arc<PortReaders>);

impl NetworkWatch {
    /// The first round begins at once, so that the first frame already knows the ports.
    pub fn start(drivers: &Drivers, host: &HostInfo, gpus: Vec<GpuAddress>) -> io::Result<Self> {
        let watch = Self(Arc::new(PortReaders {
            clock: Arc::clone(&drivers.clock),
            roster: PortRoster::new(Arc::clone(&drivers.host), host.clone(), gpus).into(),
            state: Mutex::default(),
            asked: Signal::default(),
            answered: Signal::default(),
        }));
        watch.ask(false);
        watch.start_reader()?;
        Ok(watch)
    }

    fn start_reader(&self) -> io::Result<()> {
        let (readers, number) = (Arc::clone(&self.0), self.0.retire_reader());
        self.0.clock.spawn("network", Box::new(move || readers.run(number)))
    }

    /// Asks for a round, unless the reading is at rest. It never waits.
    pub fn ask(&self, wants_everything: bool) {
        self.replace_hung_reader();
        let mut state = self.0.state.lock();
        if !wants_everything && state.rest.is_resting(self.0.clock.now()) {
            return;
        }
        state.is_slow |= state.requested > state.answered;
        state.requested.0 += 1;
        state.requested_at = self.0.clock.now();
        state.wants_everything |= wants_everything;
        drop(state);
        self.0.asked.raise();
    }

    fn replace_hung_reader(&self) {
        let since = self.0.state.lock().reading_since;
        if since.is_some_and(|since| self.0.clock.now().since(since) >= HUNG_AFTER) {
            tracing::warn!("a read of a network port has hung");
            if let Err(error) = self.start_reader() {
                tracing::warn!(%error, "no other thread can take over the network ports");
            }
        }
    }

    /// The latest answers. Ports that are known to be slow are not waited for at all.
    pub fn latest(&self) -> NetworkReading {
        let state = self.0.state.lock();
        let deadline = (!state.is_slow).then(|| state.requested_at + PROMPT);
        drop(state);
        if let Some(deadline) = deadline {
            self.wait_for_round(deadline);
        }
        self.0.reading()
    }

    /// The answers to the last request, for a reader who would rather wait than go without them.
    pub fn fresh(&self) -> NetworkReading {
        const LOOK_EVERY: Duration = Duration::from_millis(250);
        let deadline = self.0.clock.now() + THOROUGH_PATIENCE;
        while !self.wait_for_round(self.0.clock.now() + LOOK_EVERY) && self.0.clock.now() < deadline
        {
            self.replace_hung_reader();
        }
        self.0.reading()
    }

    fn wait_for_round(&self, deadline: Moment) -> bool {
        let answer = self.0.clock.wait_for(&self.0.answered, deadline, || {
            let state = self.0.state.lock();
            (state.answered >= state.requested).then_some(())
        });
        answer.is_some()
    }
}

impl Drop for NetworkWatch {
    fn drop(&mut self) {
        self.0.retire_reader();
    }
}

impl PortReaders {
    /// Makes the present reader end, and gives the number of its successor.
    fn retire_reader(&self) -> ReaderNumber {
        let mut state = self.state.lock();
        state.reader.0 += 1;
        state.reading_since = None;
        self.asked.raise();
        state.reader
    }

    fn reading(&self) -> NetworkReading {
        let state = self.state.lock();
        let ports = state.list.ports.iter().map(|port| {
            let known = state.frames.get(&port.info.id).cloned();
            known.unwrap_or_else(|| PortFrame::silent(port.info.id, Missing::Gap))
        });
        NetworkReading { info: state.list.info.clone(), ports: ports.collect() }
    }

    fn run(&self, reader: ReaderNumber) {
        while let Some(round) = self.wait_for_request(reader) {
            let began = self.clock.now();
            if self.read_round(reader, round).is_none() {
                return;
            }
            let mut state = self.state.lock();
            state.answered = round.number;
            state.wants_everything &= state.requested > round.number;
            state.is_slow = self.clock.now().since(began) >= PROMPT;
            state.reading_since = None;
            let has_rates = round.number >= ROUND_OF_SECOND_FRAME && state.has_rates();
            state.rest.end_round(began, has_rates);
            drop(state);
            self.answered.raise();
        }
    }

    /// Gives `None` once this reader has been retired.
    fn wait_for_request(&self, reader: ReaderNumber) -> Option<Round> {
        let work = self.clock.wait_for(&self.asked, Moment::NEVER, || {
            let state = self.state.lock();
            let round = Round { number: state.requested, wants_everything: state.wants_everything };
            let is_retired = state.reader != reader;
            (is_retired || state.requested > state.answered)
                .then_some((!is_retired).then_some(round))
        });
        work.flatten()
    }

    /// Notes that a read begins which may hang. Gives `None` if this reader has been retired.
    fn begin_read(&self, reader: ReaderNumber) -> Option<Arc<PortList>> {
        let mut state = self.state.lock();
        if state.reader != reader {
            return None;
        }
        state.reading_since = Some(self.clock.now());
        Some(Arc::clone(&state.list))
    }

    fn read_round(&self, reader: ReaderNumber, round: Round) -> Option<()> {
        self.revise_list(&*self.begin_read(reader)?);
        for port in &self.begin_read(reader)?.ports {
            self.begin_read(reader)?;
            self.read_port(port, round);
        }
        self.begin_read(reader).map(drop)
    }

    fn revise_list(&self, known: &PortList) {
        let Some(mut roster) = self.roster.try_lock() else { return };
        let Some(list) = roster.revise(known, self.clock.now()) else { return };
        let mut state = self.state.lock();
        state.frames.retain(|id, _| list.ports.iter().any(|port| port.info.id == *id));
        state.list = Arc::new(list);
    }

    fn read_port(&self, port: &WatchedPort, round: Round) {
        let frame = match port.meter.try_lock() {
            Some(mut meter) => meter.poll(self.clock.as_ref(), round.wants_everything),
            None => PortFrame::silent(port.info.id, Missing::Stale),
        };
        let (mut state, now) = (self.state.lock(), self.clock.now());
        if port.info.kind.is_rdma() {
            state.rest.stay_awake(now);
        }
        if let Some(earlier) = state.frames.remove(&port.info.id) {
            state.rest.observe(now, &earlier, &frame);
        }
        state.frames.insert(port.info.id, frame);
    }
}
