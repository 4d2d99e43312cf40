//! Opens the dashboard on the source that the command line chose.

use color_eyre::Result;

use super::error::SUCCESS;
use super::setup::Setup;
use crate::collect::Selection;
use crate::dashboard::{self, Controller, Opened, Settings};
use crate::runtime::Signal;
use crate::sample::TroubleKind;
use crate::session::{Options, Session, SessionError};
use crate::sim::{DEFAULT_MACHINE, MachineFile};
use crate::source::{SimulatedMachine, SourceError};
use crate::ui::LocalZone;

const NO_GPU: &str = "No NVIDIA GPU or driver was found here, so this is a simulated machine.";

pub fn run(setup: Setup) -> Result<u8> {
    let settings = settings(&setup);
    dashboard::run::<Controller>(move |wake| open(&setup, wake), settings)?;
    Ok(SUCCESS)
}

pub fn settings(setup: &Setup) -> Settings {
    Settings {
        ascii: setup.ascii,
        color: setup.color,
        zone: LocalZone::here(),
        from: setup.from.clone(),
        mouse: setup.mouse,
        read_only: setup.options.read_only,
        allow_busy: setup.allow_busy,
        loads: setup.loads.clone(),
        presets: setup.presets.clone(),
    }
}

fn open(setup: &Setup, wake: Signal) -> Result<Opened> {
    match Session::open(setup.origin.as_ref(), &setup.options, wake.clone()) {
        // A broken driver is an error. Only a machine with nothing of NVIDIA's gets the demo.
        Err(SessionError::Source(SourceError::Driver(trouble)))
            if trouble.kind == TroubleKind::NoDevice =>
        {
            open_demo(setup, wake)
        }
        session => Ok(Opened { session: session?, banner: None }),
    }
}

fn open_demo(setup: &Setup, wake: Signal) -> Result<Opened> {
    let demo = SimulatedMachine(MachineFile::load(DEFAULT_MACHINE)?);
    // The GPUs that were asked for are not the demo's.
    let options = Options { gpus: Selection::default(), ..setup.options.clone() };
    Ok(Opened { session: Session::open(&demo, &options, wake)?, banner: Some(NO_GPU.to_owned()) })
}
