//! What goes into the dashboard, and what it asks for in return.

use std::time::Duration;

use crate::sample::{Experiment, Focus, LoadId, Process, RecordingTime};
use crate::spec::LoadSpec;
use crate::units::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Ctrl(char),
    Enter,
    Esc,
    Tab,
    BackTab,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    F1,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Key(Key),
    /// A paste is kept apart from keys, so that a stray paste cannot start a load.
    Paste(String),
    Click {
        column: u16,
        row: u16,
    },
    Wheel {
        down: bool,
    },
}

/// Something that makes traffic, and so may need the user's consent on a busy GPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Load(LoadSpec),
    Change(LoadId, LoadSpec),
    Experiments(Vec<Experiment>, Focus),
    Doctor,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Playback {
    Step,
    StepBack,
    Forward(Duration),
    Back(Duration),
    /// Jumps to this share of the recording.
    Jump(f64),
    Faster,
    Slower,
    NextEvent,
    PreviousMark,
    NextMark,
    To(Moment),
    ToTime(RecordingTime),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Quit,
    Suspend,
    Redraw,
    ToggleMouse,
    /// Goes back from one host to the overview of its cluster.
    LeaveHost,
    TogglePause,
    SaveRecent,
    Start(Work),
    /// The user has agreed to load a busy GPU.
    StartOnBusy(Work),
    Stop(LoadId),
    StopAll,
    Trim(LoadId),
    /// Asks whether the process may be signalled. If it may, the user is asked next.
    ProposeSignal {
        process: Process,
        kill: bool,
    },
    Signal {
        process: Process,
        kill: bool,
    },
    Play(Playback),
}
