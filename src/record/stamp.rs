//! The stamp in each file of a folder, by which a recorder knows its own files and their order.
//!
//! It is a zstd skippable frame after the header, so every reader passes over it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::age::FolderTime;
use crate::units::{nanos, narrow};

const MAGIC: &[u8; 4] = &0x184D_2A5B_u32.to_le_bytes();
/// The header and the stamp together are shorter than this.
const FOUND_WITHIN: u64 = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    /// The id of the folder that it was written in, which a file from elsewhere does not have.
    pub folder: String,
    /// The name that it was given, which a file that someone has set aside no longer has.
    pub name: String,
    /// How long recorders had run on the folder when the file was begun. Unlike the time of day,
    /// this never steps.
    #[serde(with = "nanos")]
    pub recorded_before: Duration,
    /// The time of day at which it was begun.
    #[serde(default)]
    pub began: Timestamp,
}

impl FileStamp {
    pub fn start(&self) -> FolderTime {
        FolderTime { recorded: self.recorded_before, calendar: self.began }
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let text = serde_json::to_vec(self)?;
        let length: u32 = narrow(text.len());
        Ok([&MAGIC[..], &length.to_le_bytes(), &text].concat())
    }

    pub fn read(path: &Path) -> Option<Self> {
        let mut head = Vec::new();
        File::open(path).ok()?.take(FOUND_WITHIN).read_to_end(&mut head).ok()?;
        memchr::memmem::find_iter(&head, MAGIC).find_map(|start| {
            let (length, rest) = head[start + MAGIC.len()..].split_first_chunk()?;
            serde_json::from_slice(rest.get(..u32::from_le_bytes(*length) as usize)?).ok()
        })
    }
}
