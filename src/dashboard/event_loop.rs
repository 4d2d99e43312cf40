//! The dashboard's event loop. It sleeps until there is a key or a frame, and waits for nothing
//! else: the driver, the terminal and the disk each have threads of their own.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use color_eyre::Result;

use super::frontend::{Frontend, TerminalRequest};
use super::settings::Settings;
use crate::driver::real::resident_code::release_resident_code;
use crate::runtime::{Bug, Clock, Mailbox, RealClock, Signal};
use crate::terminal::{HeldPanics, Keyboard, Notification, Terminal};
use crate::ui::{Theme, Tone};
use crate::units::Moment;

/// An error that comes sooner than this is printed without the screen having flashed.
const QUIET_START: Duration = Duration::from_millis(250);

/// By this time, the code that only the start needs has run.
const START_IS_OVER: Duration = Duration::from_secs(1);

/// Runs until the user quits or the terminal goes. `open` is called on another thread.
pub fn run<F: Frontend>(
    open: impl FnOnce(Signal) -> Result<F::Source> + Send + 'static,
    settings: Settings,
) -> Result<()> {
    let clock: Arc<dyn Clock> = Arc::new(RealClock::default());
    let wake = Signal::default();
    let notifications = Mailbox::new(wake.clone());
    let terminal = Terminal::open(Keyboard::open()?, settings.mouse, &notifications)?;
    let panics = HeldPanics::catch(&wake);
    let opened = open_in_background(clock.as_ref(), open, &wake);
    let theme = Theme::here(settings.color, settings.ascii);
    let controller = F::new(theme, settings, Arc::clone(&clock), &wake);

    let mut dashboard = Dashboard { clock, controller, terminal, notifications, opened, panics };
    let outcome = Bug::catch(|| dashboard.serve()).unwrap_or_else(|bug| Err(bug.into()));
    let closed = dashboard.close();
    outcome.and(closed)
}

pub(super) fn open_in_background<T: Send + 'static>(
    clock: &dyn Clock,
    open: impl FnOnce(Signal) -> Result<T> + Send + 'static,
    wake: &Signal,
) -> Mailbox<Result<T>> {
    let opened = Mailbox::new(wake.clone());
    let (reply, wake) = (opened.clone(), wake.clone());
    let work = Box::new(move || {
        reply.send(Bug::catch(|| open(wake)).unwrap_or_else(|bug| Err(bug.into())));
    });
    if let Err(error) = clock.spawn("open", work) {
        opened.send(Err(error.into()));
    }
    opened
}

struct Dashboard<F: Frontend> {
    clock: Arc<dyn Clock>,
    controller: F,
    terminal: Terminal,
    notifications: Mailbox<Notification>,
    opened: Mailbox<Result<F::Source>>,
    panics: HeldPanics,
}

impl<F: Frontend> Dashboard<F> {
    fn serve(&mut self) -> Result<()> {
        let wake = self.notifications.signal().clone();
        let mut quiet_until = Some(self.clock.now() + QUIET_START);
        let mut starting_until: Option<Moment> = None;
        let mut needs_drawing = true;
        // Figures that no longer change must not stay on screen. Closing gives the reason.
        while !self.controller.has_ended() {
            let wakes_seen = wake.count();
            if let Some(opened) = self.opened.take() {
                self.controller.attach(opened?);
                (quiet_until, needs_drawing) = (None, true);
                starting_until = Some(self.clock.now() + START_IS_OVER);
            }
            needs_drawing |= self.controller.pump();
            while let Some(notification) = self.notifications.take() {
                needs_drawing = true;
                if self.handle(notification)?.is_break() {
                    return Ok(());
                }
            }
            needs_drawing |= self.announce_panic();
            quiet_until.take_if(|until| self.clock.now() >= *until);
            if needs_drawing && quiet_until.is_none() {
                needs_drawing = !self.draw();
            }
            if starting_until.take_if(|until| self.clock.now() >= *until).is_some() {
                release_resident_code();
            }
            let deadline = quiet_until.or(self.controller.deadline()).unwrap_or(Moment::NEVER);
            if !self.controller.has_ended() {
                self.clock.wait(&wake, wakes_seen, deadline);
            }
        }
        Ok(())
    }

    /// Returns false if the terminal is still taking the last frame.
    fn draw(&mut self) -> bool {
        let written = self.terminal.draw(|buffer| self.controller.draw(buffer));
        written.inspect(|written| self.controller.count_output(*written)).is_some()
    }

    /// Returns whether there was one.
    fn announce_panic(&mut self) -> bool {
        let Some(message) = self.panics.take_unannounced() else { return false };
        self.controller.notify(Tone::Trouble, &format!("Internal error: {message}"));
        true
    }

    fn handle(&mut self, notification: Notification) -> Result<ControlFlow<()>> {
        let request = match notification {
            Notification::Input(input) => self.controller.input(&input),
            Notification::Resized => Some(TerminalRequest::Redraw),
            Notification::End => Some(TerminalRequest::Quit),
            Notification::Bug(bug) => return Err(bug.into()),
            Notification::Suspend => Some(TerminalRequest::Suspend),
            Notification::Resumed => self.terminal.resume().map(|()| None)?,
        };
        match request {
            Some(TerminalRequest::Quit) => return Ok(ControlFlow::Break(())),
            Some(TerminalRequest::Redraw) => self.terminal.forget(),
            Some(TerminalRequest::Suspend) => self.suspend()?,
            Some(TerminalRequest::ToggleMouse) => self.toggle_mouse(),
            Some(TerminalRequest::LeaveHost) | None => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn suspend(&mut self) -> Result<()> {
        self.controller.come_to_rest();
        if !self.terminal.suspend()? {
            let text = "The loads are stopped. There is no shell here to suspend to.";
            self.controller.notify(Tone::Plain, text);
        }
        Ok(())
    }

    fn toggle_mouse(&mut self) {
        let is_on = self.terminal.toggle_mouse();
        let text =
            if is_on { "The mouse is on." } else { "The mouse is off, so text can be selected." };
        self.controller.notify(Tone::Plain, text);
    }

    fn close(mut self) -> Result<()> {
        // The loads are told first, since a blocked terminal makes its restoration wait.
        self.controller.stop_loads();
        let is_restored = self.terminal.leave();
        let closed = self.controller.close();
        self.panics.release(is_restored);
        closed
    }
}
