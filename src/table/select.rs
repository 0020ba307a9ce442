//! Which rows and columns of a table a caller wants, checked against the table.

use serde::Deserialize;
use utoipa::IntoParams;

use super::embed::Member;
use super::filter::{Filter, Test};
use super::name::{self, take_name};
use super::param::{MAX_PARAMETERS, Param};
use super::{Column, Error, SqlType, Table, TableName};

/// Options that apply to any result, a query's too.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Projection {
    /// The columns to export, in this order. A name that holds a comma goes in brackets.
    pub columns: Option<String>,
    /// The most rows to export.
    pub limit: Option<u64>,
}

impl Projection {
    /// The positions of the chosen columns among `names`.
    pub fn positions<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<Vec<usize>, Error> {
        match &self.columns {
            Some(list) => name::list("columns", list)?.iter().map(|wanted| name::find(names.clone(), wanted)).collect(),
            None => Ok((0..names.count()).collect()),
        }
    }
}

/// Options that the database applies to a table.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Criteria {
    /// `COLUMN:OP:VALUE`, where OP is eq, ne, lt, lte, gt, gte, like, in, lt_or_null, null or notnull. Repeat it to require several.
    #[serde(default)]
    #[param(required = false)]
    pub filter: Vec<String>,
    /// The columns to sort by. A leading `-` sorts descending.
    pub order: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Sort {
    pub column: Column,
    pub descending: bool,
}

/// A read of one table in which every name is the table's own and every value is typed.
#[derive(Debug, Clone)]
pub struct Select {
    pub table: TableName,
    pub columns: Vec<Column>,
    pub filters: Vec<Filter>,
    pub order: Vec<Sort>,
    pub limit: Option<i64>,
    pub shape: Shape,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Rows,
    /// The values of its one column at which its sorted rows fall into this many equal parts.
    SplitPoints(u32),
    /// The rows that change tracking has seen change since a version, or all of them. The last column
    /// is [`CHANGE_COLUMN`], and a deleted row has only its key.
    Changes {
        since: Option<i64>,
        key: Vec<String>,
    },
    /// Its rows joined with their children's. The select's columns are all the members', one after another.
    Joined(Vec<Member>),
}

/// `I`, `U` or `D`.
pub const CHANGE_COLUMN: &str = "_change";

impl Select {
    pub fn plan(table: &Table, projection: &Projection, criteria: &Criteria) -> Result<Self, Error> {
        let all = &[&table.columns[..], &table.unlisted].concat();
        let offered = if projection.columns.is_some() { all } else { &table.columns };
        let positions = projection.positions(offered.iter().map(|column| column.name.as_str()))?;
        let filters = criteria.filter.iter().map(|text| Filter::read(all, text)).collect::<Result<Vec<_>, _>>()?;
        if filters.iter().map(|filter| filter.test.parameter_count()).sum::<usize>() > MAX_PARAMETERS {
            return Err(Error::option(
                format!("the filters hold more than {MAX_PARAMETERS} values"),
                "Split the request.",
            ));
        }
        Ok(Self {
            columns: positions.into_iter().map(|position| all[position].clone()).collect(),
            filters,
            order: criteria.order.as_ref().map_or(Ok(Vec::new()), |text| read_order(all, text))?,
            limit: projection.limit.map(|limit| limit.try_into().unwrap_or(i64::MAX)),
            table: table.name.clone(),
            shape: Shape::Rows,
        })
    }

    /// The values of one column that are not NULL.
    pub fn values_of(table: &Table, column: &Column, shape: Shape) -> Self {
        let filters = vec![Filter { column: column.clone(), test: Test::NotNull }];
        Self {
            table: table.name.clone(),
            columns: vec![column.clone()],
            filters,
            order: Vec::new(),
            limit: None,
            shape,
        }
    }

    /// The root's own rows of a join, with all that is read of them, joined on or sorted by.
    pub fn of_root(&self, members: &[Member]) -> Self {
        let links = members.iter().filter_map(|member| member.parent.as_ref()).filter(|(parent, _)| *parent == 0);
        let referenced = links.flat_map(|(_, link)| &link.columns).map(|(_, name)| Column::new(name, SqlType::Variant));
        let mut columns = members[0].columns.clone();
        for column in referenced.chain(self.order.iter().map(|sort| sort.column.clone())) {
            if name::find_column(&columns, &column.name).is_err() {
                columns.push(column);
            }
        }
        // A derived table may be sorted only to pick its first rows.
        let order = if self.limit.is_some() { self.order.clone() } else { Vec::new() };
        Self { columns, order, shape: Shape::Rows, ..self.clone() }
    }

    /// The SQL of [`Shape::SplitPoints`]. `count` is the engine's function for a 64-bit count.
    pub fn split_points(column: &str, operand: &str, from: &str, parts: u32, count: &str) -> String {
        format!(
            "SELECT v FROM (SELECT {column} AS v, ROW_NUMBER() OVER (ORDER BY {operand}) - 1 AS r, {count}(*) OVER () AS n FROM {from}) ranked \
             WHERE r > 0 AND r * {parts} / n > (r - 1) * {parts} / n ORDER BY r"
        )
    }

    /// The `WHERE` and `ORDER BY` clauses and their parameters, which are named `@p1`, `@p2`...
    /// `operand` spells a column where it is compared, and `comparand` a parameter's marker beside it.
    pub fn clauses(
        &self,
        operand: impl Fn(&Column) -> String,
        comparand: impl Fn(&Column, &Param, String) -> String,
    ) -> (String, Vec<(String, Param)>) {
        let mut params = Vec::new();
        let mut sql = String::new();
        for (index, Filter { column, test }) in self.filters.iter().enumerate() {
            let condition = test.sql(&operand(column), &mut |param| {
                params.push((format!("p{}", params.len() + 1), param.clone()));
                comparand(column, param, format!("@p{}", params.len()))
            });
            sql += &format!(" {} {condition}", if index == 0 { "WHERE" } else { "AND" });
        }
        for (index, Sort { column, descending }) in self.order.iter().enumerate() {
            let direction = if *descending { " DESC" } else { "" };
            sql += &format!("{} {}{direction}", if index == 0 { " ORDER BY" } else { "," }, operand(column));
        }
        (sql, params)
    }
}

fn read_order(columns: &[Column], text: &str) -> Result<Vec<Sort>, Error> {
    let mut order: Vec<Sort> = Vec::new();
    let mut rest = Some(text);
    while let Some(item) = rest.map(str::trim_start) {
        let name = item.trim_prefix(['-', '+']);
        let (name, after) = take_name(name, ',').ok_or_else(|| name::malformed_list("order", text))?;
        let column = &columns[name::find_column(columns, &name)?];
        // A second mention cannot change the order, and SQL Server refuses it.
        if order.iter().all(|sort| sort.column != *column) {
            order.push(Sort { column: column.clone(), descending: item.starts_with('-') });
        }
        rest = after;
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Quoted;

    fn plan(filter: &[&str], order: Option<&str>) -> Result<(String, Vec<String>), Error> {
        let columns = vec![
            Column::new("a:b", SqlType::Int),
            Column::new("Name", SqlType::NText),
            Column::new("At", SqlType::Time(0)),
        ];
        let table = Table::new(TableName::parse("t")?, columns);
        let criteria =
            Criteria { filter: filter.iter().map(|text| text.to_string()).collect(), order: order.map(str::to_owned) };
        let (sql, params) = Select::plan(&table, &Projection::default(), &criteria)?
            .clauses(|column| Quoted(&column.name).to_string(), |_, _, marker| marker);
        Ok((sql, params.iter().map(|(_, param)| param.value.text(0)).collect()))
    }

    #[test]
    fn values_reach_sql_only_as_parameters() {
        let (sql, values) =
            plan(&["[a:b]:gte:5", r#"name:in:x'--,"y,""z""",="#, "At:eq:10:30", "At:notnull"], Some("-name, At,Name"))
                .unwrap();
        assert_eq!(
            sql,
            " WHERE [a:b] >= @p1 AND [Name] IN (@p2, @p3, @p4) AND [At] = @p5 AND [At] IS NOT NULL ORDER BY [Name] DESC, [At]"
        );
        assert_eq!(values, ["5", "x'--", "y,\"z\"", "=", "10:30:00"]);
    }

    #[test]
    fn a_malformed_filter_says_what_is_wrong() {
        for (filter, reason) in [
            ("Name", "no operator"),
            ("Name:is:x", "`is` is not an operator"),
            ("Name:eq", "no value"),
            ("Name:null:x", "takes no value"),
            ("[a:b]:eq:five", "not an integer"),
            ("Nme:eq:x", "no column `Nme`"),
        ] {
            let error = plan(&[filter], None).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
