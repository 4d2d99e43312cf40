//! A session, and the path that every record takes: it is redacted, applied and recorded.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::digester::Digester;
use super::error::SessionError;
use super::options::Options;
use crate::doctor::{FindingLog, Report};
use crate::model::Model;
use crate::record::{Recent, Recorder, RecorderNews, RecordingError, Redactor};
use crate::runtime::{Clock, Interrupt, Mailbox, Signal};
use crate::sample::{Digest, Event, Omission, Record, ScopeRequest};
use crate::source::{Delivery, MachineControl, Origin, RecordSource, Seekable, SourceError};

/// Loads stop in a fraction of this. One that does not is left to the process's exit.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);
/// A fast source could otherwise keep [`Session::pump`] from ever returning.
const MOST_DELIVERIES_AT_ONCE: usize = 1000;

/// What one delivery from the source came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Advance {
    Frame,
    OtherChange,
    /// The source has ended or has failed, and nothing more will come.
    Finished,
}

pub struct Session {
    pub model: Model,
    pub findings: FindingLog,
    /// The revision at which `findings` last observed the model.
    observed_revision: Option<u64>,
    pub(super) source: Box<dyn RecordSource>,
    pub(super) wake: Signal,
    pub(super) interrupt: Interrupt,
    pub(super) read_only: bool,
    /// This is what the scope was last asked for.
    pub(super) scope: ScopeRequest,
    /// This is told at once if the recording stops, pauses or leaves something out.
    on_recorder_news: Option<fn(&RecorderNews)>,
    /// What the recording that is being replayed has so far said that it left out.
    omitted: BTreeSet<Omission>,
    pub(super) redactor: Option<Redactor>,
    /// There is one only while a recorder or an overview needs digests.
    pub(super) digester: Option<Digester>,
    /// Without a recorder, the digests wait here for the overview.
    pub(super) digests: Vec<Digest>,
    /// Whether the model's history lacks the time before the last seek.
    pub(super) lacks_past: bool,
    recorder: Option<Recorder>,
    recent: Option<Recent>,
    /// An agent passes on from here all that a recorder would be given.
    tap: Option<Mailbox<Record>>,
    pub(super) source_failure: Option<SourceError>,
    is_finished: bool,
    revision: u64,
}

impl Session {
    /// Waits until the machine is known. `wake` is raised whenever there may be more to apply.
    pub fn open(
        origin: &dyn Origin,
        options: &Options,
        wake: Signal,
    ) -> Result<Self, SessionError> {
        let source = origin.open(&options.for_source(), wake.clone())?;
        let can_be_saved = options.eager && source.seekable().is_none();
        let mut session = Self {
            model: Model::new(source.first_machine()),
            findings: FindingLog::default(),
            observed_revision: None,
            source,
            wake,
            interrupt: Interrupt::default(),
            read_only: options.read_only,
            scope: ScopeRequest::default(),
            on_recorder_news: None,
            omitted: BTreeSet::new(),
            redactor: options.redact.then(Redactor::default),
            recorder: start_recorder(options).map_err(SessionError::RecordingRefused)?,
            recent: can_be_saved.then(Recent::default),
            digester: options.record.as_ref().map(|_| Digester::default()),
            tap: None,
            digests: Vec::new(),
            lacks_past: true,
            source_failure: None,
            is_finished: false,
            revision: 0,
        };
        session.start_afresh();
        Ok(session)
    }

    /// Opens a session for a command that prints. Every wait ends early at the interrupt.
    pub fn open_interruptible(
        origin: &dyn Origin,
        options: &Options,
        interrupt: &Interrupt,
        on_recorder_news: fn(&RecorderNews),
    ) -> Result<Self, SessionError> {
        let session = Self::open(origin, options, interrupt.signal().clone())?;
        let on_recorder_news = Some(on_recorder_news);
        Ok(Self { interrupt: interrupt.clone(), on_recorder_news, ..session })
    }

    /// From now on, every record goes to `tap` once it is redacted. Whoever reads it keeps the
    /// recent ones, so the session no longer does.
    pub fn tap_records(&mut self, tap: Mailbox<Record>, with_digests: bool) {
        self.tap = Some(tap);
        self.recent = None;
        self.digester = with_digests.then(Digester::default);
    }

    /// Whether the source has ended or failed.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.source.clock()
    }

    pub fn control(&self) -> Option<&dyn MachineControl> {
        self.source.control()
    }

    pub fn seekable(&self) -> Option<&dyn Seekable> {
        self.source.seekable()
    }

    pub fn notices(&self) -> Vec<String> {
        let omissions = self.omitted.iter().map(|omission| omission.notice().to_owned());
        self.source.notices().into_iter().chain(omissions).collect()
    }

    pub fn recent(&self) -> Option<&Recent> {
        self.recent.as_ref()
    }

    pub fn standing_recorder_news(&self) -> Option<RecorderNews> {
        self.recorder.as_ref()?.standing_news()
    }

    pub fn take_recorder_news(&self) -> Option<RecorderNews> {
        self.recorder.as_ref()?.take_news()
    }

    /// Once this is `Some`, the model no longer changes and must not be shown as current.
    pub fn source_failure(&self) -> Option<&SourceError> {
        self.source_failure.as_ref()
    }

    /// This changes with every record but the pieces of a trace, which come several times a second.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The doctor's report on the model. Its rules run again only if something followed the last frame.
    pub fn report(&self) -> Report {
        if self.observed_revision == Some(self.revision) {
            self.findings.latest_report()
        } else {
            self.findings.report(&self.model)
        }
    }

    /// Applies what is waiting, and returns whether anything changed. It never waits.
    pub fn pump(&mut self) -> bool {
        for applied in 0..MOST_DELIVERIES_AT_ONCE {
            if self.advance().is_none_or(|advance| advance == Advance::Finished) {
                return applied > 0;
            }
        }
        self.wake.raise();
        true
    }

    /// Takes one delivery from the source, if one is ready.
    pub(super) fn advance(&mut self) -> Option<Advance> {
        if self.is_finished {
            return Some(Advance::Finished);
        }
        let delivery = self.source.poll().unwrap_or_else(|failure| {
            self.source_failure = Some(failure);
            Some(Delivery::End)
        });
        match delivery? {
            Delivery::Record(record) => return Some(self.apply(record)),
            Delivery::Restart => self.start_afresh(),
            Delivery::ControlChanged => {}
            Delivery::End => self.is_finished = true,
        }
        Some(if self.is_finished { Advance::Finished } else { Advance::OtherChange })
    }

    fn start_afresh(&mut self) {
        let machine = self.source.first_machine();
        self.model = Model::new(Arc::clone(&machine));
        self.findings = FindingLog::default();
        self.lacks_past = true;
        self.apply(Record::Machine(machine));
    }

    /// Everything passes through here, so that it is redacted once, before any output.
    fn apply(&mut self, record: Record) -> Advance {
        let record = match &mut self.redactor {
            Some(redactor) => redactor.redact(record),
            None => record,
        };
        if matches!(record, Record::Result(_)) {
            self.keep_recording();
        }
        self.revision += u64::from(!matches!(record, Record::Trace(_)));
        let events = self.apply_to_model(&record);
        self.store(&record);
        for event in events {
            self.store(&Record::Event(event));
        }
        let Record::Frame(frame) = record else { return Advance::OtherChange };
        self.omitted.extend(&frame.omitted);
        self.findings.observe(&self.model);
        self.observed_revision = Some(self.revision);
        let digest =
            self.digester.as_mut().and_then(|one| one.observe(&self.model, &self.findings));
        self.store_digest(digest);
        self.announce_recorder_news();
        Advance::Frame
    }

    /// Returns the events that the record revealed, unless the source has its own.
    fn apply_to_model(&mut self, record: &Record) -> Vec<Event> {
        if !(self.source.has_events() && matches!(record, Record::Frame(_))) {
            return self.model.apply(record);
        }
        let journal = std::mem::take(&mut self.model.journal);
        self.model.apply(record);
        self.model.journal = journal;
        Vec::new()
    }

    fn store(&mut self, record: &Record) {
        if let Some(recorder) = &self.recorder {
            recorder.write(record);
        }
        if let Some(tap) = &self.tap {
            tap.send(record.clone());
        }
        if let Some(recent) = &mut self.recent {
            recent.push(record);
        }
    }

    fn store_digest(&mut self, digest: Option<Digest>) {
        let is_stored = self.recorder.is_some() || self.tap.is_some();
        match digest {
            Some(digest) if is_stored => self.store_digest_record(Record::Digest(digest.into())),
            digest => self.digests.extend(digest),
        }
    }

    fn store_digest_record(&self, digest: Record) {
        if let Some(recorder) = &self.recorder {
            recorder.write(&digest);
        }
        if let Some(tap) = &self.tap {
            tap.send(digest);
        }
    }

    /// Sums up the frames that no digest covers yet.
    pub(super) fn close_digest(&mut self) {
        let digest = self.digester.as_mut().and_then(|digester| digester.close(&self.model));
        self.store_digest(digest);
    }

    fn announce_recorder_news(&self) {
        let Some(announce) = self.on_recorder_news else { return };
        while let Some(news) = self.take_recorder_news() {
            announce(&news);
        }
    }

    /// Makes a provisional recording final.
    pub fn keep_recording(&mut self) {
        if let Some(recorder) = &mut self.recorder {
            recorder.keep();
        }
    }

    /// Stops the loads and finishes the recording, each with a deadline.
    pub fn close(mut self) -> Result<(), SessionError> {
        if let Some(control) = self.control() {
            control.stop_all();
            control.wait_idle(CLOSING_PATIENCE);
        }
        self.close_digest();
        let recorded = self.recorder.as_ref().map_or(Ok(()), Recorder::finish);
        // A failure at the very end is reported once, as the error.
        if recorded.is_ok() {
            self.announce_recorder_news();
        }
        self.source_failure.map_or(Ok(()), Err)?;
        recorded.map_err(SessionError::RecordingStopped)
    }
}

fn start_recorder(options: &Options) -> Result<Option<Recorder>, RecordingError> {
    let create = if options.provisional { Recorder::provisional } else { Recorder::create };
    options.record.as_ref().map(create).transpose()
}
