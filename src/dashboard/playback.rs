//! Plays a recording against the clock: pause, step, seek and speed.

use std::time::Duration;

use crate::model::{Model, Overview};
use crate::sample::{Event, EventKind, Keyword, RecordingTime};
use crate::session::{Options, Session};
use crate::source::{Move, MoveOutcome, PLAYING_SPEEDS, Playhead, Seekable};
use crate::ui::{App, Playback, ReplayStatus, Tone};
use crate::units::Moment;

/// At high speeds, several frames are taken in at each drawing.
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const MOST_EVENTS_NAMED: usize = 3;

pub struct Pacer {
    speed: f64,
    is_paused: bool,
    /// By the clock, the recording has been played up to this moment.
    played_until: Moment,
    /// This is the last move that the user asked for, until it has been carried out.
    awaited: Option<Move>,
}

impl Pacer {
    /// A replay that starts `from` a time waits there, as it does at a time that is typed.
    pub fn start(recording: &dyn Seekable, from: Option<RecordingTime>, now: Moment) -> Self {
        let awaited = from.map(Move::ToTime);
        for step in [Move::Step].into_iter().chain(awaited.clone()) {
            recording.request(step);
        }
        Self { speed: 1.0, is_paused: awaited.is_some(), played_until: now, awaited }
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn is_jumping(&self) -> bool {
        self.awaited.is_some()
    }

    /// There is none while a move is under way, so a machine that is too slow for this speed falls
    /// behind and still answers keys.
    pub fn deadline(&self, session: &Session) -> Option<Moment> {
        let recording = session.seekable()?;
        let interval = session.model.machine.interval.min(Options::LONGEST_INTERVAL);
        let is_playing =
            !self.is_paused && recording.is_settled() && !recording.playhead().has_ended();
        is_playing.then(|| self.played_until + interval.div_f64(self.speed).max(SHORTEST_TICK))
    }

    pub fn keep_pace(
        &mut self,
        session: &Session,
        overview: &Overview,
        now: Moment,
        app: &mut App,
    ) {
        let Some(recording) = session.seekable().filter(|recording| recording.is_settled()) else {
            return;
        };
        let playhead = recording.playhead();
        match self.awaited.take() {
            Some(Move::ToNextEvent) => self.announce_event(&session.model, playhead, app),
            Some(Move::To(moment)) => app.announce_marks(overview.marks_at(moment)),
            Some(Move::ToTime(_)) if playhead.last_move == MoveOutcome::AfterTheEnd => {
                app.notify(Tone::Trouble, "The recording ends before that time.");
            }
            Some(Move::ToTime(_)) if playhead.last_move == MoveOutcome::BeforeTheStart => {
                app.notify(Tone::Trouble, "The recording starts after that time.");
            }
            _ => {}
        }
        if let Some(due) = self.deadline(session).filter(|due| now >= *due) {
            recording.request(Move::Play(due.since(self.played_until).mul_f64(self.speed)));
            self.played_until = if now.since(due) < SHORTEST_TICK { due } else { now };
        }
    }

    fn announce_event(&mut self, model: &Model, playhead: Playhead, app: &mut App) {
        if playhead.last_move == MoveOutcome::AtEvent {
            self.is_paused = true;
            app.notify(Tone::Plain, &events_at(model, playhead.position));
        } else {
            app.notify(Tone::Plain, "There is no later event.");
        }
    }

    pub fn toggle_pause(&mut self, now: Moment) {
        self.is_paused = !self.is_paused;
        self.played_until = now;
    }

    pub fn obey(
        &mut self,
        recording: &dyn Seekable,
        overview: &Overview,
        playback: Playback,
        now: Moment,
        app: &mut App,
    ) {
        self.played_until = now;
        let step = match playback {
            Playback::Faster => return self.multiply_speed(2.0),
            Playback::Slower => return self.multiply_speed(0.5),
            Playback::Step => Move::Step,
            Playback::StepBack => Move::StepBack,
            Playback::Forward(time) => Move::Forward(time),
            Playback::Back(time) => Move::Back(time),
            Playback::Jump(share) => Move::ToShare(share),
            Playback::NextEvent => Move::ToNextEvent,
            Playback::To(moment) => Move::To(moment),
            Playback::ToTime(time) => Move::ToTime(time),
            Playback::PreviousMark | Playback::NextMark => {
                let is_forward = playback == Playback::NextMark;
                let Some(moment) = self.nearest_mark(recording, overview, is_forward) else {
                    return app.notify(Tone::Plain, no_mark(overview, is_forward));
                };
                Move::To(moment)
            }
        };
        let goes_back = match step {
            Move::To(moment) => moment < recording.playhead().position,
            _ => matches!(step, Move::StepBack | Move::Back(_) | Move::ToShare(_)),
        };
        if goes_back && !recording.playhead().can_go_back {
            return app.notify(
                Tone::Plain,
                "A pipe can only be played forward. Replay a file to go back.",
            );
        }
        self.is_paused |=
            matches!(step, Move::Step | Move::StepBack | Move::To(_) | Move::ToTime(_));
        self.awaited = Some(step.clone());
        recording.request(step);
    }

    fn multiply_speed(&mut self, factor: f64) {
        self.speed = (self.speed * factor).clamp(*PLAYING_SPEEDS.start(), *PLAYING_SPEEDS.end());
    }

    /// A key that comes while the last move is still under way counts from where that one leads.
    fn nearest_mark(
        &self,
        recording: &dyn Seekable,
        overview: &Overview,
        is_forward: bool,
    ) -> Option<Moment> {
        let from = match self.awaited {
            Some(Move::To(moment)) => moment,
            _ => recording.playhead().position,
        };
        let mark = if is_forward { overview.mark_after(from) } else { overview.mark_before(from) };
        mark.map(|mark| mark.at)
    }

    pub fn describe(&self, session: &Session) -> Option<ReplayStatus> {
        let playhead = session.seekable()?.playhead();
        Some(ReplayStatus {
            start: playhead.start,
            end: playhead.end.unwrap_or(playhead.position),
            ended: playhead.has_ended(),
            speed: self.speed,
            notices: session.notices(),
        })
    }
}

fn no_mark(overview: &Overview, is_forward: bool) -> &'static str {
    match is_forward {
        _ if !overview.is_complete() => {
            "No mark is known there yet; the recording is still being read."
        }
        true => "There is no later mark.",
        false => "There is no earlier mark.",
    }
}

fn events_at(model: &Model, at: Moment) -> String {
    let events = EventKind::ALL.iter().flat_map(|kind| model.journal.of_kind(*kind));
    let conclusions = model.conclusions.iter().filter(|conclusion| conclusion.at == at);
    let sentences: Vec<String> = (events.filter(|event| event.at == at).map(describe_event))
        .chain(conclusions.map(|conclusion| conclusion.sentence.to_string()))
        .take(MOST_EVENTS_NAMED)
        .collect();
    sentences.join("; ")
}

fn describe_event(event: &Event) -> String {
    match event.gpus[..] {
        [gpu] => format!("{gpu}: {}", event.text),
        _ => event.text.to_string(),
    }
}
