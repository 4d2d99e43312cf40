//! `topo`: prints how the machine is wired.

use std::io;
use std::time::Duration;

use color_eyre::Result;

use super::error::{SUCCESS, bad_input};
use super::interrupt::watch_signals;
use super::output::is_read;
use super::setup::Setup;
use super::watch::watch;
use crate::export::{Format, Heading, write_topo};
use crate::model::{Gpu, Model};
use crate::session::{Options, Session};
use crate::source::Move;
use crate::ui::{ColorChoice, Glyphs, Theme};
use crate::units::Moment;

const SETTLING_TIME: Duration = Duration::from_millis(150);

pub fn run(setup: &Setup, format: Format) -> Result<u8> {
    if !setup.loads.is_empty() {
        return Err(bad_input(
            "`topo` shows wiring, not traffic; use --load with `stat` or `bench`",
        ));
    }
    let interrupt = watch_signals()?;
    // A thorough frame waits for network ports that are slow to answer.
    let options = Options { thorough: true, ..setup.options.clone() };
    let watched = watch(setup, &options, &interrupt, |session| Ok(latest_wiring(session)))?;
    let heading = Heading::of(&watched.gathered).interrupted(interrupt.is_raised());
    let ascii = Theme::here(ColorChoice::Never, setup.ascii).glyphs == Glyphs::Ascii;
    is_read(write_topo(&mut io::stdout().lock(), format, &heading, &watched.gathered, ascii))?;
    watched.recorded?;
    Ok(SUCCESS)
}

fn latest_wiring(session: &mut Session) -> Model {
    session.keep_recording();
    if session.seekable().is_some() {
        session.seek(Move::Jump(Moment::NEVER));
    } else if session.next_frame() && session.model.gpus.iter().any(may_have_trained_down) {
        // It takes two readings under load to tell such a link from one that is waking up.
        for _ in 0..2 {
            session.clock().sleep(SETTLING_TIME);
            session.resample();
        }
    }
    session.model.clone()
}

fn may_have_trained_down(gpu: &Gpu) -> bool {
    let links = gpu.frame.pcie_link.ok().zip(gpu.info.best_link.ok());
    gpu.frame.full_performance == Ok(true)
        && links.is_some_and(|(now, best)| now.generation < best.generation)
}
