//! The name by which a host is reached.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::sample::Text;

/// These are for `user@host`, IPv6 addresses and `pod/name`. A shell gives none of them a meaning.
const PUNCTUATION: &str = "._-@:/";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostNameError {
    #[error("a host's name must start with a letter or a digit, and `{0}` does not")]
    BadStart(Text),
    #[error("`{name}` holds `{found}`; a host's name has only letters, digits and {PUNCTUATION}")]
    BadCharacter { name: Text, found: Text },
    #[error("a host's name has at most {} characters", HostName::LONGEST)]
    TooLong,
}

/// No program can take one for an option, and no shell for a command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(String);

impl HostName {
    pub const LONGEST: usize = 200;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What stands for the host at this place in a list, under `--redact`.
    pub fn alias(position: usize) -> Self {
        Self(format!("redacted-{}", position + 1))
    }

    /// No two hosts have the same one, since a name cannot hold `%`.
    pub fn as_file_name(&self) -> String {
        self.0.replace('/', "%")
    }
}

impl FromStr for HostName {
    type Err = HostNameError;

    fn from_str(name: &str) -> Result<Self, HostNameError> {
        if name.len() > Self::LONGEST {
            return Err(HostNameError::TooLong);
        }
        let is_foreign = |c: &char| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(*c);
        if let Some(found) = name.chars().find(is_foreign) {
            let found = found.escape_debug().to_string().into();
            return Err(HostNameError::BadCharacter { name: name.into(), found });
        }
        // ssh would hand the host part of `user@-x` to a ProxyCommand as an option.
        let starts_well = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric()) || part.starts_with("::")
        };
        if !name.split('@').all(starts_well) {
            return Err(HostNameError::BadStart(name.into()));
        }
        Ok(Self(name.to_owned()))
    }
}

impl TryFrom<String> for HostName {
    type Error = HostNameError;

    fn try_from(name: String) -> Result<Self, HostNameError> {
        name.parse()
    }
}

impl From<&HostName> for Text {
    fn from(name: &HostName) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
