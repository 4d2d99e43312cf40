//! The output formats that a command can be asked for.

use std::io;

use crate::sample::keywords;

keywords! {
    #[derive(Default)]
    pub enum Format {
        #[default]
        Table = "table",
        Json = "json",
        Csv = "csv",
        Markdown = "markdown",
        Line = "line",
    }
}

impl Format {
    /// The error for a command that cannot write this format.
    pub(super) fn refused_by(self, command: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidInput, format!("`{command}` has no {self} format"))
    }
}
