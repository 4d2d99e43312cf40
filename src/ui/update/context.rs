//! What every action is applied to, and the steps that several kinds of action share.

use crate::sample::GpuId;
use crate::ui::layout::Scroll;
use crate::ui::state::{Notice, Overlay, Sheet, Tone, UiState};
use crate::ui::view::View;

pub const ROWS_IN_A_PAGE: isize = 8;

pub struct Update<'a> {
    pub state: &'a mut UiState,
    pub view: View<'a>,
}

impl Update<'_> {
    pub(super) fn open(&mut self, sheet: Sheet) {
        self.state.overlay = Some(Overlay::Sheet(sheet, Scroll::default()));
    }

    pub(super) fn index_of(&self, id: GpuId) -> Option<usize> {
        self.view.model.gpus.iter().position(|gpu| gpu.id() == id)
    }

    /// Tells the user why a key does nothing, and returns `None` for the caller to pass on.
    pub(super) fn refuse<T>(&mut self, why: &str) -> Option<T> {
        self.state.notice = Some(Notice::new(Tone::Trouble, why.to_owned()));
        None
    }

    /// Refuses if this run may make no traffic.
    pub(super) fn require_loads(&mut self) -> Option<()> {
        let View { status, model, .. } = self.view;
        if status.replay.is_some() {
            self.refuse("This is a recording, so nothing can be started.")
        } else if status.read_only {
            self.refuse("Loads are off, because of --read-only.")
        } else if let Some(failure) = &model.frame.loads.disabled {
            self.refuse(&format!("Loads are disabled: {failure}"))
        } else {
            Some(())
        }
    }

    /// The selected GPU, if it may be loaded.
    pub(super) fn gpu_to_load(&mut self) -> Option<GpuId> {
        self.require_loads()?;
        Some(self.state.selected_gpu(self.view.model)?.id())
    }
}
