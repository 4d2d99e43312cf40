//! Keeps every host of a cluster connected, each on a thread of its own.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::host_set::{HostSet, HostsSnapshot, IncompleteRecording, OpenableHost};
use super::loss_note::note_how_it_ended;
use super::roster::Roster;
use crate::cluster::{HostBrief, HostFinding, HostStanding, HostState};
use crate::remote::protocol::{Assignment, ControlRequest};
use crate::remote::{AgentLink, Connector, Errand, LinkEnding, LinkOrigin};
use crate::runtime::{Clock, RealClock, Signal};
use crate::sample::{HostTrouble, Text};
use crate::spec::LoadSpec;
use crate::units::Moment;

/// An agent that ssh has started may outlast its job, so Slurm is asked this often regardless.
const JOB_CHECK_EVERY: Duration = Duration::from_secs(30);
const MOST_EARLIER_FAULTS: usize = 32;
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

/// The loads of `--load`, which each host is given once, on its first connection.
#[derive(Clone, Debug, Default)]
pub struct StartingLoads {
    pub specs: Vec<LoadSpec>,
    pub allow_busy: bool,
}

/// How the last attempt to reach a host ended.
struct LastAttempt {
    trouble: HostTrouble,
    retry_at: Option<Moment>,
}

#[derive(Default)]
struct HostSlot {
    link: Option<Arc<AgentLink>>,
    last_attempt: Option<LastAttempt>,
    attempts_ended: u64,
    /// These two are from an earlier connection.
    last_brief: Option<Arc<HostBrief>>,
    recording_trouble: Option<Text>,
    /// A new agent knows nothing of an Xid that the one before it saw.
    earlier_faults: Vec<HostFinding>,
}

struct SharedHosts {
    roster: Arc<Roster>,
    connector: Arc<Connector>,
    interval: Duration,
    loads: Mutex<StartingLoads>,
    slots: Vec<Mutex<HostSlot>>,
    clock: Arc<dyn Clock>,
    /// The links raise this at every change of a host's state.
    wake: Signal,
    /// This is raised at the closing, and as each host's thread ends.
    closing: Signal,
    is_closing: AtomicBool,
    hosts_attended: AtomicUsize,
}

impl SharedHosts {
    fn keep_connected(&self, position: usize) {
        let (host, slot) = (&self.roster.hosts[position], &self.slots[position]);
        let (mut schedule, mut was_ever_connected) = (self.connector.retry_schedule(), false);
        let record = self.roster.record_target(host);
        let assignment = Assignment {
            interval: self.interval,
            eager: true,
            sends_briefs: true,
            is_recorded: record.is_some(),
            ..Assignment::default()
        };
        loop {
            let link = AgentLink::new(self.wake.clone());
            slot.lock().link = Some(Arc::clone(&link));
            if self.is_closing.load(Ordering::SeqCst) {
                return;
            }
            if !was_ever_connected {
                self.ask_for_loads(&link);
            }
            self.connector.attend(&Errand {
                host: &host.address,
                link: &link,
                assignment,
                record: record.clone(),
            });
            if let Some(target) = &record {
                self.note_ending(&target.path, &link);
            }
            was_ever_connected |= link.machine().is_some();
            let retry_at =
                schedule.after_attempt(link.connected_for()).map(|wait| self.clock.now() + wait);
            slot.lock().retire_link(retry_at);
            self.wake.raise();
            if !retry_at.is_some_and(|due| self.goes_on() && self.wait_until(due) && self.goes_on())
            {
                return;
            }
        }
    }

    /// An attempt that the closing called off says nothing about the host.
    fn note_ending(&self, folder: &Path, link: &AgentLink) {
        if !self.is_closing.load(Ordering::SeqCst) {
            note_how_it_ended(folder, link.ending().map(LinkEnding::into_trouble).as_ref());
        } else if link.machine().is_some() {
            note_how_it_ended(folder, None);
        }
    }

    fn ask_for_loads(&self, link: &AgentLink) {
        let loads = self.loads.lock();
        for spec in &loads.specs {
            link.start_load(spec.clone(), None, loads.allow_busy);
        }
    }

    /// Returns false if the closing came first.
    fn wait_until(&self, due: Moment) -> bool {
        let closed = self
            .clock
            .wait_for(&self.closing, due, || self.is_closing.load(Ordering::SeqCst).then_some(()));
        closed.is_none()
    }

    /// Whether the hosts are still wanted, which may take asking Slurm.
    fn goes_on(&self) -> bool {
        if self.is_closing.load(Ordering::SeqCst) {
            return false;
        }
        let has_job_ended = self.roster.has_job_ended();
        if has_job_ended {
            self.wake.raise();
        }
        !has_job_ended
    }

    fn follow_job(&self) {
        while self.wait_until(self.clock.now() + JOB_CHECK_EVERY) && self.goes_on() {}
    }

    fn links(&self) -> impl Iterator<Item = Arc<AgentLink>> {
        self.slots.iter().filter_map(|slot| slot.lock().link.clone())
    }
}

impl HostSlot {
    /// This rises with the first figures of each connection, and again at its end.
    fn changes(&self) -> u64 {
        let has_figures = self.link.as_ref().is_some_and(|link| link.brief().is_some());
        self.attempts_ended * 2 + u64::from(has_figures)
    }

    fn retire_link(&mut self, retry_at: Option<Moment>) {
        let Some(link) = self.link.take() else { return };
        self.attempts_ended += 1;
        if let Some(brief) = link.brief().map(|brief| self.with_earlier_faults(brief)) {
            let faults = brief.findings.iter().filter(|one| one.is_fault());
            let ended = faults.map(|fault| HostFinding { ongoing: false, ..fault.clone() });
            self.earlier_faults = ended.take(MOST_EARLIER_FAULTS).collect();
            self.last_brief = Some(brief);
        }
        self.recording_trouble = link.recording_trouble().or(self.recording_trouble.take());
        self.last_attempt =
            link.ending().map(|ending| LastAttempt { trouble: ending.into_trouble(), retry_at });
    }

    fn with_earlier_faults(&self, mut brief: Arc<HostBrief>) -> Arc<HostBrief> {
        for fault in &self.earlier_faults {
            if !brief.findings.iter().any(|one| one.is_about_the_same_as(fault)) {
                Arc::make_mut(&mut brief).findings.push(fault.clone());
            }
        }
        brief
    }

    /// A host that has failed stays so while it is tried again, until it has given figures.
    fn standing(&self, now: Moment, interval: Duration) -> HostStanding {
        let link = self.link.as_ref();
        let state = match (link.and_then(|link| link.age_of_brief()), &self.last_attempt) {
            (Some(age), _) if HostState::is_current(age, interval) => HostState::Answering,
            (Some(_), _) => HostState::Silent,
            (None, Some(LastAttempt { trouble, retry_at })) => HostState::Failed {
                trouble: trouble.clone(),
                retry_in: retry_at.map(|due| due.since(now)),
            },
            (None, None) => HostState::Connecting,
        };
        HostStanding {
            state,
            brief: (link.and_then(|link| link.brief()))
                .map(|brief| self.with_earlier_faults(brief))
                .or_else(|| self.last_brief.clone()),
            recording_trouble: match link.filter(|link| link.machine().is_some()) {
                Some(link) => link.recording_trouble(),
                None => self.recording_trouble.clone(),
            },
        }
    }
}

pub struct LiveHosts(Arc<SharedHosts>);

impl LiveHosts {
    /// `wake` is raised whenever a host's state changes, but not for each brief.
    pub fn connect(
        roster: Arc<Roster>,
        connector: Arc<Connector>,
        interval: Duration,
        loads: StartingLoads,
        wake: Signal,
    ) -> io::Result<Self> {
        let shared = Arc::new(SharedHosts {
            slots: roster.hosts.iter().map(|_| Mutex::default()).collect(),
            roster,
            connector,
            interval,
            loads: Mutex::new(loads),
            clock: Arc::new(RealClock::default()),
            wake,
            closing: Signal::default(),
            is_closing: AtomicBool::default(),
            hosts_attended: AtomicUsize::default(),
        });
        for position in 0..shared.slots.len() {
            let own = Arc::clone(&shared);
            let work = move || {
                own.keep_connected(position);
                own.hosts_attended.fetch_add(1, Ordering::SeqCst);
                own.closing.raise();
            };
            shared.clock.spawn("host", Box::new(work))?;
        }
        if shared.roster.job.is_some() {
            let own = Arc::clone(&shared);
            shared.clock.spawn("job", Box::new(move || own.follow_job()))?;
        }
        Ok(Self(shared))
    }
}

impl HostSet for LiveHosts {
    fn roster(&self) -> &Roster {
        &self.0.roster
    }

    fn revision(&self) -> u64 {
        self.0.slots.iter().map(|slot| slot.lock().changes()).sum()
    }

    fn snapshot(&self) -> HostsSnapshot {
        let (now, interval) = (self.0.clock.now(), self.0.interval);
        HostsSnapshot {
            standings: self
                .0
                .slots
                .iter()
                .map(|slot| slot.lock().standing(now, interval))
                .collect(),
            now,
            holds_for: interval * 2,
            time: Timestamp::now(),
            interval,
            playhead: None,
        }
    }

    fn openable(&self, host: usize) -> Option<OpenableHost> {
        let link = self.0.slots.get(host)?.lock().link.clone()?;
        let is_open = link.machine().is_some() && link.ending().is_none();
        let origin = Arc::new(LinkOrigin { link, label: self.0.roster.label });
        is_open.then_some(OpenableHost { origin, from: None })
    }

    /// The hosts that have not connected yet are not given their loads any more.
    fn stop_loads(&self) {
        self.0.loads.lock().specs.clear();
        for link in self.0.links() {
            link.control(ControlRequest::StopAll);
        }
    }

    fn close(&self) -> Result<(), IncompleteRecording> {
        let shared = &self.0;
        shared.is_closing.store(true, Ordering::SeqCst);
        shared.closing.raise();
        shared.connector.stop_connecting();
        shared.links().for_each(|link| link.close());
        if shared.roster.is_being_recorded() {
            shared.clock.wait_for(&shared.closing, shared.clock.now() + CLOSING_PATIENCE, || {
                (shared.hosts_attended.load(Ordering::SeqCst) == shared.slots.len()).then_some(())
            });
        }
        let trouble = self.snapshot().standings.into_iter().find_map(|host| host.recording_trouble);
        trouble.map_or(Ok(()), |trouble| Err(IncompleteRecording(trouble)))
    }
}
