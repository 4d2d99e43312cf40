//! Plays the recordings of a cluster's hosts side by side, on a thread of its own.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::folder::ClusterFolder;
use super::host_set::{ClusterPlayhead, HostSet, HostsMove, HostsSnapshot, OpenableHost};
use super::recorded_host::{RecordedHost, RecordedSpan, time_between};
use super::roster::{HostAccess, Roster};
use crate::cluster::{HostBrief, HostStanding, HostState};
use crate::runtime::{Clock, Mailbox, RealClock, Signal};
use crate::sample::{HostTrouble, HostTroubleKind, RecordingTime, WallTime};
use crate::session::Options;
use crate::source::{Move, PLAYING_SPEEDS};
use crate::units::Moment;

/// At high speeds, several frames are taken in at each step.
const SHORTEST_TICK: Duration = Duration::from_millis(100);

impl RecordedHost {
    /// Going to a time of day has to search the recording, which playing on need not.
    fn go_to(&mut self, time: Timestamp, is_playing_on: bool) {
        self.session.seek(if is_playing_on {
            Move::PlayTo(self.session.model.machine.moment_at(time))
        } else {
            Move::ToTime(RecordingTime::Wall(WallTime::Exact(time)))
        });
    }

    fn standing_at(&self, time: Timestamp) -> HostStanding {
        if time < self.span.start {
            return HostStanding::default();
        }
        let model = &self.session.model;
        let age = time.duration_since(model.machine.time_of(model.now())).unsigned_abs();
        let state = if HostState::is_current(age, model.machine.interval) {
            HostState::Answering
        } else {
            let cause = "Nothing was recorded of it at this time.";
            let trouble =
                HostTrouble::new(HostTroubleKind::Lost, cause, "Open it to see its last moments.");
            HostState::Failed { trouble, retry_in: None }
        };
        let brief = HostBrief::of(model, &self.session.report());
        HostStanding { state, brief: Some(Arc::new(brief)), recording_trouble: None }
    }
}

#[derive(Default)]
struct Published {
    snapshot: HostsSnapshot,
    revision: u64,
}

struct ClusterPlayer {
    hosts: Vec<Result<RecordedHost, HostTrouble>>,
    start: Timestamp,
    interval: Duration,
    position: Duration,
    playhead: ClusterPlayhead,
    published: Arc<Mutex<Published>>,
    wake: Signal,
}

impl ClusterPlayer {
    fn time(&self) -> Timestamp {
        self.start.checked_add(self.position).unwrap_or(self.start)
    }

    fn go_to(&mut self, position: Duration, is_playing_on: bool) {
        let played = position.saturating_sub(self.position);
        self.position = position.min(self.playhead.length);
        let time = self.time();
        self.hosts.iter_mut().flatten().for_each(|host| host.go_to(time, is_playing_on));
        self.publish(if is_playing_on { played } else { self.interval });
    }

    fn publish(&self, holds_for: Duration) {
        let time = self.time();
        let standings = self.hosts.iter().map(|host| match host {
            Ok(host) => host.standing_at(time),
            Err(trouble) => HostStanding {
                state: HostState::Failed { trouble: trouble.clone(), retry_in: None },
                ..HostStanding::default()
            },
        });
        let snapshot = HostsSnapshot {
            standings: standings.collect(),
            now: Moment::START + self.position,
            // The dashboard may miss a step, which must not show as a gap.
            holds_for: holds_for.saturating_mul(3),
            time,
            interval: self.interval,
            playhead: Some(self.playhead),
        };
        let mut published = self.published.lock();
        *published = Published { snapshot, revision: published.revision + 1 };
        self.wake.raise();
    }

    fn obey(&mut self, step: HostsMove) {
        let ClusterPlayhead { length, speed, is_paused } = &mut self.playhead;
        match step {
            HostsMove::Pause => *is_paused = true,
            HostsMove::TogglePause => *is_paused = !*is_paused,
            HostsMove::MultiplySpeed(factor) => {
                *speed = (*speed * factor).clamp(*PLAYING_SPEEDS.start(), *PLAYING_SPEEDS.end());
            }
            HostsMove::Forward(time) => return self.go_to(self.position + time, false),
            HostsMove::Back(time) => return self.go_to(self.position.saturating_sub(time), false),
            HostsMove::ToShare(share) => {
                let position = length.mul_f64(share.clamp(0.0, 1.0));
                return self.go_to(position, false);
            }
        }
        self.publish(self.interval);
    }

    /// A `None` among the moves ends it.
    fn run(mut self, moves: &Mailbox<Option<HostsMove>>) {
        let clock: &dyn Clock = &RealClock::default();
        let mut played_until = clock.now();
        loop {
            let ClusterPlayhead { length, speed, is_paused } = self.playhead;
            let tick = self.interval.div_f64(speed).max(SHORTEST_TICK);
            let is_playing = !is_paused && self.position < length;
            let due = if is_playing { played_until + tick } else { Moment::NEVER };
            match clock.wait_for(moves.signal(), due, || moves.take()) {
                Some(None) => return,
                Some(Some(step)) => self.obey(step),
                None => self.go_to(self.position + tick.mul_f64(speed), true),
            }
            // A machine that is too slow for this speed falls behind, and still answers keys.
            played_until =
                if is_playing { due.min(clock.now()).max(clock.now() - tick) } else { clock.now() };
        }
    }
}

pub struct ReplayedHosts {
    roster: Arc<Roster>,
    published: Arc<Mutex<Published>>,
    moves: Mailbox<Option<HostsMove>>,
}

impl ReplayedHosts {
    /// Waits for the disk. A replay that starts `from` a time waits there.
    pub fn open(
        roster: &Arc<Roster>,
        folder: &ClusterFolder,
        options: &Options,
        from: Option<&RecordingTime>,
        wake: Signal,
    ) -> std::io::Result<Self> {
        let hosts: Vec<_> = roster
            .hosts
            .iter()
            .map(|host| RecordedHost::open(folder, &host.address, options))
            .collect();
        let recorded = hosts.iter().flatten();
        let span @ RecordedSpan { start, end } =
            RecordedSpan::around(recorded.clone().map(|host| host.span));
        let interval = recorded.map(|host| host.session.model.machine.interval).min();
        let interval = interval.unwrap_or(options.interval);
        let length = time_between(start, end);
        let mut player = ClusterPlayer {
            hosts,
            start,
            interval: interval.clamp(Options::SHORTEST_INTERVAL, Options::LONGEST_INTERVAL),
            position: Duration::ZERO,
            playhead: ClusterPlayhead { length, speed: 1.0, is_paused: from.is_some() },
            published: Arc::default(),
            wake,
        };
        let position = from.map_or(Duration::ZERO, |from| time_between(start, span.exactly(from)));
        player.go_to(position, false);
        let (published, moves) = (Arc::clone(&player.published), Mailbox::new(Signal::default()));
        let received = moves.clone();
        RealClock::default().spawn("cluster-replay", Box::new(move || player.run(&received)))?;
        Ok(Self { roster: Arc::clone(roster), published, moves })
    }
}

impl HostSet for ReplayedHosts {
    fn roster(&self) -> &Roster {
        &self.roster
    }

    fn revision(&self) -> u64 {
        self.published.lock().revision
    }

    fn snapshot(&self) -> HostsSnapshot {
        self.published.lock().snapshot.clone()
    }

    fn openable(&self, host: usize) -> Option<OpenableHost> {
        let HostAccess::Recorded(folder) = &self.roster.access else { return None };
        let address = &self.roster.hosts.get(host)?.address;
        let origin = Arc::new(folder.replay_of(address, self.roster.is_redacted).ok()?);
        Some(OpenableHost { origin, from: Some(self.published.lock().snapshot.time) })
    }

    fn play(&self, step: HostsMove) {
        self.moves.send(Some(step));
    }
}

impl Drop for ReplayedHosts {
    fn drop(&mut self) {
        self.moves.send(None);
    }
}
