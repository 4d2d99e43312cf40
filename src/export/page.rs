//! Headings, paragraphs and tables, as plain text or as Markdown.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::Format;
use super::field::write_all;
use crate::sample::{Keyword, Missing, Reading, Source, Text};

const WIDTH: usize = 80;

/// A reading for a table, where a gap is one short word.
pub fn shown<T: ToString>(reading: Reading<T>) -> String {
    match reading {
        Ok(value) => value.to_string(),
        Err(Missing::Unsupported) => "n/a".to_owned(),
        Err(Missing::Inactive) => "down".to_owned(),
        Err(why) => why.word().to_owned(),
    }
}

/// An empty cell for what does not apply.
pub fn or_blank<T: ToString>(value: Option<T>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// What a reader must know about where the figures come from.
pub fn provenance(source: Source, simulated: bool) -> Option<&'static str> {
    match (source, simulated) {
        (Source::Replay, true) => Some("SIMULATED data, replayed from a recording."),
        (Source::Replay, false) => Some("Replayed from a recording."),
        (_, true) => Some("SIMULATED data: a demo machine, not real hardware."),
        (_, false) => None,
    }
}

/// Ascending numbers as `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => or_blank(run.first()),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// Keeps text from becoming markup, a link, a mention or a reference in a ticket.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            // A backslash does not stop a mention, but a word joiner does.
            '@' => safe.push_str("@&#8288;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => safe.extend(['\\', c]),
            c => safe.push(c),
        }
    }
    safe.replace("://", "\\://").replace("www.", "www\\.")
}

/// A column's title starts with `>` if it holds figures, which go to the right.
pub struct Table {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let titles = titles.iter().map(|title| (*title).to_owned()).collect();
        Self { titles, rows: rows.into_iter().collect() }
    }
}

pub struct Page {
    markdown: bool,
    text: String,
}

impl Page {
    pub fn new(format: Format) -> Self {
        Self { markdown: format == Format::Markdown, text: String::new() }
    }

    pub fn is_markdown(&self) -> bool {
        self.markdown
    }

    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        write_all(out, self.text)
    }

    /// Findings are plain strings that may quote outside text, so everything is cleaned here.
    fn safe(&self, text: &str) -> String {
        let indent = &text[..text.len() - text.trim_start_matches(' ').len()];
        let clean = Text::from(text);
        if self.markdown { escaped(&clean) } else { format!("{indent}{clean}") }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, level: usize, text: &str) {
        self.gap();
        if self.markdown {
            self.line(&format!("{} {}", "#".repeat(level), self.safe(text)));
            self.gap();
        } else {
            self.wrapped("", text);
        }
    }

    pub fn paragraph(&mut self, text: &str) {
        if self.markdown {
            self.gap();
            self.line(&self.safe(text));
            self.gap();
        } else {
            self.wrapped("", text);
        }
    }

    /// An entry of a list, under a label.
    pub fn item(&mut self, label: &str, text: &str) {
        if self.markdown {
            self.line(&format!("- **{}:** {}", self.safe(label), self.safe(text)));
        } else {
            self.wrapped("  ", &format!("{label}: {text}"));
        }
    }

    fn wrapped(&mut self, indent: &str, text: &str) {
        let mut line = String::new();
        for word in self.safe(text).split_whitespace() {
            if line.is_empty() {
                line = format!("{indent}{word}");
            } else if line.width() + 1 + word.width() > WIDTH {
                self.line(&line);
                line = format!("{indent}{indent}{word}");
            } else {
                line = format!("{line} {word}");
            }
        }
        self.line(&line);
    }

    /// Lines whose spacing matters, made of the program's own words.
    pub fn drawing(&mut self, lines: &[String]) {
        let fence = self.markdown.then_some("```");
        for line in fence.into_iter().chain(lines.iter().map(String::as_str)).chain(fence) {
            self.line(line);
        }
    }

    /// Columns that are empty in every row are left out.
    pub fn table(&mut self, table: &Table) {
        let mut lines = vec![Vec::new(); table.rows.len() + 2];
        for (index, title) in table.titles.iter().enumerate() {
            let (title, right) = title.strip_prefix('>').map_or((&**title, false), |t| (t, true));
            let cells = table.rows.iter().map(|row| self.safe(row.get(index).map_or("", |c| c)));
            let mut cells: Vec<String> = cells.collect();
            if cells.iter().all(String::is_empty) {
                continue;
            }
            let rule = if right { "--:" } else { "---" };
            cells.splice(..0, [self.safe(title), or_blank(self.markdown.then_some(rule))]);
            let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
            for (line, cell) in lines.iter_mut().zip(cells) {
                let padding = " ".repeat(width - cell.width());
                line.push(if right { padding + &cell } else { cell + &padding });
            }
        }
        if self.markdown {
            self.gap();
            for line in lines.iter().filter(|line| !line.is_empty()) {
                self.line(&format!("| {} |", line.join(" | ")));
            }
            self.gap();
        } else {
            lines.remove(1);
            let spacious = lines[0].join("  ").width() <= WIDTH;
            for line in lines.iter().filter(|line| !line.is_empty()) {
                self.line(&line.join(if spacious { "  " } else { " " }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(format: Format) -> String {
        let rows = [["a|<b>\x1b", "", "1.5"], ["日本", "", "100"]];
        let mut page = Page::new(format);
        page.table(&Table::new(
            &["name", "unused", ">GB/s"],
            rows.map(|row| row.map(String::from).to_vec()),
        ));
        page.text
    }

    #[test]
    fn tables_align_wide_text_and_leave_out_empty_columns() {
        assert_eq!(drawn(Format::Table), "name    GB/s\na|<b>?   1.5\n日本     100\n");
    }

    #[test]
    fn outside_text_cannot_become_markdown() {
        assert!(drawn(Format::Markdown).contains("| a\\|&lt;b&gt;? |  1.5 |"));
        assert_eq!(escaped("[x](http://a) @b"), "\\[x\\](http\\://a) @&#8288;b");
    }

    #[test]
    fn runs_of_numbers_are_folded() {
        assert_eq!(ranges([0, 1, 2, 5, 7, 8, u32::MAX]), "0-2,5,7-8,4294967295");
    }
}
