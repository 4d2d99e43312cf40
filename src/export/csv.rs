//! CSV whose columns are paths into a tree of fields.

use std::io::{self, Write};

use serde_json::Value;

use super::field::{Field, write_all};

/// With several hosts, these follow the usual columns.
pub const HOST_COLUMNS: &[&str] = &["host.address", "host.status", "host.error"];

/// Defuses whatever a spreadsheet would run, also where its locale splits cells at semicolons.
fn inert(text: &str) -> String {
    text.split_inclusive(';').map(quoted_if_formula).collect()
}

/// A leading apostrophe makes a spreadsheet take a cell as text.
fn quoted_if_formula(cell: &str) -> String {
    let bare = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
    let is_formula = bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

/// A list becomes its entries with spaces between them. An empty one is `none`, since an empty cell
/// means that the value is unknown.
fn cell(field: Option<&Field>) -> String {
    match field {
        Some(Field::Known(value)) => cell_of_value(value),
        Some(Field::List(items)) if items.is_empty() => "none".to_owned(),
        Some(Field::List(items)) => items.iter().map(Some).map(cell).collect::<Vec<_>>().join(" "),
        _ => String::new(),
    }
}

fn cell_of_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        other => other.to_string(),
    }
}

/// A path may go on inside a field that is JSON already.
fn cell_at(row: &Field, path: &str) -> String {
    if let Some((key, rest)) = path.split_once('.')
        && let Some(Field::Known(value)) = row.at(key)
    {
        return cell_of_value(rest.split('.').fold(value, |value, key| &value[key]));
    }
    cell(row.at(path))
}

/// A column is named by its path, with `_` for `.`.
pub fn write(
    out: &mut dyn Write,
    columns: &[&str],
    with_header: bool,
    rows: impl Iterator<Item = Field>,
) -> io::Result<()> {
    // The table is built in memory, since the csv crate would wrap a closed pipe's error in another kind.
    let mut table = csv::Writer::from_writer(Vec::new());
    if with_header {
        table.write_record(columns.iter().map(|path| path.replace('.', "_")))?;
    }
    for row in rows {
        table.write_record(columns.iter().map(|path| cell_at(&row, path)))?;
    }
    write_all(out, table.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_defused_and_other_text_is_left_alone() {
        for text in ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\"=1"] {
            assert_eq!(inert(text), format!("'{text}"));
        }
        assert_eq!(inert("H100;=1+1; ok"), "H100;'=1+1; ok");
        assert_eq!(inert("gpu0:gpu1,size=1GiB"), "gpu0:gpu1,size=1GiB");
    }
}
