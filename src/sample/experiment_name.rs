//! The names under which results and conclusions are reported.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::experiment::Experiment;
use super::keyword::Keyword;
use super::text::Text;

/// What a result or a conclusion belongs to. Recordings, baselines and exports hold it as a word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Text", into = "String")]
pub enum ExperimentName {
    /// One of the experiments that `bench` and the Lab offer.
    Offered(Experiment),
    /// The doctor's test copies.
    Doctor,
    /// The user's own specs.
    OwnLoads,
    /// A file from another version may hold other names, and their results are still shown.
    Unknown(Text),
}

impl ExperimentName {
    pub fn word(&self) -> &str {
        match self {
            Self::Offered(experiment) => experiment.word(),
            Self::Doctor => "doctor",
            Self::OwnLoads => "load",
            Self::Unknown(word) => word,
        }
    }

    /// The experiment whose layout suits these results. Any spelling that `bench` accepts counts.
    pub fn shown_as(&self) -> Option<Experiment> {
        self.word().parse().ok()
    }
}

impl From<Experiment> for ExperimentName {
    fn from(experiment: Experiment) -> Self {
        Self::Offered(experiment)
    }
}

/// Only the exact spelling is recognised, so that every name is written back as it was read.
impl From<Text> for ExperimentName {
    fn from(word: Text) -> Self {
        let offered = Experiment::ALL.iter().copied().map(Self::Offered);
        let mut known = offered.chain([Self::Doctor, Self::OwnLoads]);
        known.find(|name| name.word() == &*word).unwrap_or(Self::Unknown(word))
    }
}

impl From<ExperimentName> for String {
    fn from(name: ExperimentName) -> Self {
        name.word().to_owned()
    }
}

impl fmt::Display for ExperimentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn known_and_unknown_names_are_written_back_as_they_were_read() {
        for (word, name) in [
            ("first-touch", ExperimentName::Offered(Experiment::FirstTouch)),
            ("doctor", ExperimentName::Doctor),
            ("load", ExperimentName::OwnLoads),
            ("multicast", ExperimentName::Unknown("multicast".into())),
            ("Quick", ExperimentName::Unknown("Quick".into())),
        ] {
            assert_eq!(serde_json::from_value::<ExperimentName>(json!(word)).unwrap(), name);
            assert_eq!(json!(name), json!(word));
        }
    }
}
