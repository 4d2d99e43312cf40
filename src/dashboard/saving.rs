//! Saves the recent history as a recording, on a thread of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::Model;
use crate::record::{RecorderNews, RecordingError, SavedHistory};
use crate::runtime::{Mailbox, Signal};
use crate::sample::Record;
use crate::session::Session;
use crate::ui::{App, Tone};
use crate::units::rough_duration;

/// Quitting waits this long for a file that is still being saved.
const SAVE_TIME: Duration = Duration::from_secs(3);

pub struct HistorySaver {
    outcomes: Mailbox<Result<SavedHistory, RecordingError>>,
    /// A thread holds this while it writes.
    writing: Arc<Mutex<()>>,
}

impl HistorySaver {
    pub fn new(wake: &Signal) -> Self {
        Self { outcomes: Mailbox::new(wake.clone()), writing: Arc::default() }
    }

    pub fn save(&self, session: &Session, app: &mut App) {
        let Some(recent) = session.recent().cloned() else {
            return app.notify(Tone::Plain, "This is a recording already.");
        };
        let time = session.model.machine.time_of(session.model.now()).strftime("%Y%m%d-%H%M%S");
        let (stem, results) = (format!("gpulinktop-{time}"), results_in(&session.model));
        let (outcomes, writing) = (self.outcomes.clone(), Arc::clone(&self.writing));
        let work = Box::new(move || {
            let _writing = writing.lock();
            outcomes.send(recent.save(Path::new(""), &stem, &results));
        });
        match session.clock().spawn("save", work) {
            Ok(()) => app.notify(Tone::Plain, "Saving the recent history."),
            Err(why) => app.notify(Tone::Trouble, &format!("Nothing was saved: {why}")),
        }
    }

    /// Returns whether there was an outcome to announce.
    pub fn announce_outcome(&self, app: &mut App) -> bool {
        let has_outcome = self.outcomes.waiting() > 0;
        while let Some(outcome) = self.outcomes.take() {
            match outcome {
                Ok(saved) => app.notify(Tone::Plain, &saved_notice(&saved)),
                Err(why) => app.notify(Tone::Trouble, &format!("Nothing was saved: {why}")),
            }
        }
        has_outcome
    }

    pub fn wait_for_end(&self) {
        drop(self.writing.try_lock_for(SAVE_TIME));
    }
}

fn results_in(model: &Model) -> Vec<Record> {
    let results = model.results.iter().cloned().map(Record::Result);
    results.chain(model.conclusions.iter().cloned().map(Record::Conclusion)).collect()
}

fn saved_notice(SavedHistory { path, span, omitted }: &SavedHistory) -> String {
    let detail = if omitted.is_empty() { "" } else { ", with less detail to fit" };
    let span = rough_duration(*span);
    format!("Saved the last {span}{detail}. Open it with --replay {}", path.display())
}

/// Returns whether the recorder had anything to say.
pub fn announce_recorder_news(session: &Session, app: &mut App) -> bool {
    let news = session.take_recorder_news();
    // A recording that has stopped or is paused has a banner for as long as that lasts.
    if let Some(RecorderNews::Omitting(omission)) = &news {
        app.notify(Tone::Trouble, &format!("Note: {}.", omission.notice()));
    }
    news.is_some()
}
