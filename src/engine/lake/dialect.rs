//! What a lake's SQL has of T-SQL, as DataFusion's own dialect: brackets, parameters, types and `TOP`.

use std::collections::HashMap;
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    self, Expr, LimitClause, SetExpr, TableFactor, TopQuantity, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::{GenericDialect, MsSqlDialect};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::engine::{Error, Query};
use crate::table::{Kind, SqlType};

/// Each may nest a plan one level deeper.
const MAX_TOKENS: usize = 20_000;
const MAX_DEPTH: usize = 1000;
/// A plan doubles with each of a cube's columns, and with each CTE that names the one before it twice.
const MAX_CUBE: usize = 12;
const MAX_SCANS: usize = 1000;
const OUTER_USING: &str = "outer join with USING or NATURAL. Use ON";

fn refused(error: impl ToString) -> Error {
    Error::Refused(error.to_string())
}

pub fn parse(query: &Query) -> Result<ast::Query, Error> {
    let mut tokens = Vec::<TokenWithSpan>::new();
    for TokenWithSpan { token, span } in
        Tokenizer::new(&MsSqlDialect {}, &query.sql).tokenize_with_location().map_err(refused)?
    {
        let follows_value =
            matches!(tokens.last().map(|last| &last.token), Some(Token::Word(_) | Token::RParen | Token::RBracket));
        let own = match token {
            Token::Word(word)
                if word.quote_style.is_none()
                    && let Some(name) = word.value.strip_prefix('@').map(str::to_lowercase) =>
            {
                if query.params.iter().all(|(given, _)| given.to_lowercase() != name) {
                    return Err(refused(format_args!("the parameter {} has no value", word.value)));
                }
                vec![Token::Placeholder(format!("${name}"))]
            }
            // `tags[1]` is a subscript, where `[Order Details]` is a name.
            Token::Word(word)
                if word.quote_style == Some('[')
                    && follows_value
                    && word.value.starts_with(|c: char| c.is_ascii_digit() || "'-".contains(c)) =>
            {
                [
                    vec![Token::LBracket],
                    Tokenizer::new(&GenericDialect, &word.value).tokenize().map_err(refused)?,
                    vec![Token::RBracket],
                ]
                .concat()
            }
            Token::Number(digits, _) if digits.contains(['e', 'E']) => {
                vec![Token::SingleQuotedString(digits), Token::DoubleColon, Token::make_keyword("DOUBLE")]
            }
            Token::NationalStringLiteral(text) => vec![Token::SingleQuotedString(text)],
            other => vec![other],
        };
        tokens.extend(own.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    let is_flat = |token: &Token| {
        matches!(
            token,
            Token::Whitespace(_)
                | Token::Comma
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
        )
    };
    if tokens.iter().filter(|own| !is_flat(&own.token)).count() > MAX_TOKENS {
        return Err(refused(format_args!("the SQL has more than {MAX_TOKENS} names and operators")));
    }
    let mut statements =
        Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements().map_err(refused)?;
    match (statements.pop(), statements.is_empty()) {
        (Some(ast::Statement::Query(mut parsed)), true) => match parsed.visit(&mut Clauses::default()) {
            ControlFlow::Break(clause) => Err(refused(format_args!("a lake has no {clause}"))),
            ControlFlow::Continue(()) => Ok(*parsed),
        },
        _ => Err(refused("a lake runs one query, and no other statement")),
    }
}

/// Rewrites what DataFusion would refuse or pass over, or stops at it.
#[derive(Default)]
struct Clauses {
    depth: usize,
    /// For each CTE, how many times it reads a table once those that it names are written out.
    scans: HashMap<String, usize>,
}

/// DataFusion gives their key from one side alone, and so NULL where that side has no row.
fn has_outer_using(table: &ast::TableWithJoins) -> bool {
    use ast::JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    table.joins.iter().any(|join| {
        matches!(&join.join_operator, Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
            if matches!(on, ast::JoinConstraint::Using(_) | ast::JoinConstraint::Natural))
    })
}

/// Planning time grows with the square of an expression's depth, and for arithmetic with the cube.
fn depth_of(expr: &Expr) -> usize {
    use ast::BinaryOperator::{Minus, Multiply, Plus};
    if matches!(expr, Expr::BinaryOp { op: Plus | Minus | Multiply, .. }) { 5 } else { 1 }
}

fn number(count: u64) -> Expr {
    Expr::value(ast::Value::Number(count.to_string(), false))
}

/// Makes each side of a set operation that has `TOP` a query of its own.
fn enclose(body: &mut SetExpr, empty: &ast::Query) {
    match body {
        SetExpr::SetOperation { left, right, .. } => [left, right].into_iter().for_each(|side| enclose(side, empty)),
        SetExpr::Select(select) if select.top.is_some() => {
            *body = SetExpr::Query(ast::Query { body: body.clone().into(), ..empty.clone() }.into())
        }
        _ => {}
    }
}

fn folded(name: &ast::Ident) -> String {
    name.value.to_lowercase()
}

impl Clauses {
    fn scans_in(&self, node: &impl ast::Visit) -> ControlFlow<&'static str, usize> {
        let mut scans = 0;
        ast::visit_relations(node, |name| {
            scans += name.0.last().and_then(|part| self.scans.get(&folded(part.as_ident()?))).unwrap_or(&1).max(&1);
            if scans > MAX_SCANS {
                ControlFlow::Break("room for a query that reads tables over 1000 times")
            } else {
                ControlFlow::Continue(())
            }
        })?;
        ControlFlow::Continue(scans)
    }
}

impl VisitorMut for Clauses {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<&'static str> {
        if query.for_clause.is_some() || query.format_clause.is_some() || query.settings.is_some() {
            return ControlFlow::Break("FOR, FORMAT or SETTINGS clause");
        }
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.scans.insert(folded(&cte.alias.name), self.scans_in(&cte.query)?);
        }
        self.scans_in(&query.body)?;
        if let (SetExpr::Select(select), None) = (&mut *query.body, &query.limit_clause)
            && let Some(top) = select.top.take_if(|top| !top.percent && !top.with_ties)
        {
            let limit = top.quantity.map(|quantity| match quantity {
                TopQuantity::Expr(count) => count,
                TopQuantity::Constant(count) => number(count),
            });
            query.limit_clause = Some(LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
        } else if matches!(*query.body, SetExpr::SetOperation { .. }) {
            let empty =
                Parser::new(&GenericDialect).try_with_sql("SELECT 1").and_then(|mut parser| parser.parse_query());
            enclose(&mut query.body, &empty.expect("it is a query"));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<&'static str> {
        if select.from.iter().any(has_outer_using) {
            ControlFlow::Break(OUTER_USING)
        } else if select.prewhere.is_some() || !select.connect_by.is_empty() {
            ControlFlow::Break("PREWHERE or CONNECT BY")
        } else {
            ControlFlow::Continue(())
        }
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<&'static str> {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } if has_outer_using(table_with_joins) => {
                ControlFlow::Break(OUTER_USING)
            }
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                ControlFlow::Break("TABLESAMPLE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<&'static str> {
        self.depth += depth_of(expr);
        if matches!(expr, Expr::Cube(columns) if columns.len() > MAX_CUBE) {
            ControlFlow::Break("room for a CUBE of more than 12 columns")
        } else if self.depth > MAX_DEPTH {
            ControlFlow::Break("room for so long a chain of operators. Use IN, or a subquery")
        } else {
            ControlFlow::Continue(())
        }
    }

    /// A cast to text of some length cuts it there.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<&'static str> {
        self.depth -= depth_of(expr);
        if let Expr::Cast { data_type, .. } = expr
            && let Ok(ty) = data_type.to_string().parse::<SqlType>()
            && let (Kind::Text, Some(length)) = (ty.kind(), ty.capacity())
        {
            let (substring_from, substring_for) = (Some(number(1).into()), Some(number(length as u64).into()));
            *expr = Expr::Substring {
                expr: expr.clone().into(),
                substring_from,
                substring_for,
                special: false,
                shorthand: false,
            };
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion's `float` has 32 bits, and its `timestamp` ends in 2262.
#[derive(Debug)]
pub struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, ty: &ast::DataType) -> datafusion::common::Result<Option<FieldRef>> {
        let timestamp = |digits: u64, is_instant: bool| {
            let unit = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond]
                [digits.div_ceil(3).min(3) as usize];
            DataType::Timestamp(unit, is_instant.then(|| "UTC".into()))
        };
        let name = ty.to_string();
        // With no digits given, a timestamp reaches every year.
        let digits = |scale: u8| if name.contains('(') { scale.into() } else { 6 };
        let planned = match (ty, name.parse::<SqlType>()) {
            (ast::DataType::Timestamp(digits, zone), _) => Some(timestamp(
                digits.unwrap_or(6),
                matches!(zone, ast::TimezoneInfo::Tz | ast::TimezoneInfo::WithTimeZone),
            )),
            (_, Ok(SqlType::Money | SqlType::SmallMoney)) => Some(DataType::Decimal128(19, 4)),
            (_, Ok(ty)) => match ty.kind() {
                Kind::Bool | Kind::I16 | Kind::F64 => Some(ty.kind().data_type()),
                Kind::Text => Some(DataType::Utf8View),
                Kind::Timestamp(scale) => Some(timestamp(digits(scale), false)),
                Kind::Moment(scale) => Some(timestamp(digits(scale), true)),
                _ => None,
            },
            _ => None,
        };
        Ok(planned.map(|ty| Field::new("", ty, true).into()))
    }
}
