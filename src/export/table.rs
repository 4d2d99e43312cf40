//! Lays tables out, as plain text or as Markdown.

use unicode_width::UnicodeWidthStr;

/// A column's title starts with `>` if it holds figures, which go to the right.
pub struct Table {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub struct Column {
    title: String,
    cells: Vec<String>,
    right: bool,
}

impl Table {
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let titles = titles.iter().map(|title| (*title).to_owned()).collect();
        Self { titles, rows: rows.into_iter().collect() }
    }

    /// Those that are not empty in every row, with all their text passed through `safe`.
    pub fn columns(&self, safe: impl Fn(&str) -> String) -> Vec<Column> {
        let column = |(index, title): (usize, &String)| {
            let cells = self.rows.iter().map(|row| safe(row.get(index).map_or("", |cell| cell)));
            Column {
                title: safe(title.strip_prefix('>').unwrap_or(title)),
                cells: cells.collect(),
                right: title.starts_with('>'),
            }
        };
        let columns = self.titles.iter().enumerate().map(column);
        columns.filter(|column| column.cells.iter().any(|cell| !cell.is_empty())).collect()
    }
}

impl Column {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.title].into_iter().chain(&self.cells).map(String::as_str)
    }

    fn width(&self) -> usize {
        self.texts().map(UnicodeWidthStr::width).max().unwrap_or(0)
    }

    fn is_unvarying(&self) -> bool {
        self.cells.len() > 1 && self.cells.iter().all(|cell| *cell == self.cells[0])
    }

    /// The title, the rule if there is one, and the cells, all of one width.
    fn padded(&self, rule: Option<&str>) -> Vec<String> {
        let width = self.width().max(rule.map_or(0, str::len));
        let pad = |text: &str| {
            let padding = " ".repeat(width - text.width());
            if self.right { padding + text } else { text.to_owned() + &padding }
        };
        self.texts().take(1).chain(rule).chain(self.texts().skip(1)).map(pad).collect()
    }
}

fn width_of(columns: &[Column], gap: usize) -> usize {
    columns.iter().map(|column| column.width() + gap).sum::<usize>().saturating_sub(gap)
}

fn lines(columns: &[Vec<String>], gap: &str) -> Vec<String> {
    let line = |row: usize| columns.iter().map(|cells| &*cells[row]).collect::<Vec<_>>().join(gap);
    (0..columns.first().map_or(0, Vec::len)).map(line).collect()
}

/// Takes out columns that are the same in every row, the widest first, until the rest fit. Returns
/// what they said.
pub fn fold_to_fit(columns: &mut Vec<Column>, width: usize) -> Vec<String> {
    let mut said = Vec::new();
    while width_of(columns, 1) > width
        && let Some(widest) = (0..columns.len())
            .rev()
            .filter(|index| columns[*index].is_unvarying())
            .max_by_key(|index| columns[*index].width())
    {
        let column = columns.remove(widest);
        said.push(format!("{} {}", column.title, column.cells[0]));
    }
    said
}

pub fn plain(columns: &[Column], width: usize) -> Vec<String> {
    let padded: Vec<_> = columns.iter().map(|column| column.padded(None)).collect();
    lines(&padded, if width_of(columns, 2) <= width { "  " } else { " " })
}

pub fn markdown(columns: &[Column]) -> Vec<String> {
    let ruled = |column: &Column| column.padded(Some(if column.right { "--:" } else { "---" }));
    let padded: Vec<_> = columns.iter().map(ruled).collect();
    lines(&padded, " | ").iter().map(|line| format!("| {line} |")).collect()
}
