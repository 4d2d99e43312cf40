//! The thread that reads a recording, and carries out moves in it.

use std::sync::Arc;
use std::time::Duration;

use super::filter::GpuFilter;
use super::queue::{PlayerCommand, PlayerMessage, PlayerQueues};
use crate::record::{Cursor, ReadError};
use crate::sample::{Machine, Record, RecordingTime};
use crate::source::seekable::{Move, MoveOutcome, Playhead};
use crate::units::Moment;

/// A way forward that is no longer than this is played through, which keeps the charts' history.
const LONGEST_PLAYED_THROUGH: Duration = Duration::from_mins(2);

/// What is known of a recording before it is played.
pub struct Survey {
    pub cursor: Cursor,
    pub machine: Arc<Machine>,
    pub playhead: Playhead,
    last_frame: Option<Moment>,
}

impl Survey {
    pub fn of(mut cursor: Cursor) -> Result<Self, ReadError> {
        let machine = cursor.find_map(Record::into_machine);
        let can_go_back = cursor.recording().is_some();
        let extent = can_go_back.then(|| Extent::of(&mut cursor));
        cursor.refusal().map_or(Ok(()), Err)?;
        let machine = machine.ok_or(ReadError::NoRecords)?;
        let start = extent.map_or(Moment::START, Extent::start);
        let end = extent.map(|extent| extent.last_record);
        let last_move = MoveOutcome::Arrived;
        let playhead = Playhead { start, position: start, end, can_go_back, last_move };
        Ok(Self {
            cursor,
            machine,
            playhead,
            last_frame: extent.and_then(|extent| extent.last_frame),
        })
    }
}

fn frame_time(record: &Record) -> Option<Moment> {
    if let Record::Frame(frame) = record { Some(frame.at) } else { None }
}

fn is_frame(record: &Record) -> bool {
    frame_time(record).is_some()
}

#[derive(Clone, Copy, Default)]
struct Extent {
    first_frame: Option<Moment>,
    last_frame: Option<Moment>,
    last_record: Moment,
}

impl Extent {
    /// Reads the two ends of a file, and leaves the cursor at its start.
    fn of(cursor: &mut Cursor) -> Self {
        let first_frame = cursor.find_map(|record| frame_time(&record));
        let mut extent = Self { first_frame, ..Self::default() };
        let chunk_count = cursor.recording().map_or(0, |recording| recording.chunk_count());
        // The last chunks may hold only results, or be damaged.
        for chunks_back in (0..usize::BITS).map(|power| 1_usize << power) {
            cursor.go_to(chunk_count.saturating_sub(chunks_back));
            for record in cursor.by_ref() {
                extent.last_record = extent.last_record.max(record.at().unwrap_or_default());
                extent.last_frame = frame_time(&record).or(extent.last_frame);
            }
            if extent.last_frame.is_some()
                || chunks_back >= chunk_count
                || cursor.refusal().is_some()
            {
                break;
            }
        }
        cursor.go_to(0);
        extent
    }

    fn start(self) -> Moment {
        self.first_frame.unwrap_or(self.last_record).min(self.last_record)
    }
}

pub struct Player {
    cursor: Cursor,
    /// This record has been read, but is not yet due.
    ahead: Option<Record>,
    first_machine: Arc<Machine>,
    filter: GpuFilter,
    queues: Arc<PlayerQueues>,
    playhead: Playhead,
    last_frame: Option<Moment>,
    /// The time of the latest frame that was played.
    shown_frame: Option<Moment>,
    flaws_reported: usize,
}

impl Player {
    pub fn new(survey: Survey, filter: GpuFilter, queues: Arc<PlayerQueues>) -> Self {
        let Survey { cursor, machine, playhead, last_frame } = survey;
        let flaws_reported = cursor.flaw_count();
        Self {
            cursor,
            ahead: None,
            first_machine: machine,
            filter,
            queues,
            playhead,
            last_frame,
            shown_frame: None,
            flaws_reported,
        }
    }

    pub fn run(mut self) {
        while let Some(command) = self.queues.wait_for_command() {
            match command {
                PlayerCommand::PlayAll => {
                    self.play_while(|_| true);
                    self.queues.send(PlayerMessage::End);
                }
                PlayerCommand::Move(step) => {
                    self.carry_out(step);
                    self.queues.send(PlayerMessage::Arrived(self.playhead));
                }
            }
        }
    }

    fn carry_out(&mut self, step: Move) {
        let Playhead { start, position, end, .. } = self.playhead;
        self.playhead.last_move = MoveOutcome::Arrived;
        match step {
            Move::Step => self.step(),
            Move::StepBack => {
                self.go_to(self.shown_frame.unwrap_or(start) - Duration::from_nanos(1));
            }
            Move::Play(time) => {
                self.play_to(position + time);
                self.cross_gap();
            }
            Move::PlayTo(target) => self.play_to(target),
            Move::To(target) => self.go_to(target),
            Move::ToTime(time) => self.go_to_time(&time, Duration::ZERO),
            Move::UpToTime(time) => self.go_to_time(&time, self.first_machine.interval / 2),
            Move::Forward(time) => self.go_to(position + time),
            Move::Back(time) => self.go_to(position - time),
            Move::ToShare(share) => {
                let span = end.unwrap_or(position).since(start);
                self.go_to(start + span.mul_f64(share.clamp(0.0, 1.0)));
            }
            Move::Jump(target) => self.jump(target),
            Move::ToNextEvent => {
                if self.go_to_next_event() {
                    self.playhead.last_move = MoveOutcome::AtEvent;
                }
            }
        }
    }

    /// Nobody wants to sit through the hours in which nothing was recorded.
    fn cross_gap(&mut self) {
        if self.ahead.as_ref().is_some_and(|next| self.cursor.ends_gap(next)) {
            self.step();
        }
    }

    /// Stops `short` of the time. If that is before the first frame, no frame is played.
    fn go_to_time(&mut self, time: &RecordingTime, short: Duration) {
        let target = self.moment_of(time);
        if short.is_zero() || target >= self.playhead.start + short {
            self.go_to(target - short);
        }
        if self.playhead.end.is_some_and(|end| target - short > end) {
            self.playhead.last_move = MoveOutcome::AfterTheEnd;
        } else if target <= self.playhead.start && self.is_before_start(time) {
            self.playhead.last_move = MoveOutcome::BeforeTheStart;
        }
    }

    fn is_before_start(&self, time: &RecordingTime) -> bool {
        let (Playhead { start, end, .. }, machine) = (self.playhead, &self.first_machine);
        let RecordingTime::Wall(time) = time else { return false };
        time.is_before(machine.time_of(start), end.map(|end| machine.time_of(end)))
    }

    fn moment_of(&mut self, time: &RecordingTime) -> Moment {
        self.find_start_of_pipe();
        let (Playhead { start, end, .. }, machine) = (self.playhead, &self.first_machine);
        match (time, self.cursor.recording()) {
            (RecordingTime::Offset(offset), _) => start + *offset,
            (RecordingTime::Wall(time), Some(recording)) => {
                recording.moment_at(time, machine, start, end.unwrap_or(start))
            }
            (RecordingTime::Wall(time), None) => {
                machine.moment_at(time.within(machine.time_of(start), None))
            }
        }
    }

    fn find_start_of_pipe(&mut self) {
        if !self.playhead.can_go_back && self.shown_frame.is_none() {
            self.play_while(|record| !is_frame(record));
            self.playhead.start = self.ahead.as_ref().and_then(frame_time).unwrap_or_default();
        }
    }

    /// The last frame brings all that follows it.
    fn step(&mut self) {
        self.play_while(|record| !is_frame(record));
        let Some(frame) = self.ahead.take() else { return };
        let at = frame_time(&frame).unwrap_or_default();
        self.deliver(frame);
        let until = if Some(at) == self.last_frame { Moment::NEVER } else { at };
        self.play_while(|record| !is_frame(record) && record.at().is_some_and(|at| at <= until));
    }

    fn go_to(&mut self, target: Moment) {
        let target = self.within_span(target);
        let position = self.playhead.position;
        if target >= position && target.since(position) <= LONGEST_PLAYED_THROUGH {
            self.play_to(target);
        } else {
            self.jump(target);
        }
    }

    fn within_span(&self, target: Moment) -> Moment {
        target.min(self.playhead.end.unwrap_or(Moment::NEVER)).max(self.playhead.start)
    }

    fn play_to(&mut self, target: Moment) {
        self.play_while(|record| record.at().is_none_or(|at| at <= target));
        self.playhead.position = self.playhead.position.max(self.within_span(target));
    }

    /// A pipe cannot jump, so it plays through to a later target and ignores an earlier one.
    fn jump(&mut self, target: Moment) {
        let target = self.within_span(target);
        if let Some(recording) = self.cursor.recording() {
            let chunk = recording.run_up_to(target);
            self.queues.send(PlayerMessage::Restart);
            for note in recording.notes_before(chunk).filter(|note| self.filter.lets_through(note))
            {
                self.queues.send(PlayerMessage::Record(note));
            }
            self.cursor.go_to(chunk);
            self.ahead = None;
            self.playhead.position = self.playhead.start;
        }
        self.play_to(target);
    }

    /// Returns whether there was one.
    fn go_to_next_event(&mut self) -> bool {
        let Some(recording) = self.cursor.recording() else { return self.play_to_next_event() };
        let found =
            recording.next_note(self.playhead.position, &|note| self.filter.lets_through(&note));
        found.map(|at| self.go_to(at)).is_some()
    }

    fn play_to_next_event(&mut self) -> bool {
        while let Some(record) = self.next_record() {
            let is_event = matches!(record, Record::Event(_) | Record::Conclusion(_))
                && self.filter.lets_through(&record);
            self.deliver(record);
            if is_event {
                return true;
            }
        }
        false
    }

    fn play_while(&mut self, is_due: impl Fn(&Record) -> bool) {
        while let Some(record) = self.next_record() {
            if !is_due(&record) {
                self.ahead = Some(record);
                return;
            }
            self.deliver(record);
        }
    }

    fn next_record(&mut self) -> Option<Record> {
        if self.queues.is_closed() {
            return None;
        }
        let record = self.ahead.take().or_else(|| self.cursor.next());
        self.report_new_flaws();
        if record.is_none() {
            self.playhead.end.get_or_insert(self.playhead.position);
        }
        record
    }

    fn report_new_flaws(&mut self) {
        if self.cursor.flaw_count() != self.flaws_reported {
            self.flaws_reported = self.cursor.flaw_count();
            self.queues.send(PlayerMessage::Notices(self.cursor.notices()));
        }
    }

    fn deliver(&mut self, record: Record) {
        self.playhead.position = self.playhead.position.max(record.at().unwrap_or_default());
        if let Some(at) = frame_time(&record) {
            let is_first = self.shown_frame.replace(at).is_none();
            if is_first && !self.playhead.can_go_back {
                self.playhead.start = at;
            }
        }
        if let Some(record) = self.filter.apply(record) {
            self.queues.send(PlayerMessage::Record(record));
        }
    }
}
