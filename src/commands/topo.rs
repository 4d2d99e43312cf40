//! `topo`: prints how the machine is wired.

use std::io;

use super::setup::Setup;
use super::{Error, say};
use crate::driver::Signal;
use crate::export::{Format, write_topo};
use crate::model::Model;
use crate::ui::{ColorChoice, Glyphs, Theme};

pub fn run(setup: &Setup, format: Format) -> Result<u8, Error> {
    if !setup.loads.is_empty() {
        return Err(Error::Usage(
            "`topo` shows wiring, not traffic; use --load with `stat` or `bench`".into(),
        ));
    }
    let ascii = Theme::here(ColorChoice::Never, setup.ascii).glyphs == Glyphs::Ascii;
    let print = |model: &Model| write_topo(&mut io::stdout().lock(), format, model, ascii);
    if let Some(path) = setup.replay() {
        let mut player = setup.open_player(path)?;
        player.seek(player.span().1);
        player.notices().iter().for_each(|notice| say(notice));
        print(&player.model)?;
    } else {
        let mut session = setup.open_session(&setup.options, Signal::default())?;
        session.next_frame();
        let printed = print(&session.model);
        session.close().map_err(Error::Failed)?;
        printed?;
    }
    Ok(0)
}
