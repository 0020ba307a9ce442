//! `embed`: a table and its child tables as one statement, and the nested columns that its rows make.
//!
//! It is one statement so that parents and children are read at the same moment, on one connection.

use super::flatten::{Marker, ROW_ID, ROW_PRESENT, VALUE};
use super::nest::Layout;
use super::select::{Projection, Select};
use super::{Column, Error, Kind, Link, Table, TableName, name};

/// A table among those that are joined. They are kept in the order of a walk from the root, which is first.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The parent's position, and the foreign key to it.
    pub parent: Option<(usize, Link)>,
    /// The columns that are read. A child's first is never NULL in a row that is there.
    pub columns: Vec<Column>,
    /// The positions among them of a key by which its rows are told apart and sorted.
    pub identity: Vec<usize>,
}

/// How one of the file's columns comes from a member's.
#[derive(Debug, Clone)]
pub enum Fold {
    Column(usize),
    Struct { marker: Option<usize>, fields: Vec<Fold> },
    Entries { marker: Option<usize>, member: usize, fields: Vec<Fold> },
}

/// A table with the children that are to be embedded in it.
pub struct Family {
    pub table: Table,
    pub children: Vec<(Link, Family)>,
}

/// The field that a child table is in its parent: `lines` for `orders_lines` or for `lines`.
pub fn field_name(link: &Link) -> &str {
    let (child, length) = (&link.child.name, link.parent.name.len());
    let is_prefixed = child.get(..length).is_some_and(|start| start.eq_ignore_ascii_case(&link.parent.name));
    child
        .get(length..)
        .and_then(|rest| rest.strip_prefix('_'))
        .filter(|rest| is_prefixed && !rest.is_empty())
        .unwrap_or(child)
}

/// The column that `nested=tables` left in a parent for this child.
pub fn marker_of(parent: &Table, link: &Link) -> Option<usize> {
    let is_it = |marker: Marker| {
        marker.layout != Layout::Struct && marker.name.to_lowercase() == field_name(link).to_lowercase()
    };
    parent
        .columns
        .iter()
        .position(|column| column.ty.kind() == Kind::Bool && Marker::parse(&column.name).is_some_and(is_it))
}

/// The column of a child's primary key that is not of its foreign key, if it has just one and that counts.
pub fn position_column<'a>(child: &'a Table, link: &Link) -> Option<&'a String> {
    let mut rest = child.key.iter().filter(|key| link.columns.iter().all(|(own, _)| !own.eq_ignore_ascii_case(key)));
    let counts = |key: &&String| {
        name::find_column(&child.columns, key)
            .is_ok_and(|index| matches!(child.columns[index].ty.kind(), Kind::I16 | Kind::I32 | Kind::I64))
    };
    rest.next().filter(|_| child.key.len() == link.columns.len() + 1).filter(counts)
}

#[derive(Debug, Clone)]
pub struct Embedding {
    pub members: Vec<Member>,
    pub columns: Vec<Column>,
    pub folds: Vec<Fold>,
}

/// A column of a family's table by its position, and what is left of its name inside a struct.
type Flat<'a> = (usize, &'a str);

struct Planner<'a> {
    family: &'a Family,
    member: usize,
    /// The children that no marker has placed yet.
    unplaced: Vec<&'a (Link, Family)>,
}

impl Embedding {
    pub fn plan(family: &Family, projection: &Projection) -> Result<Self, Error> {
        let mut members = Vec::new();
        let mut fields = Planner::fields(family, None, &mut members)?;
        if projection.columns.is_some() {
            let mut chosen = projection.positions(fields.iter().map(|(column, _)| column.name.as_str()))?;
            let embedded: Vec<_> = (0..fields.len())
                .filter(|position| fields[*position].1.has_entries() && !chosen.contains(position))
                .collect();
            chosen.extend(embedded);
            fields = chosen.into_iter().map(|position| fields[position].clone()).collect();
            members[0].keep_only(fields.iter_mut().map(|(_, fold)| fold));
        }
        let (columns, folds) = fields.into_iter().unzip();
        Ok(Self { members, columns, folds })
    }
}

impl Fold {
    fn has_entries(&self) -> bool {
        match self {
            Self::Column(_) => false,
            Self::Struct { fields, .. } => fields.iter().any(Self::has_entries),
            Self::Entries { .. } => true,
        }
    }

    fn each_column(&mut self, visit: &mut impl FnMut(&mut usize)) {
        match self {
            Self::Column(column) => visit(column),
            Self::Entries { marker, .. } => marker.iter_mut().for_each(visit),
            Self::Struct { marker, fields } => {
                marker.iter_mut().for_each(&mut *visit);
                fields.iter_mut().for_each(|field| field.each_column(visit));
            }
        }
    }
}

impl Member {
    /// The position of a column among those that are read, where it is added if need be.
    fn read(&mut self, column: &Column) -> usize {
        self.columns.iter().position(|other| other.name == column.name).unwrap_or_else(|| {
            self.columns.push(Column { nullable: column.nullable || self.parent.is_some(), ..column.clone() });
            self.columns.len() - 1
        })
    }

    fn keep_only<'a>(&mut self, folds: impl Iterator<Item = &'a mut Fold>) {
        let (all, mut identity) = (std::mem::take(&mut self.columns), std::mem::take(&mut self.identity));
        let mut keep = |position: &mut usize| *position = self.read(&all[*position]);
        identity.iter_mut().for_each(&mut keep);
        folds.for_each(|fold| fold.each_column(&mut keep));
        self.identity = identity;
    }
}

impl<'a> Planner<'a> {
    /// Adds a family's members, and returns its table's fields. A child's keys are left out of them.
    fn fields(
        family: &'a Family,
        parent: Option<(usize, &Link, bool)>,
        members: &mut Vec<Member>,
    ) -> Result<Vec<(Column, Fold)>, Error> {
        let table = &family.table;
        let column = |wanted: &String| Ok::<_, Error>(&table.columns[name::find_column(&table.columns, wanted)?]);
        let mut member = Member {
            parent: parent.map(|(index, link, _)| (index, link.clone())),
            columns: Vec::new(),
            identity: Vec::new(),
        };
        let mut hidden = vec![ROW_ID];
        if let Some((_, link, is_marked)) = parent {
            member.read(column(&link.columns[0].0)?);
            hidden.extend(link.columns.iter().map(|(own, _)| own.as_str()));
            hidden.extend(position_column(table, link).filter(|_| is_marked).map(String::as_str));
        }
        let mut referenced = family
            .children
            .iter()
            .map(|(link, _)| link.columns.iter().map(|(_, other)| other.clone()).collect::<Vec<_>>());
        let key = if table.key.is_empty() { referenced.next().unwrap_or_default() } else { table.key.clone() };
        if table.key.is_empty() && referenced.any(|other| other != key) {
            return Err(Error::option(
                format!("{} has no primary key, and its children refer to different columns", table.name),
                "Embed fewer.",
            ));
        }
        member.identity = key.iter().map(|key| Ok(member.read(column(key)?))).collect::<Result<_, Error>>()?;
        members.push(member);

        let shown = table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !hidden.iter().any(|name| name.eq_ignore_ascii_case(&column.name)));
        let mut this = Self { family, member: members.len() - 1, unplaced: family.children.iter().collect() };
        let mut fields =
            this.fold(shown.map(|(position, column)| (position, column.name.as_str())).collect(), members)?;
        for (link, child) in std::mem::take(&mut this.unplaced) {
            let is_twice = family.children.iter().filter(|(other, _)| other.child == link.child).count() > 1;
            let name = if is_twice {
                format!("{}_{}", field_name(link), link.columns[0].0)
            } else {
                field_name(link).to_owned()
            };
            fields.push(this.entries(&name, Layout::List, None, link, child, members)?);
        }
        Ok(fields)
    }

    fn fold(&mut self, flat: Vec<Flat<'a>>, members: &mut Vec<Member>) -> Result<Vec<(Column, Fold)>, Error> {
        let (table, mut fields) = (&self.family.table, Vec::new());
        let mut rest: Vec<_> = flat.into_iter().rev().collect();
        while let Some((position, name)) = rest.pop() {
            let column = &table.columns[position];
            let (read, marker) =
                (members[self.member].read(column), Marker::parse(name).filter(|_| column.ty.kind() == Kind::Bool));
            let child = self.unplaced.iter().position(|(link, _)| marker_of(table, link) == Some(position));
            let prefix = marker.as_ref().map(Marker::prefix).unwrap_or_default();
            fields.push(match (marker, child) {
                (Some(marker), Some(child)) => {
                    let (link, child) = self.unplaced.remove(child);
                    self.entries(marker.name, marker.layout, Some(read), link, child, members)?
                }
                (Some(marker @ Marker { layout: Layout::Struct, .. }), _)
                    if rest.iter().any(|(_, name)| name.starts_with(&prefix)) =>
                {
                    let mut own: Vec<_> = rest
                        .extract_if(.., |(_, name)| name.starts_with(&prefix))
                        .map(|(position, name)| (position, &name[prefix.len()..]))
                        .collect();
                    own.reverse();
                    structure(marker.name, Some(read), self.fold(own, members)?)
                }
                _ => (Column { name: name.to_owned(), ..column.clone() }, Fold::Column(read)),
            });
        }
        Ok(fields)
    }

    fn entries(
        &self,
        name: &str,
        layout: Layout,
        marker: Option<usize>,
        link: &Link,
        child: &Family,
        members: &mut Vec<Member>,
    ) -> Result<(Column, Fold), Error> {
        let member = members.len();
        let mut fields = Planner::fields(child, Some((self.member, link, marker.is_some())), members)?;
        let present = fields.extract_if(.., |(column, _)| column.name == ROW_PRESENT).next();
        let (layout, fields) = match (&present, layout, &fields[..]) {
            (None, Layout::Map, [(key, _), _]) if !key.nullable => (layout, fields),
            (None, Layout::List, [(only, _)]) if marker.is_some() && only.name.eq_ignore_ascii_case(VALUE) => {
                (layout, fields)
            }
            // A table of nothing but its foreign key still has rows.
            (.., []) => {
                (Layout::List, vec![structure("", None, vec![(members[member].columns[0].clone(), Fold::Column(0))])])
            }
            (Some((_, Fold::Column(present))), ..) => (Layout::List, vec![structure("", Some(*present), fields)]),
            _ => (Layout::List, vec![structure("", None, fields)]),
        };
        let (columns, fields) = fields.into_iter().unzip();
        Ok((Column::nesting(name, layout, columns), Fold::Entries { marker, member, fields }))
    }
}

fn structure(name: &str, marker: Option<usize>, fields: Vec<(Column, Fold)>) -> (Column, Fold) {
    let (columns, fields) = fields.into_iter().unzip();
    (Column::nesting(name, Layout::Struct, columns), Fold::Struct { marker, fields })
}

/// The statement that joins the members. `root` is the SQL of the root's own rows, which gives the
/// columns of [`Select::of_root`].
///
/// Where a table has several children, each of its rows is repeated once for each of them, so that
/// their rows come one after another and do not multiply.
pub fn join(
    select: &Select,
    members: &[Member],
    root: &str,
    table: impl Fn(&TableName) -> String,
    quote: impl Fn(&str) -> String,
    operand: impl Fn(&Column) -> String,
) -> String {
    let mut from = format!("({root}) t0");
    let sorts = select.order.iter().map(|sort| {
        (&sort.column, format!("t0.{}{}", operand(&sort.column), if sort.descending { " DESC" } else { "" }))
    });
    let (sorted, mut order): (Vec<_>, Vec<_>) = sorts.unzip();
    let (mut list, mut turns) = (Vec::new(), vec![0; members.len()]);
    let children = |index: usize| {
        members.iter().filter(|member| member.parent.as_ref().is_some_and(|(parent, _)| *parent == index)).count()
    };
    for (index, member) in members.iter().enumerate() {
        let named = |column: &Column| format!("t{index}.{}", quote(&column.name));
        if let Some((parent, link)) = &member.parent {
            turns[*parent] += 1;
            let turn =
                if children(*parent) > 1 { format!(" AND s{parent}.n = {}", turns[*parent]) } else { String::new() };
            from += &format!(
                " LEFT JOIN {} t{index} ON {}{turn}",
                table(&link.child),
                link.condition(&quote, &format!("t{index}"), &format!("t{parent}"))
            );
        }
        list.extend(member.columns.iter().map(named));
        let identity = member.identity.iter().map(|position| &member.columns[*position]);
        // SQL Server refuses a second mention.
        order.extend(
            identity
                .clone()
                .filter(|column| index > 0 || sorted.iter().all(|sorted| sorted.name != column.name))
                .map(named),
        );
        if let count @ 2.. = children(index) {
            let numbers: Vec<_> = (1..=count).map(|turn| format!("SELECT {turn} AS n")).collect();
            let is_there: Vec<_> = identity.map(|column| named(column) + " IS NOT NULL").collect();
            from += &format!(" LEFT JOIN ({}) s{index} ON {}", numbers.join(" UNION ALL "), is_there.join(" AND "));
            order.push(format!("s{index}.n"));
        }
    }
    let order = if order.is_empty() { String::new() } else { format!(" ORDER BY {}", order.join(", ")) };
    format!("SELECT {} FROM {from}{order}", list.join(", "))
}
