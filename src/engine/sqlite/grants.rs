//! Holds a caller's SQL to the tables that it is granted.
//!
//! SQLite's authorizer cannot tell a read through a granted view from one through a CTE of the same name.
//! So the SQL is first compiled against an empty database in which only the granted names exist.

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::{OWN_TABLES, quoted, types};
use crate::engine::{Error, TableFilter};
use crate::table::TableName;

pub fn check(database: &Connection, sql: &str, is_granted: &TableFilter) -> Result<(), Error> {
    let mut granted_only = granted_schema(database, is_granted)?;
    // A pragma takes effect as it is compiled, and some reach the whole process.
    granted_only.authorizer(Some(|context: AuthContext<'_>| match context.action {
        AuthAction::Pragma { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    match granted_only.prepare(sql).map_err(Error::from) {
        // The plan of a view names the tables behind it.
        Ok(statement) if statement.is_explain() != 0 => Err(Error::NotGranted("a query's plan".to_owned())),
        // Every database has tables that describe it. The JSON functions are the only built-in ones that do not.
        Ok(_) => {
            let json = built_in_tables(
                &granted_only,
                "SELECT * FROM json_each(1), json_tree(1), jsonb_each(1), jsonb_tree(1)",
            )?;
            let is_allowed = built_in_tables(&granted_only, sql)?.iter().all(|table| json.contains(table));
            is_allowed.ok_or_else(|| Error::NotGranted("the tables that describe the database".to_owned()))
        }
        // SQLite has no code for a missing table. The wording only picks which refusal the caller gets.
        Err(Error::Refused(ref message)) if let Some(name) = message.strip_prefix("no such table: ") => {
            Err(Error::NotGranted(name.to_owned()))
        }
        Err(error) => Err(error),
    }
}

/// The schema table and the virtual tables that a statement opens, as its program names them.
/// The authorizer is not asked about a table that is read only through `USING`.
fn built_in_tables(connection: &Connection, sql: &str) -> Result<Vec<String>, Error> {
    const SCHEMA_ROOT_PAGE: i64 = 1;
    let mut program = connection.prepare(&format!("EXPLAIN {sql}"))?;
    let (mut steps, mut tables) = (program.raw_query(), Vec::new());
    while let Some(step) = steps.next()? {
        match step.get::<_, String>("opcode")?.as_str() {
            "VOpen" => tables.push(step.get("p4")?),
            "OpenRead" if step.get::<_, i64>("p2")? == SCHEMA_ROOT_PAGE => tables.push("sqlite_schema".to_owned()),
            _ => {}
        }
    }
    Ok(tables)
}

/// A database in memory that has an empty table for each granted table and view.
fn granted_schema(database: &Connection, is_granted: &TableFilter) -> Result<Connection, Error> {
    let schema = Connection::open_in_memory()?;
    types::add_collations(&schema)?;
    let names = texts(database, &format!("SELECT name {OWN_TABLES}"), [])?;
    for name in names.into_iter().filter(|name| is_granted(&TableName { schema: None, name: name.clone() })) {
        // A broken view has no columns to list, and must not keep the caller from its other tables.
        let Ok(columns) = texts(database, "SELECT name FROM pragma_table_xinfo(?1)", [&name]) else {
            continue;
        };
        let columns: Vec<_> = columns.iter().map(|column| quoted(column)).collect();
        schema.execute_batch(&format!("CREATE TABLE {} ({})", quoted(&name), columns.join(", ")))?;
    }
    Ok(schema)
}

/// The first column of a query's rows.
fn texts(connection: &Connection, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<Vec<String>> {
    connection.prepare(sql)?.query_map(params, |row| row.get(0))?.collect()
}
