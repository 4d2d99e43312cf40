//! Recordings with digests in them, as a recorder makes them, and the overviews of replays.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use gpulinktop::doctor::FindingLog;
use gpulinktop::model::Model;
use gpulinktop::record::Writer;
use gpulinktop::runtime::{Clock, RealClock, Signal};
use gpulinktop::sample::Record;
use gpulinktop::session::{Digester, Options, OverviewBuilder, Session};
use gpulinktop::source::{Replay, ReplayInput};
use gpulinktop::units::Moment;

/// Makes the digests that a session gives its recorder.
#[derive(Default)]
pub struct RunDigester {
    findings: FindingLog,
    digester: Digester,
}

impl RunDigester {
    /// This must follow every frame.
    pub fn observe(&mut self, model: &Model) -> Option<Record> {
        self.findings.observe(model);
        self.digester.observe(model, &self.findings).map(|digest| Record::Digest(digest.into()))
    }
}

pub struct DigestingWriter<W: Write> {
    writer: Writer<W>,
    digests: RunDigester,
}

impl<W: Write> DigestingWriter<W> {
    pub fn new(out: W, model: &Model) -> Self {
        let mut writer = Writer::new(out).expect("room for the header");
        writer.write(&Record::Machine(Arc::clone(&model.machine))).expect("room for the machine");
        Self { writer, digests: RunDigester::default() }
    }

    /// Writes one frame and what came with it, which `model` has taken in already.
    pub fn write(&mut self, records: &[Record], model: &Model) {
        for record in records.iter().chain(&self.digests.observe(model)) {
            self.writer.write(record).expect("room for a record");
        }
    }

    pub fn finish(mut self, model: &Model) -> W {
        if let Some(digest) = self.digests.digester.close(model) {
            self.writer.write(&Record::Digest(digest.into())).expect("room for a digest");
        }
        self.writer.finish().expect("room for the end")
    }
}

/// Opens a replay, and waits until its overview is complete.
pub fn with_overview(path: &Path, options: &Options) -> (Session, OverviewBuilder) {
    let (clock, wake): (Arc<dyn Clock>, _) = (Arc::new(RealClock::default()), Signal::default());
    let origin = Replay { input: ReplayInput::named(path), clock: Arc::clone(&clock) };
    let mut session = Session::open(&origin, options, wake.clone()).expect("a recording");
    let mut builder = OverviewBuilder::start(&mut session).expect("a replay");
    clock.wait_for(&wake, Moment::NEVER, || {
        builder.pump(&mut session).expect("a readable recording");
        assert!(session.source_failure().is_none(), "{:?}", session.source_failure());
        builder.overview().is_complete().then_some(())
    });
    (session, builder)
}
