//! Lists of hosts as Slurm and pdsh write them, such as `r[1-2]n[08-10],x`.
//!
//! The crates for this expand a list before its size can be checked, and do not fold one.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::host_name::{HostName, HostNameError};
use crate::sample::{Text, grouped};

const LONGEST_TEXT: usize = 256 * 1024;
/// An error repeats at most this many characters of the list.
const MOST_CHARACTERS_SHOWN: usize = 60;
/// A name has room for no more ranges than this, and each one costs a copy of every name.
const MOST_RANGES_IN_A_NAME: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostListError {
    #[error("name at least one host, as in n[01-16],gpu7")]
    Empty,
    #[error(
        "that is more than the limit of {} hosts; watch a part, or use `serve` with Prometheus",
        HostList::MOST_HOSTS
    )]
    TooMany,
    #[error("the brackets in `{0}` do not pair up")]
    UnpairedBracket(Text),
    #[error("`{0}` is not a number or a rising range, as in 7 or 01-16")]
    BadRange(Text),
    #[error(transparent)]
    Name(#[from] HostNameError),
}

/// It has at least one host, and none twice. They are in the order in which they were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostList(Vec<HostName>);

impl HostList {
    pub const MOST_HOSTS: usize = 1024;

    pub fn into_names(self) -> Vec<HostName> {
        self.0
    }
}

impl FromStr for HostList {
    type Err = HostListError;

    fn from_str(text: &str) -> Result<Self, HostListError> {
        if text.len() > LONGEST_TEXT {
            return Err(HostListError::TooMany);
        }
        let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
        let mut written = 0;
        for pattern in patterns_in(text.trim_start_matches('\u{feff}')) {
            for name in expand(pattern)? {
                // A host file repeats each host once for each of its slots, but not without end.
                written += 1;
                if seen.insert(name.to_lowercase()) {
                    names.push(name.parse()?);
                }
            }
            if names.len() > Self::MOST_HOSTS || written > LONGEST_TEXT {
                return Err(HostListError::TooMany);
            }
        }
        if names.is_empty() { Err(HostListError::Empty) } else { Ok(Self(names)) }
    }
}

/// Commas and white space separate hosts, except inside brackets.
fn patterns_in(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    let parts = text.split(move |character: char| {
        is_in_brackets = character == '[' || (is_in_brackets && character != ']');
        !is_in_brackets && (character == ',' || character.is_whitespace())
    });
    parts.filter(|part| !part.is_empty())
}

fn shown(text: &str) -> Text {
    text.chars().take(MOST_CHARACTERS_SHOWN).collect::<String>().into()
}

fn expand(pattern: &str) -> Result<Vec<String>, HostListError> {
    let unpaired = || HostListError::UnpairedBracket(shown(pattern));
    if pattern.matches('[').count() > MOST_RANGES_IN_A_NAME {
        return Err(HostNameError::TooLong.into());
    }
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(unpaired)?;
        let numbers = numbers_in(ranges, HostList::MOST_HOSTS / names.len())?;
        names = every_pairing(&names, before, &numbers)?;
        rest = after;
    }
    if rest.contains(']') {
        return Err(unpaired());
    }
    every_pairing(&names, rest, &[String::new()])
}

fn every_pairing(
    starts: &[String],
    between: &str,
    ends: &[String],
) -> Result<Vec<String>, HostListError> {
    if between.len() > HostName::LONGEST {
        return Err(HostNameError::TooLong.into());
    }
    let pairs =
        starts.iter().flat_map(|start| ends.iter().map(move |end| [start, between, end].concat()));
    Ok(pairs.collect())
}

/// Each number is padded to the width of the first in its range.
fn numbers_in(ranges: &str, most: usize) -> Result<Vec<String>, HostListError> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.trim().len();
        let (first, last) = (number(first).zip(number(last)))
            .filter(|(first, last)| first <= last)
            .ok_or_else(|| HostListError::BadRange(shown(range)))?;
        if last - first >= (most - numbers.len()) as u64 {
            return Err(HostListError::TooMany);
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

fn number(text: &str) -> Option<u64> {
    const MOST_DIGITS: usize = 19;
    let digits = text.trim();
    let is_plain = digits.len() <= MOST_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain)
}

/// A name, cut around its last number.
struct NumberedName<'a> {
    start: &'a str,
    digits: &'a str,
    end: &'a str,
}

impl<'a> NumberedName<'a> {
    fn of(name: &'a str) -> Self {
        let (numbered, end) =
            name.split_at(name.trim_end_matches(|c: char| !c.is_ascii_digit()).len());
        let (start, digits) =
            numbered.split_at(numbered.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        Self { start, digits, end }
    }

    fn is_followed_by(&self, next: &Self) -> bool {
        let width = self.digits.len();
        number(self.digits).is_some_and(|own| format!("{:0width$}", own + 1) == next.digits)
    }
}

/// Writes names as a list that `--hosts` reads: `n[01-06,08],x`.
pub fn fold_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let cut = names.into_iter().map(NumberedName::of);
    let families = grouped(cut.map(|name| ((name.start, name.end, name.digits.is_empty()), name)));
    let folded = families.iter().map(|family| fold_family(&family.members));
    folded.collect::<Vec<_>>().join(",")
}

/// The names differ only in their numbers.
fn fold_family(names: &[NumberedName<'_>]) -> String {
    let NumberedName { start, digits, end } = names[0];
    if names.len() == 1 || digits.is_empty() {
        return [start, digits, end].concat();
    }
    let runs = names.chunk_by(NumberedName::is_followed_by).map(|run| match run {
        [first, .., last] => format!("{}-{}", first.digits, last.digits),
        _ => run[0].digits.to_owned(),
    });
    format!("{start}[{}]{end}", runs.collect::<Vec<_>>().join(","))
}
