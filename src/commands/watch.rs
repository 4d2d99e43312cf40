//! The frame around every command that prints, so that an interrupt, a damaged recording and a
//! failed one mean the same in each.

use color_eyre::Result;

use super::error::bad_input;
use super::output::say;
use super::setup::Setup;
use crate::record::RecorderNews;
use crate::runtime::Interrupt;
use crate::session::{Options, Session, SessionError};
use crate::source::{Move, MoveOutcome, Seekable};
use crate::units::rough_duration;

/// What a command gathered, and how its session ended.
#[must_use]
pub struct Watched<T> {
    pub gathered: T,
    /// Results are worth more than a recording of them, so a command prints before it looks at this.
    pub recorded: Result<(), SessionError>,
}

/// Opens the source, lets `gather` run it, and then stops the loads and finishes the recording.
/// The recording is provisional, so that a command which fails to start overwrites nothing.
pub fn watch<T>(
    setup: &Setup,
    options: &Options,
    interrupt: &Interrupt,
    gather: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<Watched<T>> {
    let options = Options { eager: false, provisional: true, ..options.clone() };
    let mut session =
        Session::open_interruptible(setup.origin.as_ref(), &options, interrupt, announce)?;
    let gathered = go_to_start(&mut session, setup).and_then(|()| gather(&mut session));
    session.notices().iter().for_each(|notice| setup.say(notice));
    match session.close() {
        // Nothing that was gathered from a source which broke down can be trusted.
        Err(error @ SessionError::Source(_)) => Err(error.into()),
        recorded => Ok(Watched { gathered: gathered?, recorded }),
    }
}

/// Seeks to `--from`, so that the command's first frame is the one nearest to it.
fn go_to_start(session: &mut Session, setup: &Setup) -> Result<()> {
    let Some(from) = setup.from.clone() else { return Ok(()) };
    session.seek(Move::UpToTime(from));
    match session.seekable().map(Seekable::playhead) {
        Some(playhead) if playhead.last_move == MoveOutcome::AfterTheEnd => {
            Err(bad_input(format!(
                "no interval of the recording lies after --from; it is {} long, and ends at {:.0}",
                rough_duration(playhead.position.since(playhead.start)),
                session.model.machine.time_of(playhead.position)
            )))
        }
        Some(playhead) if playhead.last_move == MoveOutcome::BeforeTheStart => {
            let start = session.model.machine.time_of(playhead.start);
            setup.say(&format!("the recording starts only at {start:.0}, which is after --from"));
            Ok(())
        }
        _ => Ok(()),
    }
}

fn announce(news: &RecorderNews) {
    say(&news.to_string());
}
