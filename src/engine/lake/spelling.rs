//! The names in a query, which ignore case and may repeat, as they do in T-SQL.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SelectItem, SetExpr, VisitorMut};

use super::table::{FILE_NAME, FILE_PATH};
use crate::table::Column;

/// Returns the aliases of the result as they were typed. A column that has no name, or another's, gets
/// an alias with a NUL and a number, since DataFusion wants no two alike.
pub fn name_result(query: &mut ast::Query) -> Vec<String> {
    let mut body = &mut *query.body;
    let select = loop {
        body = match body {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &mut inner.body,
            SetExpr::Select(select) => break select,
            _ => return Vec::new(),
        }
    };
    let (mut aliases, mut seen) = (Vec::new(), HashSet::new());
    for (position, item) in select.projection.iter_mut().enumerate() {
        let (expr, name) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            SelectItem::UnnamedExpr(expr @ Expr::Identifier(ident)) => (expr, ident.value.clone()),
            SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts)) => {
                (expr, parts[parts.len() - 1].value.clone())
            }
            SelectItem::UnnamedExpr(expr) => (expr, String::new()),
            _ => continue,
        };
        if name.is_empty() || !seen.insert(name.to_lowercase()) {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', format!("{name}\0{position}")),
            };
        } else if matches!(item, SelectItem::ExprWithAlias { .. }) {
            aliases.push(name);
        } else if matches!(item, SelectItem::UnnamedExpr(Expr::CompoundIdentifier(_))) {
            // DataFusion calls a struct's field `t.s[name]`.
            aliases.push(format!("[{name}]"));
        }
    }
    aliases
}

/// What one of a plan's fields is called in the result.
pub fn result_name(aliases: &[String], field: &str) -> String {
    let folded = field.to_lowercase();
    let typed = aliases.iter().find_map(|alias| match alias.strip_circumfix('[', ']') {
        _ if folded == alias.to_lowercase() => Some(alias.as_str()),
        inner => inner.filter(|_| folded.ends_with(&alias.to_lowercase())),
    });
    field.split_once('\0').map(|(name, _)| name).or(typed).unwrap_or(field).to_owned()
}

/// Gives each name one spelling, since DataFusion either keeps a name's case or drops it.
#[derive(Default)]
pub struct Spelling {
    /// The tables' own, by their lower case.
    known: HashMap<String, BTreeSet<String>>,
    /// The query's first of each.
    typed: HashMap<String, String>,
}

impl Spelling {
    pub fn has_seen(&self, name: &str) -> bool {
        self.typed.contains_key(name)
    }

    /// After the columns, whose spelling a table of the same name can take.
    pub fn know_tables<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let own: Vec<_> = names.filter(|name| !self.known.contains_key(&name.to_lowercase())).collect();
        own.into_iter().for_each(|name| self.know(name));
    }

    fn know(&mut self, name: &str) {
        self.known.entry(name.to_lowercase()).or_default().insert(name.to_owned());
    }

    pub fn know_column(&mut self, column: &Column) {
        self.know(&column.name);
        column.nested.iter().flat_map(|nested| &nested.fields).for_each(|field| self.know_column(field));
    }
}

impl VisitorMut for Spelling {
    type Break = ();

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<()> {
        let folded = ident.value.to_lowercase();
        let first = self.typed.entry(folded.clone()).or_insert_with(|| ident.value.clone());
        match self.known.get(&folded) {
            Some(known) if known.len() == 1 => ident.value = known.iter().cloned().collect(),
            Some(_) => {}
            None => ident.value.clone_from(first),
        }
        ControlFlow::Continue(())
    }

    /// A table function's name is its own, whatever a column is called.
    fn post_visit_table_factor(&mut self, table: &mut ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, args: Some(_), .. } = table {
            *name = vec![Ident::new(name.to_string().to_lowercase())].into();
        }
        ControlFlow::Continue(())
    }

    /// Once a file's name or path is mentioned, `*` would have it a second time.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        let mentioned = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(Expr::Identifier(ident))
                if [FILE_NAME, FILE_PATH].contains(&ident.value.as_str()) =>
            {
                Some(vec![ident.clone()].into())
            }
            _ => None,
        };
        let names: Vec<_> = select.projection.iter().filter_map(mentioned).collect();
        for item in select.projection.iter_mut().filter(|_| !names.is_empty()) {
            if let SelectItem::Wildcard(options) = item {
                options.opt_exclude.get_or_insert(ast::ExcludeSelectItem::Multiple(names.clone()));
            }
        }
        ControlFlow::Continue(())
    }
}
