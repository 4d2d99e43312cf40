//! Gives back the pages of this program's own code that only its start needed.

use std::ops::Range;

/// Unmaps all the resident code. The kernel maps again, from its file cache, whatever runs later.
/// Reading the flags and discovering the machine touch about 1 MiB that never runs again.
pub fn release_resident_code() {
    let Ok(mappings) = std::fs::read_to_string("/proc/self/smaps") else { return };
    let own_address = (release_resident_code as *const ()).addr();
    let Some(code) = unchanged_file_mapping(&mappings, own_address) else { return };
    let start = std::ptr::without_provenance_mut(code.start);
    // SAFETY: the mapping is a file's, cannot be written, and has no page that differs from the
    // file, so every byte reads the same afterwards.
    unsafe { libc::madvise(start, code.len(), libc::MADV_DONTNEED) };
}

/// The executable mapping around `address`, unless some page of it is not the file's own. A
/// debugger's breakpoints and an unpacked binary would both be lost with such pages.
fn unchanged_file_mapping(smaps: &str, address: usize) -> Option<Range<usize>> {
    let mut lines = smaps.lines();
    let range = lines.find_map(|line| code_range(line).filter(|range| range.contains(&address)))?;
    let anonymous = lines.find_map(|line| line.strip_prefix("Anonymous:"))?;
    (anonymous.trim() == "0 kB").then_some(range)
}

/// Reads a line such as `55d0c000-55d1f000 r-xp 00001000 fe:00 1234 /usr/bin/gpulinktop`.
fn code_range(line: &str) -> Option<Range<usize>> {
    let (addresses, rest) = line.split_once(" r-xp ")?;
    let (start, end) = addresses.split_once('-').filter(|_| rest.contains(" /"))?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMAPS: &str = "1000-2000 r--p 00000000 fe:00 7 /bin/a\nAnonymous: 0 kB\n\
                         2000-5000 r-xp 00001000 fe:00 7 /bin/a\nRss: 8 kB\nAnonymous: 0 kB\n\
                         6000-7000 r-xp 00000000 fe:00 8 /bin/debugged\nAnonymous: 4 kB\n\
                         8000-9000 r-xp 00000000 00:00 0\nAnonymous: 0 kB\n";

    #[test]
    fn only_code_that_is_all_its_files_own_is_released() {
        assert_eq!(unchanged_file_mapping(SMAPS, 0x3000), Some(0x2000..0x5000));
        for address in [0x1800, 0x6800, 0x8800] {
            assert_eq!(unchanged_file_mapping(SMAPS, address), None, "{address:x}");
        }
    }
}
