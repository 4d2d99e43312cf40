//! A request from outside to wind up, such as Ctrl-C.

use std::sync::{Arc, OnceLock};

use super::signal::Signal;

/// The default one is never raised. Clones share their state.
#[derive(Clone, Default)]
pub struct Interrupt {
    wake: Signal,
    exit_status: Arc<OnceLock<u8>>,
}

impl Interrupt {
    /// This is raised on an interrupt. Whatever else its owner waits for may raise it too.
    pub fn signal(&self) -> &Signal {
        &self.wake
    }

    pub fn raise(&self, exit_status: u8) {
        _ = self.exit_status.set(exit_status);
        self.wake.raise();
    }

    /// The status that a shell gives for the signal, once one has come.
    pub fn exit_status(&self) -> Option<u8> {
        self.exit_status.get().copied()
    }

    /// Blocks in real time until it is raised, without being woken by anything else.
    pub fn wait(&self) -> u8 {
        *self.exit_status.wait()
    }

    pub fn is_raised(&self) -> bool {
        self.exit_status().is_some()
    }
}
