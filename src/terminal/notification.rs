//! What the terminal's threads tell the event loop.

use crate::runtime::Bug;
use crate::ui::Input;

pub enum Notification {
    Input(Input),
    Resized,
    Suspend,
    Resumed,
    /// A signal has asked the program to quit, or the terminal has gone.
    End,
    /// One of the threads has panicked.
    Bug(Bug),
}
