//! The optional config file. It sets defaults and names loads, and can never start one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Value};

use super::cli::{ColorChoice, FlagValueError, SharedOptions, parse_interval};
use crate::collect::{Selection, SelectionSyntaxError, SourceChoice};
use crate::doctor::{ExpectationError, Expectations, IgnoredFindings, UnknownFinding};
use crate::sample::{Text, canonical_word};
use crate::spec::{LoadSpec, NamedLoad, SpecError};
use crate::textfile::{AtLine, LARGEST_TOML_FILE, TextFileError, TomlError, parse_toml, read_text};

/// An error repeats at most this many characters of what `--load` was given.
const MOST_CHARACTERS_SHOWN: usize = 60;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("config file {}: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: TextFileError },
    #[error("config file {}: {cause}", .path.display())]
    Invalid { path: PathBuf, cause: Box<AtLine<ConfigMistake>> },
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigMistake {
    #[error(transparent)]
    Toml(#[from] TomlError),
    #[error(transparent)]
    Interval(#[from] FlagValueError),
    #[error(transparent)]
    Gpus(#[from] SelectionSyntaxError),
    #[error("expect: {0}")]
    Expect(#[from] ExpectationError),
    #[error("ignore: {0}")]
    Ignore(#[from] UnknownFinding),
    #[error("the load `{name}`: a name must not be empty or hold `:`, which marks a spec")]
    LoadName { name: String },
    #[error("the load `{name}`: {cause}")]
    LoadSpec { name: String, cause: SpecError },
}

/// What `--load` was given is neither a spec nor the name of a load.
#[derive(Debug, thiserror::Error)]
#[error("--load {shown}: {cause}{}", names_hint(.suggested_names))]
pub struct LoadFlagError {
    shown: String,
    cause: Box<SpecError>,
    suggested_names: Vec<String>,
}

fn names_hint(names: &[String]) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!("; the config file names {}", names.join(", "))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ConfigKeys {
    interval: Option<Spanned<Value>>,
    gpus: Option<Spanned<Value>>,
    pcie_source: Option<SourceChoice>,
    color: Option<ColorChoice>,
    ascii: Option<bool>,
    mouse: Option<bool>,
    read_only: Option<bool>,
    redact: Option<bool>,
    expect: Option<Spanned<Value>>,
    ignore: Option<Spanned<Value>>,
    #[serde(default)]
    loads: BTreeMap<String, Spanned<String>>,
}

#[derive(Default)]
pub struct Config {
    pub(super) defaults: SharedOptions,
    pub loads: Vec<NamedLoad>,
    pub expectations: Expectations,
    pub ignored: IgnoredFindings,
}

impl Config {
    /// A file that was named must exist; the usual one need not.
    pub fn load(named: Option<&Path>) -> Result<Self, ConfigError> {
        let path = named.map(Path::to_owned).or_else(|| usual_path().filter(|path| path.exists()));
        let Some(path) = path else { return Ok(Self::default()) };
        match read_text(&path, LARGEST_TOML_FILE) {
            Ok(text) => Self::parse(&text)
                .map_err(|cause| ConfigError::Invalid { path, cause: cause.into() }),
            Err(cause) => Err(ConfigError::Unreadable { path, cause }),
        }
    }

    pub fn parse(text: &str) -> Result<Self, AtLine<ConfigMistake>> {
        let keys: ConfigKeys = parse_toml(text).map_err(AtLine::convert)?;
        let defaults = SharedOptions {
            interval: parse_as_flag(text, keys.interval, parse_interval)?,
            gpus: parse_as_flag(text, keys.gpus, str::parse::<Selection>)?,
            pcie_source: keys.pcie_source,
            color: keys.color,
            ascii: keys.ascii,
            no_mouse: keys.mouse.map(|mouse| !mouse),
            read_only: keys.read_only,
            redact: keys.redact,
            ..SharedOptions::default()
        };
        let mut loads = Vec::new();
        for (name, spec) in &keys.loads {
            let parsed = parse_named_load(name, spec.get_ref())
                .map_err(|mistake| AtLine::new(text, spec.span().start, mistake))?;
            loads.push(NamedLoad { name: Text::from(name).to_string(), spec: parsed });
        }
        let expectations = parse_as_flag(text, keys.expect, str::parse::<Expectations>)?;
        let ignored = parse_as_flag(text, keys.ignore, str::parse::<IgnoredFindings>)?;
        Ok(Self {
            defaults,
            loads,
            expectations: expectations.unwrap_or_default(),
            ignored: ignored.unwrap_or_default(),
        })
    }

    /// Reads what `--load` was given, which is the name of a load or a spec.
    pub fn resolve(&self, text: &str) -> Result<LoadSpec, LoadFlagError> {
        let wanted = canonical_word(text);
        if let Some(load) = self.loads.iter().find(|load| load.name == wanted) {
            return Ok(load.spec.clone());
        }
        let was_meant_as_spec = text.contains(':');
        text.parse().map_err(|cause| LoadFlagError {
            shown: text.chars().take(MOST_CHARACTERS_SHOWN).collect(),
            cause: Box::new(cause),
            suggested_names: if was_meant_as_spec { Vec::new() } else { self.load_names() },
        })
    }

    fn load_names(&self) -> Vec<String> {
        self.loads.iter().map(|load| load.name.clone()).collect()
    }
}

fn usual_path() -> Option<PathBuf> {
    let folder = absolute_path_in("XDG_CONFIG_HOME")
        .or_else(|| absolute_path_in("HOME").map(|home| home.join(".config")))?;
    Some(folder.join("gpulinktop/config.toml"))
}

fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn parse_named_load(name: &str, spec: &str) -> Result<LoadSpec, ConfigMistake> {
    if name.is_empty() || name.contains(':') {
        return Err(ConfigMistake::LoadName { name: name.to_owned() });
    }
    spec.parse().map_err(|cause| ConfigMistake::LoadSpec { name: name.to_owned(), cause })
}

/// Reads a value of the file `text` with the parser of the flag that it sets a default for.
fn parse_as_flag<T, E: Into<ConfigMistake>>(
    text: &str,
    value: Option<Spanned<Value>>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, AtLine<ConfigMistake>> {
    let Some(value) = value else { return Ok(None) };
    match parse(&as_typed(value.get_ref())) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(cause) => Err(AtLine::new(text, value.span().start, cause.into())),
    }
}

/// The value as it would be typed on the command line: `2` for 2, `0,1` for `[0, 1]`, and
/// `gpus=8` for `{ gpus = 8 }`.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_typed).collect::<Vec<_>>().join(","),
        Value::Table(table) => {
            let entries = table.iter().map(|(key, value)| format!("{key}={}", as_typed(value)));
            entries.collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}
