//! What the login may change. A load asks before its file is uploaded.

use super::catalog::{Catalog, int, table_name, text};
use super::stage;
use crate::engine::{Change, Error};
use crate::table::{Quoted, TableName};

#[derive(Clone, Copy)]
enum On {
    Table,
    Schema,
    Database,
}

/// The tables that deleting from this one would change, each as its schema and its name. It comes last itself,
/// if it refers to itself.
pub fn cascading_tables(table: &TableName) -> String {
    format!(
        "SELECT OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id) FROM sys.foreign_keys \
         WHERE referenced_object_id = {} AND delete_referential_action <> 0 AND is_disabled = 0 \
         ORDER BY CASE WHEN parent_object_id = referenced_object_id THEN 1 ELSE 0 END",
        super::object_id(table)
    )
}

const NO_STAGE: &str = "\
SELECT USER_NAME() WHERE 0 = CASE WHEN SCHEMA_ID(@P1) IS NULL THEN HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE SCHEMA') \
ELSE HAS_PERMS_BY_NAME(@P1, 'SCHEMA', 'ALTER') END";

/// A staging table is denied to everyone, which binds all but its owner and `dbo`.
const FOREIGN_STAGE: &str = "\
SELECT USER_NAME() FROM sys.schemas WHERE name = @P1 AND principal_id <> DATABASE_PRINCIPAL_ID() AND USER_NAME() <> 'dbo' \
AND DATABASE_PRINCIPAL_ID('db_datareader') IS NOT NULL";

pub async fn check(catalog: &mut Catalog, table: &TableName, change: Change) -> Result<(), Error> {
    let (name, schema) = (table.quoted(), Quoted(table.schema.as_deref().unwrap_or_default()).to_string());
    let wanted = [
        ("CREATE TABLE", On::Database, change.creates || change.stages),
        ("ALTER", On::Schema, change.creates),
        // A new table belongs to its schema's owner.
        ("SELECT", On::Schema, change.creates),
        ("INSERT", On::Schema, change.creates),
        ("INSERT", On::Table, !change.creates),
        ("DELETE", On::Table, change.clears),
        ("UPDATE", On::Table, change.updates),
        ("ALTER", On::Table, change.keeps_identity && !change.creates),
        // Without it, the foreign keys of tables that the login cannot see are hidden too.
        ("VIEW DEFINITION", On::Database, change.clears),
    ];
    let wanted: Vec<_> = wanted.into_iter().filter(|(.., needed)| *needed).collect();
    let ask = |&(permission, on, _): &(&str, On, bool)| {
        match on {
        _ if permission == "VIEW DEFINITION" => {
            "CASE WHEN OBJECTPROPERTY(OBJECT_ID(@P1), 'TableHasForeignRef') = 1 THEN HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION') END".to_owned()
        }
        On::Table => format!("HAS_PERMS_BY_NAME(@P1, 'OBJECT', '{permission}')"),
        On::Schema => format!("CASE WHEN SCHEMA_ID(@P3) IS NOT NULL THEN HAS_PERMS_BY_NAME(@P2, 'SCHEMA', '{permission}') END"),
        On::Database => format!("HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '{permission}')"),
    }
    };
    let sql = format!("SELECT USER_NAME(), {}", wanted.iter().map(ask).collect::<Vec<_>>().join(", "));
    for row in catalog.rows(&sql, &[&name, &schema, &table.schema.clone().unwrap_or_default()]).await? {
        if let Some(index) = (0..wanted.len()).find(|index| int(&row, index + 1) == Some(0)) {
            let (permission, on, _) = wanted[index];
            let (object, clause) = match on {
                On::Table => (table.to_string(), format!(" ON {name}")),
                On::Schema => (format!("the schema {schema}"), format!(" ON SCHEMA::{schema}")),
                On::Database => ("the database".to_owned(), String::new()),
            };
            let grant = format!("GRANT {permission}{clause} TO {}", Quoted(&text(&row, 0).unwrap_or_default()));
            return Err(Error::Lacks { permission, object, grant });
        }
    }
    if change.stages
        && let Some(row) = catalog.rows(NO_STAGE, &[&stage::SCHEMA]).await?.first()
    {
        let grant =
            format!("CREATE SCHEMA {} AUTHORIZATION {}", stage::SCHEMA, Quoted(&text(row, 0).unwrap_or_default()));
        return Err(Error::Lacks {
            permission: "ALTER",
            object: format!("the schema {}, which `parallel` needs", stage::SCHEMA),
            grant,
        });
    }
    if change.stages
        && let Some(row) = catalog.rows(FOREIGN_STAGE, &[&stage::SCHEMA]).await?.first()
    {
        return Err(Error::Lacks {
            permission: "owner's",
            object: format!("the schema {}, which `parallel` needs", stage::SCHEMA),
            grant: format!(
                "ALTER AUTHORIZATION ON SCHEMA::{} TO {}",
                stage::SCHEMA,
                Quoted(&text(row, 0).unwrap_or_default())
            ),
        });
    }
    if change.clears
        && let Some(row) = catalog.rows(&cascading_tables(table), &[]).await?.first()
        && table_name(row) != *table
    {
        return Err(Error::Cascades { table: table.clone(), other: Some(table_name(row)) });
    }
    Ok(())
}

/// The error for a login that cannot see whether a table has a security policy.
pub async fn lacks_view_definition(catalog: &mut Catalog) -> Result<Error, Error> {
    let user = catalog.rows("SELECT USER_NAME()", &[]).await?.first().and_then(|row| text(row, 0)).unwrap_or_default();
    Ok(Error::Lacks {
        permission: "VIEW DEFINITION",
        object: "the database, so it cannot tell whether row-level security hides rows".to_owned(),
        grant: format!("GRANT VIEW DEFINITION TO {}", Quoted(&user)),
    })
}

const WRITABLE: &str = "\
SELECT 'tables of its own' WHERE HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE TABLE') = 1 \
UNION ALL SELECT name FROM (SELECT QUOTENAME(SCHEMA_NAME(schema_id)) + '.' + QUOTENAME(name) AS name \
FROM sys.objects WHERE type IN ('U', 'V') AND is_ms_shipped = 0) o \
WHERE 1 IN (HAS_PERMS_BY_NAME(name, 'OBJECT', 'INSERT'), HAS_PERMS_BY_NAME(name, 'OBJECT', 'UPDATE'), \
HAS_PERMS_BY_NAME(name, 'OBJECT', 'DELETE'), HAS_PERMS_BY_NAME(name, 'OBJECT', 'ALTER'))";

pub async fn writable(catalog: &mut Catalog) -> Result<Option<String>, Error> {
    Ok(catalog.rows(WRITABLE, &[]).await?.first().and_then(|row| text(row, 0)))
}
