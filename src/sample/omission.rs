//! Detail that a recording left out so that it could go on.

use super::keyword::keywords;

keywords! {
    pub enum Omission {
        Commands = "commands",
        ProcessLists = "process-lists",
        Traces = "traces",
        Frames = "frames",
        MemoryEvents = "memory-events",
        OtherRecords = "other-records",
    }
}

impl Omission {
    /// The same sentence serves while recording and on replay.
    pub fn notice(self) -> &'static str {
        match self {
            Self::Commands => {
                "there were very many processes, so the recording has whole command lines only for \
                 the largest"
            }
            Self::ProcessLists => {
                "some lists of processes were too long to record, and read as missing"
            }
            Self::Traces => "the recording leaves out parts of the scope's trace",
            Self::Frames => {
                "the recording leaves out some frames; its traffic totals still cover their time"
            }
            Self::MemoryEvents => {
                "the recording leaves out some starts, exits and allocations of processes"
            }
            Self::OtherRecords => "the recording has lost some events or results",
        }
    }
}
