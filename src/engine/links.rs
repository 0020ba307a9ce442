//! Foreign keys, as both SQL engines read and follow them.

use crate::table::{Link, TableName};

/// Foreign keys from a row for each of their columns: the child, the key's number, the column and the parent's.
pub fn links(parent: &TableName, columns: impl Iterator<Item = (TableName, i64, (String, String))>) -> Vec<Link> {
    let columns: Vec<_> = columns.collect();
    let link = |key: &[(TableName, i64, (String, String))]| Link {
        child: key[0].0.clone(),
        parent: parent.clone(),
        columns: key.iter().map(|(.., pair)| pair.clone()).collect(),
    };
    columns.chunk_by(|left, right| (&left.0, left.1) == (&right.0, right.1)).map(link).collect()
}

/// The `FROM` items that join a chain's tables to the staged keys `s`, all but the last, and the condition on that one, `d`.
pub fn ancestors(
    chain: &[Link],
    table: impl Fn(&TableName) -> String,
    quote: impl Fn(&str) -> String,
    same_key: &str,
) -> (String, String) {
    let (last, above) = chain.split_last().expect("a chain has a link");
    let join = |(depth, link): (usize, &Link)| {
        format!(
            " JOIN {} t{} ON {}",
            table(&link.child),
            depth + 1,
            link.condition(&quote, &format!("t{}", depth + 1), &format!("t{depth}"))
        )
    };
    let joins: String = above.iter().enumerate().map(join).collect();
    (
        format!("JOIN {} t0 ON {same_key}{joins}", table(&chain[0].parent)),
        last.condition(&quote, "d", &format!("t{}", above.len())),
    )
}
