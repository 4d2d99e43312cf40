//! Machine files. `docs/machines.md` is the reference.
//!
//! The text is first read into the keys of `schema`, each with its place in the file. `machine`
//! then checks the keys and turns them into a plan, with the help of `wiring`, `ports`, `faults` and `jobs`.

mod builtin;
mod fault_kind;
mod faults;
mod jobs;
mod key;
mod machine;
mod mistake;
mod ports;
mod schema;
mod step;
mod values;
mod wiring;

use std::path::Path;
use std::sync::Arc;

use super::plan::Plan;
use crate::textfile::{AtLine, LARGEST_TOML_FILE, TextFileError, parse_toml, read_text};
pub use builtin::DEFAULT_MACHINE;
use builtin::{BUILTIN_FILES, builtin_text};
use mistake::Mistake;
use schema::MachineKeys;

#[derive(Debug, thiserror::Error)]
pub enum MachineFileError {
    #[error(
        "`{name}` is neither a built-in machine nor a file; --demo=list names the built-in ones"
    )]
    NotFound { name: String },
    #[error("{name}: {cause}")]
    Unreadable { name: String, cause: TextFileError },
    #[error("{name}: {cause}")]
    Invalid { name: String, cause: AtLine<Mistake> },
}

/// A value of this type has passed every check, so the simulator need not check it again.
#[derive(Clone, Debug)]
pub struct MachineFile {
    pub(super) plan: Arc<Plan>,
}

impl MachineFile {
    pub fn parse(text: &str) -> Result<Self, AtLine<Mistake>> {
        let keys = read_keys_with_base(text)?;
        let plan = machine::plan(&keys).map_err(|mistake| mistake.on_line_of(text))?;
        Ok(Self { plan: Arc::new(plan) })
    }

    /// The name of a built-in machine wins over a file of the same name.
    pub fn load(name_or_path: &str) -> Result<Self, MachineFileError> {
        let name = name_or_path.to_owned();
        let text = match builtin_text(name_or_path) {
            Some(text) => text.to_owned(),
            None => read_file(name_or_path)?,
        };
        Self::parse(&text).map_err(|cause| MachineFileError::Invalid { name, cause })
    }

    pub fn description(&self) -> &str {
        &self.plan.description
    }
}

pub struct BuiltinMachine {
    pub name: &'static str,
    pub description: String,
}

/// The healthy machines come first.
pub fn builtin_machines() -> Vec<BuiltinMachine> {
    BUILTIN_FILES
        .iter()
        .map(|file| BuiltinMachine { name: file.name, description: description_in(file.text) })
        .collect()
}

fn description_in(text: &str) -> String {
    MachineFile::parse(text).map(|file| file.description().to_owned()).unwrap_or_default()
}

fn read_file(name: &str) -> Result<String, MachineFileError> {
    let path = Path::new(name);
    if !path.exists() {
        return Err(MachineFileError::NotFound { name: name.to_owned() });
    }
    read_text(path, LARGEST_TOML_FILE)
        .map_err(|cause| MachineFileError::Unreadable { name: name.to_owned(), cause })
}

/// Reads a file's keys, and fills in what it leaves out from the built-in machine that it names.
fn read_keys_with_base(text: &str) -> Result<MachineKeys, AtLine<Mistake>> {
    let mut keys: MachineKeys = parse_toml(text).map_err(AtLine::convert)?;
    if let Some(base) = keys.base.take() {
        let Some(base_text) = builtin_text(base.get_ref()) else {
            let mistake = Mistake::UnknownBase(base.get_ref().clone());
            return Err(mistake.at(&base).on_line_of(text));
        };
        keys.inherit(read_keys_with_base(base_text)?, &base.span());
    }
    Ok(keys)
}
