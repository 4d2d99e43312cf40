//! Gives back the pages of this program's own code and constants that only its start needed.

use std::ops::Range;

/// Unmaps all the resident code and constants. The kernel maps again, from its file cache, whatever
/// is used later. Relocating the program, reading the flags and discovering the machine touch more
/// than 1 MiB that is never used again.
pub fn release_resident_code() {
    let Ok(smaps) = std::fs::read_to_string("/proc/self/smaps") else { return };
    let own_address = (release_resident_code as *const ()).addr();
    for range in unchanged_parts_of_file(&smaps, own_address) {
        let start = std::ptr::without_provenance_mut(range.start);
        // SAFETY: the mapping is a file's, cannot be written, and has no page that differs from the
        // file, so every byte reads the same afterwards.
        unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
    }
}

struct FileMapping<'a> {
    range: Range<usize>,
    path: &'a str,
    is_writable: bool,
    /// Relocated pointers, a debugger's breakpoints and an unpacked binary are all in such pages.
    has_changed_pages: bool,
}

impl<'a> FileMapping<'a> {
    /// Reads a line such as `55d0c000-55d1f000 r-xp 00001000 fe:00 1234 /usr/bin/gpulinktop`, and the
    /// details that follow it.
    fn read(line: &'a str, mut details: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (addresses, rest) = line.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = &rest[rest.find('/')?..];
        let anonymous = details.find_map(|line| line.strip_prefix("Anonymous:"))?;
        let is_writable = !rest.starts_with("r-");
        Some(Self { range, path, is_writable, has_changed_pages: anonymous.trim() != "0 kB" })
    }
}

/// The mappings of the file that is mapped at `address`, which hold nothing but that file's bytes.
fn unchanged_parts_of_file(smaps: &str, address: usize) -> Vec<Range<usize>> {
    let (mut lines, mut mappings) = (smaps.lines(), Vec::new());
    while let Some(line) = lines.next() {
        mappings.extend(FileMapping::read(line, lines.clone()));
    }
    let around = mappings.iter().find(|mapping| mapping.range.contains(&address));
    let own_path = around.map(|mapping| mapping.path);
    (mappings.into_iter())
        .filter(|mapping| Some(mapping.path) == own_path)
        .filter(|mapping| !mapping.is_writable && !mapping.has_changed_pages)
        .map(|mapping| mapping.range)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMAPS: &str = "1000-2000 r--p 00000000 fe:00 7 /bin/a\nAnonymous: 0 kB\n\
                         2000-4000 r-xp 00001000 fe:00 7 /bin/a\nRss: 8 kB\nAnonymous: 0 kB\n\
                         4000-5000 r--p 00003000 fe:00 7 /bin/a\nAnonymous: 4 kB\n\
                         5000-6000 rw-p 00004000 fe:00 7 /bin/a\nAnonymous: 0 kB\n\
                         6000-7000 r-xp 00000000 fe:00 8 /bin/debugged\nAnonymous: 4 kB\n\
                         8000-9000 r-xp 00000000 00:00 0\nAnonymous: 0 kB\n\
                         9000-a000 r-xp 00000000 fe:00 9 /lib/other.so\nAnonymous: 0 kB\n";

    #[test]
    fn only_what_is_all_the_programs_own_file_is_released() {
        assert_eq!(unchanged_parts_of_file(SMAPS, 0x3000), [0x1000..0x2000, 0x2000..0x4000]);
        for address in [0x6800, 0x8800] {
            assert_eq!(unchanged_parts_of_file(SMAPS, address), [], "{address:x}");
        }
    }
}
