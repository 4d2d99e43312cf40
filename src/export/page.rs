//! Headings, paragraphs and tables, as plain text or as Markdown.

use std::io::{self, Write};

use super::field::write_all;
use super::format::Format;
use super::table::{self, TextTable};
use crate::sample::{Keyword, Missing, Reading, Source, Text};

const WIDTH: usize = 80;
const NO_BREAK: &str = "\u{a0}";

/// Writes a reading for a table, where a gap is one short word.
pub fn shown<T: ToString>(reading: Reading<T>) -> String {
    match reading {
        Ok(value) => value.to_string(),
        Err(Missing::Unsupported) => "n/a".to_owned(),
        Err(Missing::Inactive) => "down".to_owned(),
        Err(why) => why.word().to_owned(),
    }
}

/// Gives an empty cell for what does not apply.
pub fn or_blank<T: ToString>(value: Option<T>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The sentence that says what a reader must know about where the figures come from.
pub fn provenance(source: Source, simulated: bool) -> Option<&'static str> {
    match (source, simulated) {
        (Source::Replay, true) => Some("SIMULATED data, replayed from a recording."),
        (Source::Replay, false) => Some("Replayed from a recording."),
        (_, true) => Some("SIMULATED data: a demo machine, not real hardware."),
        (_, false) => None,
    }
}

/// Keeps text from becoming markup, a link, a mention or a reference in a ticket.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        match c {
            // Inside a word it is no markup, and `NCCL_P2P_DISABLE` must paste as it is.
            '_' if text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric) =>
            {
                safe.push(c);
            }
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

/// Rewrites the text between backticks with `code` and the rest with `prose`. A backtick without a
/// partner is prose.
fn map_code_spans(
    mut text: &str,
    prose: impl Fn(&str) -> String,
    code: impl Fn(&str) -> String,
) -> String {
    let mut mapped = String::new();
    while let Some((before, rest)) = text.split_once('`')
        && let Some((span, after)) = rest.split_once('`')
        && !span.is_empty()
        && !after.starts_with('`')
    {
        mapped.extend([&prose(before), "`", &code(span), "`"]);
        text = after;
    }
    mapped + &prose(text)
}

/// Markdown shows whatever is in a code span as it is, so only the rest is escaped.
fn with_code(text: &str) -> String {
    map_code_spans(&Text::from(text), escaped, str::to_owned)
}

pub struct Page {
    is_markdown: bool,
    text: String,
}

impl Page {
    pub fn new(format: Format) -> Self {
        Self { is_markdown: format == Format::Markdown, text: String::new() }
    }

    pub fn is_markdown(&self) -> bool {
        self.is_markdown
    }

    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        write_all(out, self.text)
    }

    /// Findings are plain strings that may quote outside text, so everything is cleaned here.
    fn cleaned(&self, text: &str) -> String {
        let indent = &text[..text.len() - text.trim_start_matches(' ').len()];
        let clean = Text::from(text);
        if self.is_markdown { escaped(&clean) } else { format!("{indent}{clean}") }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    fn lines(&mut self, lines: &[String]) {
        for line in lines {
            self.line(line);
        }
    }

    /// Leaves one blank line, however often it is called, and none at the top.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, level: usize, text: &str) {
        self.gap();
        if self.is_markdown {
            self.line(&format!("{} {}", "#".repeat(level), self.cleaned(text)));
            self.gap();
        } else {
            self.wrapped("", text);
        }
    }

    pub fn paragraph(&mut self, text: &str) {
        if self.is_markdown {
            self.gap();
            self.line(&self.cleaned(text));
            self.gap();
        } else {
            self.wrapped("", text);
        }
    }

    /// Adds a paragraph that belongs to the heading above it.
    pub fn indented(&mut self, text: &str) {
        if self.is_markdown {
            self.paragraph(text);
        } else {
            self.wrapped_under("  ", "  ", text);
        }
    }

    /// Adds an entry of a list, under a label.
    pub fn item(&mut self, label: &str, text: &str) {
        if self.is_markdown {
            self.line(&format!("- **{}:** {}", self.cleaned(label), self.cleaned(text)));
        } else {
            self.wrapped("  ", &format!("{label}: {text}"));
        }
    }

    /// Adds an entry in the program's own words, where backticks mark a command.
    pub fn own_item(&mut self, label: &str, text: &str) {
        if self.is_markdown {
            self.line(&format!("- **{}:** {}", self.cleaned(label), with_code(text)));
        } else {
            self.item(label, text);
        }
    }

    /// Adds a paragraph in the program's own words, where backticks mark a command.
    pub fn own_paragraph(&mut self, text: &str) {
        if self.is_markdown {
            self.gap();
            self.line(&with_code(text));
            self.gap();
        } else {
            self.paragraph(text);
        }
    }

    /// Adds what `fill` writes to a Markdown page, hidden until its title is clicked.
    pub fn folded(&mut self, title: &'static str, fill: impl FnOnce(&mut Self)) {
        self.gap();
        self.line(&format!("<details><summary>{title}</summary>"));
        self.gap();
        fill(self);
        self.gap();
        self.line("</details>");
    }

    fn wrapped(&mut self, indent: &str, text: &str) {
        self.wrapped_under(indent, &indent.repeat(2), text);
    }

    fn wrapped_under(&mut self, indent: &str, hanging: &str, text: &str) {
        // Commands and paths stay whole, so that they can be copied.
        let text =
            map_code_spans(&self.cleaned(text), str::to_owned, |code| code.replace(' ', NO_BREAK));
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(indent)
            .subsequent_indent(hanging)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.line(&textwrap::fill(text.trim(), options).replace(NO_BREAK, " "));
    }

    /// Adds lines whose spacing matters. They are not cleaned, so they must be the program's own words.
    pub fn drawing(&mut self, lines: &[String]) {
        let fence = self.is_markdown.then_some("```");
        for line in fence.into_iter().chain(lines.iter().map(String::as_str)).chain(fence) {
            self.line(line);
        }
    }

    pub fn table(&mut self, table: &TextTable) {
        let mut columns = table.columns(|text| self.cleaned(text));
        if self.is_markdown {
            self.gap();
            self.lines(&table::markdown(&columns));
            self.gap();
        } else {
            let folded = table::fold_to_fit(&mut columns, WIDTH);
            self.lines(&table::plain(&columns, WIDTH));
            if !folded.is_empty() {
                self.item("in every row", &folded.join(", "));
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
        page.table(&TextTable::new(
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
    fn a_table_too_wide_gives_up_its_widest_unvarying_column() {
        let (long, other) = ("n".repeat(40), "o".repeat(38));
        let rows =
            ["0", "1"].map(|id| vec![id.into(), long.clone(), "x16".into(), other.clone() + id]);
        let mut page = Page::new(Format::Table);
        page.table(&TextTable::new(&[">gpu", "name", "link", "bus"], rows));
        let expected = format!(
            "gpu  link  bus\n  0  x16   {other}0\n  1  x16   {other}1\n  in every row: name \
             {long}\n"
        );
        assert_eq!(page.text, expected);
    }

    #[test]
    fn outside_text_cannot_become_markdown() {
        assert!(drawn(Format::Markdown).contains("| a\\|&lt;b&gt;? |  1.5 |"));
        assert_eq!(escaped("[x](http://a) @b"), "\\[x\\](http\\://a) @&#8288;b");
    }
}
