//! A program in a pseudo-terminal, and the screen that its output makes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_mins(1);
const LOOK_EVERY: Duration = Duration::from_millis(10);

fn side(cells: u16) -> NonZeroU16 {
    NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN)
}

struct Line {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
}

pub struct Pty {
    /// `None` after a hang-up.
    line: Option<Line>,
    child: Box<dyn Child + Send + Sync>,
    parser: vt100::Parser,
    /// The program's own end, for looking at its modes.
    pub device: File,
    /// The working directory and the home.
    pub folder: TempDir,
}

impl Pty {
    pub fn start(folder: TempDir, program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let pair =
            native_pty_system().openpty(PtySize::default()).expect("a working pseudo-terminal");
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(folder.path());
        command.env_clear();
        command.env("PATH", std::env::var_os("PATH").expect("a working pseudo-terminal"));
        command.env("HOME", folder.path());
        command.env("TERM", "xterm-256color");
        command.env("LANG", "C.UTF-8");
        let child = pair.slave.spawn_command(command).expect("a working pseudo-terminal");
        let name = pair.master.tty_name().expect("a working pseudo-terminal");
        let device = File::options()
            .read(true)
            .custom_flags(libc::O_NOCTTY)
            .open(name)
            .expect("a working pseudo-terminal");

        let (mut reader, (sender, output)) =
            (pair.master.try_clone_reader().expect("a working pseudo-terminal"), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                if sender.send(bytes[..count].to_vec()).is_err() {
                    break;
                }
            }
        });
        let line = Line {
            keyboard: pair.master.take_writer().expect("a working pseudo-terminal"),
            master: pair.master,
            output,
        };
        Self {
            line: Some(line),
            child,
            parser: vt100::Parser::new(side(24), side(80), 0),
            device,
            folder,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn keys(&mut self, keys: &str) -> &mut Self {
        self.line
            .as_mut()
            .expect("a working pseudo-terminal")
            .keyboard
            .write_all(keys.as_bytes())
            .expect("a working pseudo-terminal");
        self
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.parser.screen_mut().set_size(side(rows), side(cols));
        self.line
            .as_ref()
            .expect("a working pseudo-terminal")
            .master
            .resize(PtySize { rows, cols, ..PtySize::default() })
            .expect("a working pseudo-terminal");
        self
    }

    /// Writes on the screen behind the program's back.
    pub fn scribble(&mut self, text: &str) -> &mut Self {
        self.parser.process(text.as_bytes());
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a working pseudo-terminal")
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        let pid = Pid::from_raw(self.pid().cast_signed()).expect("a working pseudo-terminal");
        kill_process(pid, signal).expect("a working pseudo-terminal");
        self
    }

    /// The reading thread lets go of its end with the next output.
    pub fn hang_up(&mut self) -> &mut Self {
        self.line = None;
        self
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(
                Instant::now() < deadline,
                "waited in vain for {what}:\n{}",
                self.screen().contents()
            );
            match self.line.as_ref().map(|line| line.output.recv_timeout(LOOK_EVERY)) {
                Some(Ok(bytes)) => self.parser.process(&bytes),
                _ => std::thread::park_timeout(LOOK_EVERY),
            }
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |pty| pty.screen().contents().contains(text))
    }

    #[track_caller]
    pub fn exits_with(&mut self, code: u32) -> &mut Self {
        self.until("the exit", |pty| {
            pty.child.try_wait().expect("a working pseudo-terminal").is_some()
        });
        let status = self.child.wait().expect("a working pseudo-terminal");
        assert_eq!(
            (status.exit_code(), status.signal()),
            (code, None),
            "{}",
            self.screen().contents()
        );
        self
    }

    pub fn is_cooked(&self) -> bool {
        let modes = LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
        tcgetattr(&self.device).expect("a working pseudo-terminal").local_modes.contains(modes)
    }

    #[track_caller]
    pub fn is_restored(&mut self) -> &mut Self {
        self.until("the terminal to be restored", |pty| {
            let screen = pty.screen();
            let taken =
                screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste();
            !taken
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
                && pty.is_cooked()
        })
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.child.kill();
        }
    }
}
