//! Names a file that is not a recording.

/// Why a file that starts with `head` cannot be replayed.
pub fn refusal(head: &[u8]) -> String {
    const KINDS: [(&[u8], &str); 10] = [
        (b"\x28\xb5\x2f\xfd", "zstd data of another kind"),
        (b"\x1f\x8b", "gzip data"),
        (b"\xfd7zXZ", "xz data"),
        (b"PK\x03\x04", "a zip archive"),
        (b"\x7fELF", "a program"),
        (b"\x89PNG", "a picture"),
        (b"SQLite", "an SQLite database"),
        (b"{\"schema\"", "JSON output"),
        (b"{", "JSON text"),
        (b"time,", "CSV output"),
    ];
    if head.is_empty() {
        return "it is empty".to_owned();
    }
    if head.starts_with(b"{\"format\":\"gpulinktop") {
        return "it is an uncompressed recording; compress it with zstd".to_owned();
    }
    if head.starts_with(super::marker::MAGIC) {
        return "it ends or is damaged before its first record".to_owned();
    }
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let other = if is_text { "text" } else { "data of an unknown kind" };
    let kind = KINDS.iter().find(|kind| head.starts_with(kind.0)).map_or(other, |kind| kind.1);
    format!("it is {kind}, not a gpulinktop recording; make one with --record")
}
