//! Builds the overview of a replay on a thread of its own, so that the screen never waits for it.
//!
//! The digests that the recorder stored come first. Whatever they leave out is then played in a
//! second session: all of an older recording, or the last minute of one whose recorder was killed.

use std::sync::Arc;
use std::time::Duration;

use super::digester::Digester;
use super::error::SessionError;
use super::options::Options;
use super::state::Session;
use crate::model::{HistoryPeriod, Overview, RecordedDevice, Series};
use crate::runtime::{Bug, Clock, Interrupt, Mailbox};
use crate::sample::Digest;
use crate::source::{Archive, Move, Playhead, SourceError};
use crate::units::Moment;

/// The reader goes no further ahead than this, so memory does not grow with the recording.
const MOST_UNREAD: usize = 512;
/// This much of a recording is played between one batch of news and the next.
const STRIDE: Duration = Duration::from_mins(5);

enum OverviewNews {
    Digest(Digest),
    CompleteUntil(Moment),
}

/// What the two threads share. The interrupt stops the reader, and its signal tells it of new room.
#[derive(Clone)]
struct OverviewQueue {
    news: Mailbox<OverviewNews>,
    failures: Mailbox<SessionError>,
    stop: Interrupt,
}

/// The dashboard's end of the work. Dropping it stops the thread.
pub struct OverviewBuilder {
    overview: Overview,
    /// A pipe has none. It is read only once, so its overview grows as it is played.
    queue: Option<OverviewQueue>,
    has_digests: bool,
}

impl OverviewBuilder {
    /// Gives `None` for a live machine.
    pub fn start(session: &mut Session) -> Option<Self> {
        let Playhead { start, end, .. } = session.seekable()?.playhead();
        let span = HistoryPeriod { start, end: end.unwrap_or(start) };
        let archive = session.source.archive();
        let gpus = archive.as_ref().map_or(session.model.machine.ids(), |archive| archive.gpus());
        let overview = Overview::new(gpus, span);
        let queue = archive.map(|archive| start_reader(session, archive, span));
        if queue.is_none() {
            session.digester = Some(Digester::default());
        }
        Some(Self { overview, queue, has_digests: false })
    }

    pub fn overview(&self) -> &Overview {
        &self.overview
    }

    /// Takes in what is waiting, and returns whether anything changed. It never waits.
    /// A panic of the reader fails the session, as one of the source does.
    pub fn pump(&mut self, session: &mut Session) -> Result<bool, SessionError> {
        let has_news = match self.queue.clone() {
            Some(queue) => self.take_news(&queue, session)?,
            None => self.follow_pipe(session),
        };
        Ok(self.give_past(session) || has_news)
    }

    fn take_news(
        &mut self,
        queue: &OverviewQueue,
        session: &mut Session,
    ) -> Result<bool, SessionError> {
        match queue.failures.take() {
            Some(SessionError::Source(bug @ SourceError::Bug(_))) => {
                session.source_failure = Some(bug);
                session.wake.raise();
            }
            Some(failure) => return Err(failure),
            None => {}
        }
        let waiting = queue.news.waiting();
        for news in std::iter::from_fn(|| queue.news.take()).take(waiting) {
            match news {
                OverviewNews::CompleteUntil(moment) => self.overview.complete_until = moment,
                OverviewNews::Digest(mut digest) => {
                    // The session's own redactor gives a user the same alias here as on the tabs.
                    session.redactor.iter_mut().for_each(|one| one.redact_digest(&mut digest));
                    self.overview.add(&digest);
                }
            }
        }
        if waiting > 0 {
            queue.stop.signal().raise();
        }
        Ok(waiting > 0)
    }

    fn follow_pipe(&mut self, session: &mut Session) -> bool {
        let pipe = session.seekable();
        if pipe.is_some_and(|pipe| pipe.is_settled() && pipe.playhead().has_ended()) {
            session.close_digest();
            session.digester = None;
        }
        let digests = std::mem::take(&mut session.digests);
        for digest in &digests {
            if !std::mem::replace(&mut self.has_digests, true) {
                let span = HistoryPeriod { start: digest.start, end: digest.end };
                self.overview = Overview::new(session.model.machine.ids(), span);
            }
            self.overview.add(digest);
        }
        self.overview.complete_until = Moment::NEVER;
        !digests.is_empty()
    }

    /// After a seek, the charts get what led up to it as soon as that is known.
    fn give_past(&self, session: &mut Session) -> bool {
        if !session.lacks_past || self.queue.is_none() {
            return false;
        }
        let start = session.model.gpus.iter().filter_map(|gpu| gpu.history.start()).max();
        if start.is_none_or(|start| start > self.overview.complete_until) {
            return false;
        }
        let grid = &self.overview.history;
        for gpu in &mut session.model.gpus {
            let id = gpu.id();
            gpu.history.add_past(grid, &RecordedDevice::Gpu(id), Series::all_of(id));
        }
        for port in &mut session.model.ports {
            let device = RecordedDevice::of_port(&port.info.name);
            port.history.add_past(grid, &device, Series::of_port(port.info.id));
        }
        session.lacks_past = false;
        true
    }
}

impl Drop for OverviewBuilder {
    fn drop(&mut self) {
        if let Some(queue) = &self.queue {
            queue.stop.raise(0);
        }
    }
}

fn start_reader(
    session: &Session,
    archive: Arc<dyn Archive>,
    span: HistoryPeriod,
) -> OverviewQueue {
    let queue = OverviewQueue {
        news: Mailbox::new(session.wake.clone()),
        failures: Mailbox::new(session.wake.clone()),
        stop: Interrupt::default(),
    };
    let clock = Arc::clone(session.clock());
    let reader = OverviewReader { archive, span, clock, queue: queue.clone() };
    let work = Box::new(move || {
        let outcome = Bug::catch(|| reader.run());
        if let Err(failure) = outcome.unwrap_or_else(|bug| Err(SourceError::Bug(bug).into())) {
            reader.queue.failures.send(failure);
        }
    });
    if let Err(error) = session.clock().spawn("overview", work) {
        queue.failures.send(SourceError::Thread(error).into());
    }
    queue
}

struct OverviewReader {
    archive: Arc<dyn Archive>,
    /// This is the whole recording.
    span: HistoryPeriod,
    clock: Arc<dyn Clock>,
    queue: OverviewQueue,
}

impl OverviewReader {
    fn run(&self) -> Result<(), SessionError> {
        let holes = self.send_stored_digests();
        if !holes.is_empty() {
            let (origin, stop) = (self.archive.as_ref(), &self.queue.stop);
            let mut session =
                Session::open_interruptible(origin, &Options::default(), stop, |_| ())?;
            for hole in holes.into_iter().take_while(|_| !stop.is_raised()) {
                self.send(OverviewNews::CompleteUntil(hole.start));
                self.work_out(hole, &mut session);
            }
            session.close()?;
        }
        self.send(OverviewNews::CompleteUntil(Moment::NEVER));
        Ok(())
    }

    /// Returns the periods that they leave out. Digests that overlap or lie outside the recording
    /// are dropped, which bounds the work that a file can cause.
    fn send_stored_digests(&self) -> Vec<HistoryPeriod> {
        let (mut holes, mut covered) = (Vec::new(), None);
        for digest in self.archive.digests().take_while(|_| !self.queue.stop.is_raised()) {
            let start = covered.unwrap_or(self.span.start);
            if digest.start < start || digest.end > self.span.end {
                continue;
            }
            covered = Some(digest.end);
            if digest.start > start {
                holes.push(HistoryPeriod { start, end: digest.start });
            }
            self.send(OverviewNews::Digest(digest));
        }
        if covered.is_none_or(|end| end < self.span.end) {
            holes.push(HistoryPeriod { start: covered.unwrap_or(self.span.start), ..self.span });
        }
        holes
    }

    /// The seek's run-up shows the digester which findings stood already, and is otherwise dropped.
    fn work_out(&self, hole: HistoryPeriod, session: &mut Session) {
        session.digester = Some(Digester::for_recording_that_began(self.span.start));
        session.seek(Move::Jump(hole.start));
        if hole.start > self.span.start {
            session.close_digest();
            session.digests.clear();
        }
        let mut position = hole.start;
        while position < hole.end && !session.is_interrupted() && session.source_failure().is_none()
        {
            // A long stretch without frames is crossed in ever longer strides.
            let stride = position.since(session.model.now()).max(STRIDE);
            position = (position + stride).min(hole.end);
            session.seek(Move::PlayTo(position));
            self.send_digests(session);
        }
        session.close_digest();
        self.send_digests(session);
    }

    fn send_digests(&self, session: &mut Session) {
        for digest in std::mem::take(&mut session.digests) {
            let end = digest.end;
            self.send(OverviewNews::Digest(digest));
            self.send(OverviewNews::CompleteUntil(end));
        }
    }

    /// Waits for room first.
    fn send(&self, news: OverviewNews) {
        let OverviewQueue { news: mailbox, stop, .. } = &self.queue;
        self.clock.wait_for(stop.signal(), Moment::NEVER, || {
            (mailbox.waiting() < MOST_UNREAD || stop.is_raised()).then_some(())
        });
        mailbox.send(news);
    }
}
