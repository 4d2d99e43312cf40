//! How the CPU writes and reads GPU memory: piece by piece, through pinned scratch buffers.
//!
//! The pieces use two of them in turn, so that one piece crosses the link while the CPU works on
//! another. They are separate allocations, since the CPU is kept off any that a GPU is using.

use super::buffer_range::{BufferRange, READING, WRITING};
use super::early_end::{FlowResult, OrFail};
use super::resources::{DeviceStream, FlowResources, StreamWork};
use crate::driver::cuda::{CopyKind, Transfer};
use crate::driver::{Address, Content};
use crate::load::sizing::SCRATCH_BUFFERS;
use crate::units::Bytes;

/// A scratch buffer may still hold the very pattern that is expected, from when it was sent. This
/// much of it is overwritten before each download, so that a copy that does nothing is caught.
const SPOILED_SIZE: Bytes = Bytes(64);
const SPOILED: Content = Content::Filled(0x5a);

#[derive(Clone, Copy)]
pub(super) struct Scratch(pub [Address; SCRATCH_BUFFERS]);

#[derive(Clone, Copy)]
pub(super) struct Staging {
    /// This stream is on the GPU that has the memory.
    pub stream: DeviceStream,
    pub scratch: Scratch,
}

/// A part of a GPU's buffer, and the scratch buffer that it passes through.
#[derive(Clone, Copy)]
struct Piece {
    on_gpu: Address,
    in_scratch: Address,
    size: Bytes,
    content: Content,
}

/// A range of a GPU's buffer, with what it is to hold.
pub(super) struct StagedRange<'a> {
    resources: &'a FlowResources<'a>,
    stream: DeviceStream,
    pieces: Vec<Piece>,
}

impl<'a> StagedRange<'a> {
    /// `content` describes the whole buffer, which begins at `start`.
    pub fn new(
        resources: &'a FlowResources<'a>,
        staging: Staging,
        start: Address,
        range: BufferRange,
        content: Content,
    ) -> Self {
        let in_turn = staging.scratch.0.into_iter().cycle();
        let pieces = (range.pieces(resources.task.plan.scratch_size).zip(in_turn))
            .map(|(BufferRange { offset, size }, in_scratch)| Piece {
                on_gpu: start + offset,
                in_scratch,
                size,
                content: content.at(offset),
            })
            .collect();
        Self { resources, stream: staging.stream, pieces }
    }

    pub fn write(&self) -> FlowResult<()> {
        self.pieces.first().map_or(Ok(()), |first| self.compose(first))?;
        for (index, piece) in self.pieces.iter().enumerate() {
            self.resources.task.check_stop()?;
            let upload = self.start_upload(piece)?;
            let composed = self.pieces.get(index + 1).map_or(Ok(()), |next| self.compose(next));
            upload.wait()?;
            composed?;
        }
        Ok(())
    }

    pub fn is_intact(&self) -> FlowResult<bool> {
        self.pieces.first().map_or(Ok(()), |first| self.start_download(first)?.wait())?;
        for (index, piece) in self.pieces.iter().enumerate() {
            self.resources.task.check_stop()?;
            let next = self.pieces.get(index + 1);
            let download = next.map(|next| self.start_download(next)).transpose()?;
            let has_arrived = self.has_arrived(piece);
            // The caller may free the buffer, so no answer is given while a copy still reads it.
            download.map_or(Ok(()), StreamWork::wait)?;
            if !has_arrived? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn compose(&self, piece: &Piece) -> FlowResult<()> {
        let task = self.resources.task;
        task.expect_work(WRITING, piece.size);
        task.drivers.host.write(piece.in_scratch, piece.size, piece.content).or_fail(WRITING)
    }

    fn has_arrived(&self, piece: &Piece) -> FlowResult<bool> {
        let host = &self.resources.task.drivers.host;
        host.holds(piece.in_scratch, piece.size, piece.content).or_fail(READING)
    }

    fn start_upload(&self, piece: &Piece) -> FlowResult<StreamWork<'a>> {
        let Piece { on_gpu: to, in_scratch: from, size, .. } = *piece;
        self.start_copy(Transfer { kind: CopyKind::HostToDevice, to, from, size }, WRITING)
    }

    fn start_download(&self, piece: &Piece) -> FlowResult<StreamWork<'a>> {
        let Piece { on_gpu: from, in_scratch: to, size, .. } = *piece;
        let host = &self.resources.task.drivers.host;
        host.write(to, size.min(SPOILED_SIZE), SPOILED).or_fail(READING)?;
        self.start_copy(Transfer { kind: CopyKind::DeviceToHost, to, from, size }, READING)
    }

    fn start_copy(&self, transfer: Transfer, activity: &'static str) -> FlowResult<StreamWork<'a>> {
        self.resources.start_work(self.stream, activity, transfer.size, |stream| {
            self.resources.cuda().copy(transfer, stream).or_fail(activity)
        })
    }
}
