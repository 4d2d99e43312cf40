//! The stream of a recording's records.

use std::cell::Cell;
use std::sync::Arc;

use super::filter::GpuFilter;
use super::player::{Player, Survey};
use super::queue::{PlayerCommand, PlayerMessage, PlayerQueues};
use crate::runtime::{Bug, BugReportingClock, Clock, Mailbox, Signal};
use crate::sample::Machine;
use crate::source::error::SourceError;
use crate::source::seekable::{Move, Playhead, Seekable};
use crate::source::stream::{Archive, Delivery, RecordSource};

/// It delivers nothing until it is asked to move, or for all of its records.
pub struct ReplaySource {
    first_machine: Arc<Machine>,
    clock: Arc<dyn Clock>,
    archive: Option<Arc<dyn Archive>>,
    queues: Arc<PlayerQueues>,
    bugs: Mailbox<Bug>,
    playhead: Playhead,
    notices: Vec<String>,
    moves_under_way: Cell<usize>,
    all_was_requested: bool,
}

impl ReplaySource {
    pub fn start(
        survey: Survey,
        mut filter: GpuFilter,
        archive: Option<Arc<dyn Archive>>,
        clock: Arc<dyn Clock>,
        wake: Signal,
    ) -> Result<Self, SourceError> {
        let mut first_machine = Machine::clone(&survey.machine);
        filter.narrow_machine(&mut first_machine);
        let source = Self {
            first_machine: Arc::new(first_machine),
            queues: Arc::new(PlayerQueues::new(Arc::clone(&clock), wake.clone())),
            bugs: Mailbox::new(wake),
            archive,
            clock: Arc::clone(&clock),
            playhead: survey.playhead,
            notices: survey.cursor.notices(),
            moves_under_way: Cell::new(0),
            all_was_requested: false,
        };
        let player = Player::new(survey, filter, Arc::clone(&source.queues));
        BugReportingClock { clock, bugs: source.bugs.clone() }
            .spawn("replay", Box::new(move || player.run()))
            .map_err(SourceError::Thread)?;
        Ok(source)
    }

    fn take_in(&mut self, message: PlayerMessage) -> Delivery {
        match message {
            PlayerMessage::Record(record) => Delivery::Record(record),
            PlayerMessage::Restart => Delivery::Restart,
            PlayerMessage::End => Delivery::End,
            PlayerMessage::Notices(notices) => {
                self.notices = notices;
                Delivery::ControlChanged
            }
            PlayerMessage::Arrived(playhead) => {
                self.playhead = playhead;
                *self.moves_under_way.get_mut() -= 1;
                Delivery::ControlChanged
            }
        }
    }
}

impl RecordSource for ReplaySource {
    fn first_machine(&self) -> Arc<Machine> {
        Arc::clone(&self.first_machine)
    }

    fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    fn poll(&mut self) -> Result<Option<Delivery>, SourceError> {
        if let Some(bug) = self.bugs.take() {
            return Err(bug.into());
        }
        Ok(self.queues.take_message().map(|message| self.take_in(message)))
    }

    fn deliver_all(&mut self) {
        if !std::mem::replace(&mut self.all_was_requested, true) {
            self.queues.command(PlayerCommand::PlayAll);
        }
    }

    /// A model that joins midway, after a jump, would take every running load for a new one.
    fn has_events(&self) -> bool {
        true
    }

    fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    fn seekable(&self) -> Option<&dyn Seekable> {
        Some(self)
    }

    fn archive(&self) -> Option<Arc<dyn Archive>> {
        self.archive.clone()
    }
}

impl Seekable for ReplaySource {
    fn request(&self, step: Move) {
        self.moves_under_way.set(self.moves_under_way.get() + 1);
        self.queues.command(PlayerCommand::Move(step));
    }

    fn is_settled(&self) -> bool {
        self.moves_under_way.get() == 0
    }

    fn playhead(&self) -> Playhead {
        self.playhead
    }
}

impl Drop for ReplaySource {
    fn drop(&mut self) {
        self.queues.close();
    }
}
