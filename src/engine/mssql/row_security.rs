//! Whether a security policy filters a table's rows. TRUNCATE and change tracking both ignore such a filter.

use crate::table::TableName;

/// What the login can tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RowSecurity {
    Absent,
    Present,
    /// The catalog hides policies from a login that lacks VIEW DEFINITION.
    Unknown,
}

impl RowSecurity {
    /// A batch whose one `bigint` goes to [`from_answer`](Self::from_answer). A server that is built on
    /// PostgreSQL has no `sys.security_predicates`, and takes its policies from PostgreSQL.
    pub fn query(table: &TableName) -> String {
        format!(
            "DECLARE @id int = {}, @found int; \
             IF OBJECT_ID('sys.security_predicates') IS NOT NULL EXEC sp_executesql N'SELECT @found = CASE \
             WHEN EXISTS (SELECT 1 FROM sys.security_predicates p JOIN sys.security_policies s ON s.object_id = p.object_id \
             WHERE p.target_object_id = @id AND s.is_enabled = 1) THEN 1 \
             WHEN HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), ''DATABASE'', ''VIEW DEFINITION'') = 1 THEN 0 END', \
             N'@id int, @found int OUTPUT', @id, @found OUTPUT \
             ELSE EXEC sp_executesql N'SELECT @found = CAST(relrowsecurity AS int) FROM pg_catalog.pg_class WHERE oid = @id', \
             N'@id int, @found int OUTPUT', @id, @found OUTPUT; \
             SELECT CAST(@found AS bigint) AS row_security",
            super::object_id(table)
        )
    }

    pub fn from_answer(found: Option<u64>) -> Self {
        match found {
            Some(0) => Self::Absent,
            Some(_) => Self::Present,
            None => Self::Unknown,
        }
    }
}
