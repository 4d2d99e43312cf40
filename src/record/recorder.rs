//! Writes a recording on a thread of its own, so that a slow or failing disk stops nothing else.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::backlog::Backlog;
use super::draft::NewFile;
use super::error::{RecordingError, WriteFailure};
use super::target::{ClaimedTarget, RecordSink, RecordTarget};
use crate::runtime::Bug;
use crate::sample::{Omission, Record};
use crate::units::Moment;

/// How long `finish` waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(3);
/// A folder counts as working again once writes have succeeded for this long. Without that, a disk
/// that is nearly full would be announced as stopping and resuming at every frame.
const RECOVERY_TIME: Duration = Duration::from_secs(2);
const MOST_NEWS: usize = 16;

/// What the user is to be told while the recording runs.
#[derive(Clone, Debug)]
pub enum RecorderNews {
    Stopped(RecordingError),
    /// A folder is tried again with every record.
    Paused(RecordingError),
    Resumed,
    Omitting(Omission),
}

impl fmt::Display for RecorderNews {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped(why) => write!(f, "the recording has stopped: {why}"),
            Self::Paused(why) => write!(f, "the recording is paused until it can go on: {why}"),
            Self::Resumed => f.write_str("the recording goes on"),
            Self::Omitting(omission) => f.write_str(omission.notice()),
        }
    }
}

#[derive(Default)]
struct RecorderState {
    backlog: Backlog,
    /// The thread writes nothing while this is set.
    is_held: bool,
    has_stopped: bool,
    /// Why the recording has stopped, or is paused.
    failure: Option<RecordingError>,
    news: VecDeque<RecorderNews>,
    announced: BTreeSet<Omission>,
    records_taken: u64,
}

impl RecorderState {
    fn announce(&mut self, news: RecorderNews) {
        if self.news.len() == MOST_NEWS {
            self.news.pop_front();
        }
        self.news.push_back(news);
    }

    fn announce_once(&mut self, omission: Option<Omission>) {
        if let Some(omission) = omission.filter(|omission| self.announced.insert(*omission)) {
            self.announce(RecorderNews::Omitting(omission));
        }
    }
}

/// What the caller and the thread share. The lock is never held during a write.
struct RecorderLink {
    path: PathBuf,
    state: Mutex<RecorderState>,
    changed: Condvar,
}

impl RecorderLink {
    fn error(&self, cause: impl Into<WriteFailure>) -> RecordingError {
        RecordingError::Write { path: self.path.clone(), cause: cause.into() }
    }

    fn stop(&self, cause: impl Into<WriteFailure>) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_stopped, true) {
            let error = self.error(cause);
            state.backlog = Backlog::default();
            state.failure = Some(error.clone());
            state.announce(RecorderNews::Stopped(error));
        }
    }

    fn pause(&self, cause: impl Into<WriteFailure>) {
        let (mut state, error) = (self.state.lock(), self.error(cause));
        if state.failure.replace(error.clone()).is_none() {
            state.announce(RecorderNews::Paused(error));
        }
    }

    fn resume(&self) {
        let mut state = self.state.lock();
        if !state.has_stopped && state.failure.take().is_some() {
            state.announce(RecorderNews::Resumed);
        }
    }

    /// Waits for a record, and gives `None` once no more will come.
    fn next_record(&self) -> Option<Record> {
        let mut state = self.state.lock();
        loop {
            if !state.is_held
                && let Some(record) = state.backlog.take()
            {
                state.records_taken += 1;
                return Some(record);
            }
            if state.backlog.is_closed() || state.has_stopped {
                return None;
            }
            self.changed.wait(&mut state);
        }
    }

    fn drain_into(&self, mut sink: RecordSink) -> std::io::Result<()> {
        let (mut latest, mut last_failure) = (Moment::START, None);
        while let Some(record) = self.next_record() {
            latest = latest.max(record.at().unwrap_or_default());
            match sink.write(&record) {
                Ok(omission) => self.state.lock().announce_once(omission),
                Err(error) if sink.can_resume() => {
                    last_failure = Some(latest);
                    self.pause(error);
                }
                Err(error) => return Err(error),
            }
            if last_failure.take_if(|failed| latest.since(*failed) >= RECOVERY_TIME).is_some() {
                self.resume();
            }
        }
        sink.finish()
    }
}

pub struct Recorder {
    link: Arc<RecorderLink>,
    /// This disconnects when the thread has ended.
    ended: Receiver<()>,
    new_file: Option<NewFile>,
}

impl Recorder {
    /// Takes the target, or refuses it. Until [`Self::keep`] is called, whatever the target held is
    /// untouched, and a new file goes with the recorder.
    pub fn provisional(target: &RecordTarget) -> Result<Self, RecordingError> {
        let path = target.path.clone();
        let ClaimedTarget { sink, new_file } =
            ClaimedTarget::claim(target).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists if !target.is_folder() => {
                    RecordingError::Exists { path: path.clone() }
                }
                _ => RecordingError::Write { path: path.clone(), cause: error.into() },
            })?;
        let state = RecorderState { is_held: sink.has_contents_to_lose(), ..Default::default() };
        let link = Arc::new(RecorderLink { path, state: state.into(), changed: Condvar::new() });
        let (alive, ended) = mpsc::channel();
        let theirs = Arc::clone(&link);
        let work = move || {
            match Bug::catch(|| theirs.drain_into(sink)) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => theirs.stop(error),
                Err(bug) => theirs.stop(bug),
            }
            drop(alive);
        };
        let thread = std::thread::Builder::new().name("record".to_owned());
        thread.spawn(work).map_err(|error| link.error(error))?;
        Ok(Self { link, ended, new_file })
    }

    pub fn create(target: &RecordTarget) -> Result<Self, RecordingError> {
        let mut recorder = Self::provisional(target)?;
        recorder.keep();
        Ok(recorder)
    }

    pub fn keep(&mut self) {
        if let Some(new_file) = self.new_file.take() {
            new_file.keep();
        }
        self.link.state.lock().is_held = false;
        self.link.changed.notify_one();
    }

    /// This never waits for the disk, and does nothing once the recording has stopped.
    pub fn write(&self, record: &Record) {
        let mut state = self.link.state.lock();
        if !state.has_stopped {
            let omission = state.backlog.offer(record);
            state.announce_once(omission);
            self.link.changed.notify_one();
        }
    }

    /// The news that it has stopped or is paused, for as long as that is so.
    pub fn standing_news(&self) -> Option<RecorderNews> {
        let state = self.link.state.lock();
        let news = if state.has_stopped { RecorderNews::Stopped } else { RecorderNews::Paused };
        state.failure.clone().map(news)
    }

    pub fn take_news(&self) -> Option<RecorderNews> {
        self.link.state.lock().news.pop_front()
    }

    /// Waits for what is queued, as long as the disk keeps taking it. There may be news afterwards.
    pub fn finish(&self) -> Result<(), RecordingError> {
        self.close();
        let mut taken = self.link.state.lock().records_taken;
        while self.ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let before = std::mem::replace(&mut taken, self.link.state.lock().records_taken);
            if taken == before {
                self.link.stop(WriteFailure::DiskSilent);
                break;
            }
        }
        self.link.state.lock().failure.clone().map_or(Ok(()), Err)
    }

    fn close(&self) {
        self.link.state.lock().backlog.close();
        self.link.changed.notify_one();
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}
