//! Reads the files of one port, and turns their counters into what was gained while watching.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use super::counter_files::CounterFiles;
use crate::driver::Host;
use crate::sample::{ErrorCount, Missing, Reading};

/// The directory of one port in sysfs.
pub struct PortFiles {
    pub host: Arc<dyn Host>,
    directory: String,
    /// A device that refuses a read may write a line to the kernel's log each time, so it is asked
    /// only once.
    refused: BTreeSet<&'static str>,
}

impl PortFiles {
    pub fn new(host: Arc<dyn Host>, directory: String) -> Self {
        Self { host, directory, refused: BTreeSet::new() }
    }

    pub fn read(&mut self, file: &'static str) -> Reading<String> {
        if self.refused.contains(file) {
            return Err(Missing::Failed);
        }
        let path = format!("{}/{file}", self.directory);
        self.host.try_read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::Unsupported => Missing::Unsupported,
            ErrorKind::PermissionDenied => Missing::Denied,
            ErrorKind::InvalidInput => {
                tracing::warn!(path, "the device refused a read, which is not tried again");
                self.refused.insert(file);
                Missing::Failed
            }
            _ => Missing::Failed,
        })
    }

    pub fn has_refused_any(&self, counter: CounterFiles) -> bool {
        counter.paths.iter().any(|path| self.refused.contains(path))
    }

    /// Old kernels write `N/A (no PMA)` into the counters of a device that has none.
    pub fn count(&mut self, counter: CounterFiles) -> Reading<u64> {
        let mut sum: u64 = 0;
        for path in counter.paths {
            let count = self.read(path)?.trim().parse().map_err(|_| Missing::Unsupported)?;
            sum = sum.saturating_add(count);
        }
        Ok(sum)
    }

    /// Like [`Self::count`], but a counter that can rise no further gives no value.
    pub fn live_count(&mut self, counter: CounterFiles) -> Reading<u64> {
        let count = self.count(counter)?;
        if counter.sticks_at == Some(count) { Err(Missing::Stuck) } else { Ok(count) }
    }

    pub fn has_directory(&self, name: &str) -> bool {
        !self.host.list(&format!("{}/{name}", self.directory)).is_empty()
    }
}

/// Follows one counter of errors or of congestion.
pub struct EventCounter {
    files: CounterFiles,
    last: Option<u64>,
    gained: u64,
}

impl EventCounter {
    pub fn new(files: CounterFiles) -> Self {
        Self { files, last: None, gained: 0 }
    }

    /// The rise that takes a counter to its highest value is still reported. After it, all is unknown.
    pub fn read(&mut self, port: &mut PortFiles) -> Reading<ErrorCount> {
        let count = port.count(self.files)?;
        let before = self.last.replace(count).unwrap_or(count);
        // A counter that fell was reset, and has gained all that it shows now.
        self.gained = self.gained.saturating_add(count.checked_sub(before).unwrap_or(count));
        if self.files.sticks_at == Some(count) && count == before {
            return Err(Missing::Stuck);
        }
        Ok(ErrorCount { gained: self.gained, driver_total: count })
    }
}
