//! A user at a dashboard: a simulated machine, a keyboard and a window.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::dashboard::{Controller, Frontend, Opened, Settings};
use gpulinktop::model::Model;
use gpulinktop::runtime::{Clock, Signal};
use gpulinktop::sample::Source;
use gpulinktop::session::{Options, Session};
use gpulinktop::sim::{MachineFile, RunDown, Simulator, VirtualClock};
use gpulinktop::source::{LocalMachine, Replay, ReplayInput};
use gpulinktop::terminal::encode;
use gpulinktop::ui::{Depth, Glyphs, Input, Key, ScreenBuffer, Theme};
use gpulinktop::units::{Bytes, Moment, narrow};
use ratatui::layout::Size;
use unicode_width::UnicodeWidthStr;

pub const COLOR: Theme = Theme { depth: Depth::True, glyphs: Glyphs::Braille };

pub struct Setup {
    pub theme: Theme,
    pub source: Source,
    pub settings: Settings,
    pub options: Options,
    /// These keys arrive before the source has opened.
    pub typed_ahead: &'static str,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            theme: COLOR,
            source: Source::Demo,
            settings: Settings::default(),
            options: Options::default(),
            typed_ahead: "",
        }
    }
}

pub struct Desk {
    pub controller: Controller,
    pub simulator: Arc<Simulator>,
    pub clock: Arc<dyn Clock>,
    pub signal: Signal,
    pub window: Size,
    _run_down: RunDown,
}

impl Desk {
    /// `machine` is a built-in name or the text of a machine file.
    pub fn with(machine: &str, setup: Setup) -> Self {
        let file = if machine.contains('=') {
            MachineFile::parse(machine).map_err(|error| error.to_string())
        } else {
            MachineFile::load(machine).map_err(|error| error.to_string())
        };
        let (clock, signal): (Arc<dyn Clock>, _) = (VirtualClock::new(), Signal::default());
        let simulator = Simulator::new(&file.expect("a valid machine"), Arc::clone(&clock));
        let origin = LocalMachine { drivers: simulator.drivers(), label: setup.source };
        let session = Session::open(&origin, &setup.options, signal.clone());
        let mut controller =
            Controller::new(setup.theme, setup.settings, Arc::clone(&clock), &signal);
        for typed in setup.typed_ahead.chars() {
            controller.input(&key_for(typed));
        }
        controller.attach(Opened { session: session.expect("a working driver"), banner: None });
        let (window, run_down) = (Size::new(80, 24), RunDown(Arc::clone(&clock)));
        let mut desk = Self { controller, simulator, clock, signal, window, _run_down: run_down };
        desk.wait(2.2);
        desk
    }

    pub fn at(machine: &str) -> Self {
        Self::with(machine, Setup::default())
    }

    /// The targets for the terminal's output are stated for this interval.
    pub fn every_second(machine: &str) -> Self {
        let options = Options { interval: Duration::from_secs(1), ..Options::default() };
        Self::with(machine, Setup { options, ..Setup::default() })
    }

    /// Starts another dashboard at this desk, which plays a recording.
    pub fn replay(&mut self, path: &Path) -> &mut Self {
        let origin = Replay { input: ReplayInput::named(path), clock: Arc::clone(&self.clock) };
        let session = Session::open(&origin, &Options::default(), self.signal.clone());
        self.controller =
            Controller::new(COLOR, Settings::default(), Arc::clone(&self.clock), &self.signal);
        self.controller.attach(Opened { session: session.expect("a recording"), banner: None });
        self
    }

    /// Quits the dashboard, which finishes its recording, and starts another that plays it.
    pub fn close_and_replay(&mut self, path: &Path) -> &mut Self {
        let idle =
            Controller::new(COLOR, Settings::default(), Arc::clone(&self.clock), &self.signal);
        std::mem::replace(&mut self.controller, idle).close().expect("a whole recording");
        self.replay(path)
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.window = Size::new(width, height);
        self
    }

    /// Runs the event loop's part for this long on the virtual clock.
    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.run_until(self.clock.now() + Duration::from_secs_f64(seconds), |_| {})
    }

    fn run_until(&mut self, end: Moment, mut on_change: impl FnMut(&mut Self)) -> &mut Self {
        loop {
            let seen = self.signal.count();
            if self.controller.pump() {
                on_change(self);
            }
            if self.clock.now() >= end {
                return self;
            }
            self.clock.wait(&self.signal, seen, self.controller.deadline().unwrap_or(end).min(end));
        }
    }

    pub fn keys(&mut self, keys: &str) -> &mut Self {
        for typed in keys.chars() {
            self.controller.input(&key_for(typed));
        }
        self
    }

    pub fn click_on(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let (column, row) = screen
            .lines()
            .enumerate()
            .find_map(|(row, line)| Some((line[..line.find(text)?].width(), row)))
            .expect("the text is on screen");
        self.controller.input(&Input::Click { column: narrow(column), row: narrow(row) });
        self
    }

    pub fn model(&self) -> &Model {
        self.controller.model().expect("an open feed")
    }

    pub fn cells(&mut self) -> ScreenBuffer {
        let mut buffer = ScreenBuffer::blank(self.window);
        self.controller.draw(&mut buffer);
        buffer
    }

    pub fn screen(&mut self) -> String {
        text_of(&self.cells())
    }

    /// The bytes that the terminal gets in a second, if the screen is drawn whenever the event
    /// loop would draw it.
    pub fn output_rate(&mut self, seconds: u32) -> usize {
        let end = self.clock.now() + Duration::from_secs(seconds.into());
        let (mut shown, mut written) = (self.cells(), 0);
        self.run_until(end, |desk| {
            let (next, mut output) = (desk.cells(), String::new());
            encode(&shown, &next, &mut output);
            desk.controller.count_output(Bytes(output.len() as u64));
            written += output.len();
            shown = next;
        });
        written / seconds as usize
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "`{text}` is not on screen:\n{screen}");
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "`{text}` is on screen:\n{screen}");
        self
    }

    /// The specs of the user's flows that have not ended.
    pub fn running(&self) -> Vec<String> {
        let flows = self.model().flows.iter().filter(|flow| !flow.status.state.is_over());
        flows.map(|flow| flow.status.spec.to_string()).collect()
    }
}

/// A newline is Enter, and the arrows stand for their keys.
pub fn key_for(typed: char) -> Input {
    Input::Key(match typed {
        '\n' => Key::Enter,
        '\t' => Key::Tab,
        '\x1b' => Key::Esc,
        '↑' => Key::Up,
        '↓' => Key::Down,
        '←' => Key::Left,
        '→' => Key::Right,
        _ => Key::Char(typed),
    })
}

pub fn text_of(buffer: &ScreenBuffer) -> String {
    let mut text = String::new();
    for row in buffer.rows() {
        let mut cells = row.iter();
        while let Some(cell) = cells.next() {
            cell.write_to(&mut text);
            if cell.is_wide() {
                cells.next();
            }
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}
