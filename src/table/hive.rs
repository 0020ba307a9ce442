//! Partition values in folder names, as `year=2024/city=Z%2FH`.

use percent_encoding::percent_decode_str;

use super::value::Value;
use super::{Kind, Misfit};

/// The longest name that common file systems take.
pub const MAX_NAME_BYTES: usize = 255;
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Spark reads each `%XX` as one character, so only ASCII is escaped.
fn escape(text: &str, out: &mut String) {
    // These words would be read as NULL.
    let is_word = text == NULL || text.eq_ignore_ascii_case("null");
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if !c.is_ascii() || ((c.is_ascii_alphanumeric() || "-_.,()".contains(c)) && !(is_word && index == 0)) => {
                out.push(c)
            }
            _ => out.push_str(&format!("%{:02X}", c as u8)),
        }
    }
}

/// Appends one folder's name and a slash.
pub fn write_folder(name: &str, kind: Kind, value: &Value, out: &mut String) -> Result<(), Misfit> {
    let start = out.len();
    // Readers skip a folder whose name begins with a dot.
    out.push_str(if name.starts_with('.') { "%2E" } else { "" });
    escape(name.trim_prefix('.'), out);
    out.push('=');
    match value.text(kind.time_scale()) {
        _ if *value == Value::Null => out.push_str(NULL),
        text if text.is_empty() => {
            let remedy = "Partition by another column, or export a query that has NULLIF(column, '').";
            return Err(Misfit::new("it is empty, which a folder's name cannot tell from NULL", remedy));
        }
        text => escape(&text, out),
    }
    if out.len() - start > MAX_NAME_BYTES {
        let reason = format!("its folder's name would be longer than {MAX_NAME_BYTES} bytes");
        return Err(Misfit::new(reason, "Partition by another column, or by a query's shorter form of this one."));
    }
    out.push('/');
    Ok(())
}

/// The names and values in a file's path. Where a name comes twice, the folder nearer to the file counts.
pub fn read_folders(path: &str) -> Vec<(String, Option<String>)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
    let pairs =
        path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/').filter_map(|folder| folder.split_once('='));
    let mut columns: Vec<(String, Option<String>)> = Vec::new();
    for (name, value) in pairs {
        let name = unescape(name);
        columns.retain(|(outer, _)| outer.to_lowercase() != name.to_lowercase());
        columns.push((name, (value != NULL).then(|| unescape(value))));
    }
    columns
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_value_reads_back(name in "[a=/ é.]{1,3}", text in proptest::option::of(prop_oneof![".{1,9}", "[%/=4Ea]{1,4}", Just(NULL.to_owned())])) {
            let mut path = String::new();
            write_folder(&name, Kind::Text, &text.clone().map_or(Value::Null, Value::Text), &mut path).unwrap();
            prop_assert_eq!(read_folders(&format!("{path}a=b.parquet")), [(name, text)]);
        }
    }
}
