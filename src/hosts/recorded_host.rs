//! One host's recordings, and the times that those of a whole cluster reach from and to.

use std::time::Duration;

use jiff::Timestamp;

use super::folder::ClusterFolder;
use super::loss_note;
use super::roster::Roster;
use crate::cluster::{HostName, HostState};
use crate::runtime::Signal;
use crate::sample::{HostTrouble, HostTroubleKind, RecordingTime, WallTime};
use crate::session::{Options, Session};
use crate::source::Move;

#[derive(Clone, Copy, Debug)]
pub struct RecordedSpan {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl RecordedSpan {
    /// With no spans at all, this is the present moment.
    pub fn around(spans: impl Iterator<Item = Self>) -> Self {
        let now = Timestamp::now();
        let widened = |one: Self, other: Self| Self {
            start: one.start.min(other.start),
            end: one.end.max(other.end),
        };
        spans.reduce(widened).unwrap_or(Self { start: now, end: now })
    }

    /// Each host would otherwise count an offset from its own start.
    pub fn exactly(self, time: &RecordingTime) -> Timestamp {
        match time {
            RecordingTime::Offset(offset) => self.start.checked_add(*offset).unwrap_or(self.end),
            RecordingTime::Wall(time) => time.within(self.start, Some(self.end)),
        }
    }

    pub fn for_every_host(self, time: &RecordingTime) -> RecordingTime {
        RecordingTime::Wall(WallTime::Exact(self.exactly(time)))
    }
}

pub(super) fn time_between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

pub(super) struct RecordedHost {
    pub session: Session,
    pub span: RecordedSpan,
}

impl RecordedHost {
    pub fn open(
        folder: &ClusterFolder,
        host: &HostName,
        options: &Options,
    ) -> Result<Self, HostTrouble> {
        let opened =
            Session::open(&folder.replay_of(host, options.redact)?, options, Signal::default());
        let mut session = opened.map_err(|why| {
            let remedy = "Replay that host's own folder to see more.";
            HostTrouble::new(HostTroubleKind::NotRecorded, why.to_string(), remedy)
        })?;
        session.seek(Move::Step);
        let (machine, now) = (&session.model.machine, session.model.now());
        let last = session.seekable().and_then(|recording| recording.playhead().end).unwrap_or(now);
        let span = RecordedSpan { start: machine.time_of(now), end: machine.time_of(last) };
        Ok(Self { session, span })
    }
}

/// The end of a host's recordings, where its connection was lost.
#[derive(Clone, Copy, Debug)]
struct RecordedLoss {
    at: Timestamp,
    interval: Duration,
}

/// What a command needs to know of a cluster's recording before it plays each host's.
pub struct RecordedCluster {
    pub span: RecordedSpan,
    pub is_simulated: bool,
    /// These are in the order of the roster.
    losses: Vec<Option<RecordedLoss>>,
    /// The hosts of a job are lost when it ends, and so are all hosts when the viewer's network goes.
    may_have_ended_together: bool,
}

impl RecordedCluster {
    pub fn survey(roster: &Roster, folder: &ClusterFolder, options: &Options) -> Self {
        let (mut spans, mut losses) = (Vec::new(), Vec::new());
        let mut is_simulated = false;
        for host in roster.hosts.iter().map(|host| &host.address) {
            let opened = RecordedHost::open(folder, host, options).ok();
            spans.extend(opened.as_ref().map(|opened| opened.span));
            is_simulated |=
                opened.as_ref().is_some_and(|host| host.session.model.machine.simulated);
            let lost = opened.filter(|_| loss_note::was_lost(&folder.path_of(host)));
            losses.push(lost.map(|RecordedHost { session, span }| RecordedLoss {
                at: span.end,
                interval: session.model.machine.interval,
            }));
        }
        let were_all_lost = losses.iter().flatten().count() == spans.len();
        Self {
            span: RecordedSpan::around(spans.into_iter()),
            is_simulated,
            losses,
            may_have_ended_together: folder.is_of_a_job || were_all_lost,
        }
    }

    /// The trouble of the host at `position`, if it was lost before `end` or, without one, at all.
    /// A loss that only marks the end of the whole recording is no trouble.
    pub fn loss_before(&self, position: usize, end: Option<Timestamp>) -> Option<HostTrouble> {
        let RecordedLoss { at, interval } = (*self.losses.get(position)?)?;
        let ended_with_the_rest = self.may_have_ended_together
            && HostState::is_current(time_between(at, self.span.end), interval);
        let is_in_the_span = end.is_none_or(|end| at < end);
        let cause = format!("Its recording ends there, at {at:.0}.");
        let remedy = "Replay that host's own folder to see its last moments.";
        (is_in_the_span && !ended_with_the_rest)
            .then(|| HostTrouble::new(HostTroubleKind::Lost, cause, remedy))
    }
}
