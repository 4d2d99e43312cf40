//! Why another host gives no records.

use serde::{Deserialize, Serialize};

use super::keyword::keywords;
use super::text::Text;

keywords! {
    pub enum HostTroubleKind {
        Unreachable = "unreachable",
        /// The host does not let this user in without a prompt.
        Denied = "denied",
        HostKey = "host-key",
        Slow = "slow",
        NoBinary = "no-binary",
        Architecture = "architecture",
        Version = "version",
        /// gpulinktop ran there, and would not or could not do what was asked.
        Refused = "refused",
        NoDriver = "no-driver",
        /// What the host sends cannot be read, or is beyond the limits.
        Garbled = "garbled",
        /// The connection worked, and then ended.
        Lost = "lost",
        NotRecorded = "unrecorded",
        /// A saved report on it covers less than was asked for.
        Incomplete = "incomplete",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}\n{remedy}")]
pub struct HostTrouble {
    pub kind: HostTroubleKind,
    pub cause: Text,
    pub remedy: Text,
}

impl HostTrouble {
    /// This is the remedy where nothing better is known.
    pub const TRY_IT_THERE: &str = "Run the same command on that host alone to see more.";

    pub fn new(kind: HostTroubleKind, cause: impl Into<Text>, remedy: impl Into<Text>) -> Self {
        Self { kind, cause: cause.into(), remedy: remedy.into() }
    }

    /// What ssh and Slurm print names hosts, users and paths.
    pub fn redacted(self) -> Self {
        Self { cause: format!("The cause is redacted ({}).", self.kind).into(), ..self }
    }
}
