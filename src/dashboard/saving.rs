//! Saves the recent history as a recording, on a thread of its own.

use std::path::Path;
use std::time::Duration;

use crate::model::Model;
use crate::record::{RecorderNews, RecordingError, SavedHistory};
use crate::runtime::{Clock, Mailbox, Signal};
use crate::sample::Record;
use crate::session::Session;
use crate::ui::{App, Tone};
use crate::units::rough_duration;

/// Quitting waits this long for a file that is still being saved.
const SAVE_TIME: Duration = Duration::from_secs(20);

pub struct HistorySaver {
    outcomes: Mailbox<Result<SavedHistory, RecordingError>>,
    /// This many saves have been begun, and their outcomes not yet announced.
    unannounced: usize,
}

impl HistorySaver {
    pub fn new(wake: &Signal) -> Self {
        Self { outcomes: Mailbox::new(wake.clone()), unannounced: 0 }
    }

    pub fn save(&mut self, session: &Session, app: &mut App) {
        let Some(recent) = session.recent().cloned() else {
            return app.notify(Tone::Plain, "This is a recording already.");
        };
        let time = session.model.machine.time_of(session.model.now()).strftime("%Y%m%d-%H%M%S");
        let (stem, results) = (format!("gpulinktop-{time}"), results_in(&session.model));
        let outcomes = self.outcomes.clone();
        let work = Box::new(move || outcomes.send(recent.save(Path::new(""), &stem, &results)));
        match session.clock().spawn("save", work) {
            Ok(()) => {
                self.unannounced += 1;
                app.notify(Tone::Plain, "Saving the recent history.");
            }
            Err(why) => app.notify(Tone::Trouble, &format!("Nothing was saved: {why}")),
        }
    }

    /// Returns whether there was an outcome to announce.
    pub fn announce_outcome(&mut self, app: &mut App) -> bool {
        let has_outcome = self.outcomes.waiting() > 0;
        while let Some(outcome) = self.outcomes.take() {
            self.unannounced -= 1;
            match outcome {
                Ok(saved) => app.notify(Tone::Plain, &saved_notice(&saved)),
                Err(why) => app.notify(Tone::Trouble, &format!("Nothing was saved: {why}")),
            }
        }
        has_outcome
    }

    pub fn wait_for_end(&self, clock: &(dyn Clock + 'static)) {
        clock.wait_for(self.outcomes.signal(), clock.now() + SAVE_TIME, || {
            (self.outcomes.waiting() == self.unannounced).then_some(())
        });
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

pub fn recording_banner(session: &Session) -> Option<String> {
    match session.standing_recorder_news()? {
        RecorderNews::Stopped(why) => Some(format!("Recording stopped: {why}")),
        RecorderNews::Paused(why) => Some(format!("Recording paused until it can go on: {why}")),
        RecorderNews::Resumed | RecorderNews::Omitting(_) => None,
    }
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
