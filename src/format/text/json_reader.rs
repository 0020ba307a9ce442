//! Reads JSON as columns of text, and of structs and lists of text. Numbers keep their digits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use serde_json::value::RawValue;

use super::decoder::{Decoder, PIECE_BYTES};
use super::json_records::{self, Fault, Members, Records, Text};
use super::waves::{self, WAVE_BYTES};
use crate::format::{Batches, Blob, Error, Facts, Format, MAX_COLUMNS, MAX_DEPTH, Opening, Reader, until_error};
use crate::table::buffer::{self, BATCH_BYTES, ColumnBuffer};
use crate::table::evidence::{Evidence, Given, Token};
use crate::table::incoming::{EXTENSION, FileColumn};
use crate::table::nest::{Layout, Shell};
use crate::table::notation::Mark;
use crate::table::{Batch, Kind, json};

/// Every object of a list takes room for every key that any of them has.
const MAX_CELLS: usize = 10_000_000;
const AS_TEXT: &str = "An import takes such values as JSON text, unless it has nested=tables.";

#[derive(Clone)]
pub struct JsonReader {
    blob: Blob,
    how: Opening,
    root: Seen,
    columns: Vec<FileColumn>,
    rows: u64,
    facts: Facts,
    longest: usize,
    /// Whether it can be read in pieces.
    is_split: bool,
}

/// What has stood at one place in the records.
#[derive(Default, Clone)]
struct Seen {
    scalars: Evidence,
    members: Vec<(String, Seen)>,
    positions: HashMap<String, usize>,
    has_objects: bool,
    element: Option<Box<Seen>>,
    /// How many objects it has had, and which of its parent's it was last in.
    objects: u64,
    last_in: u64,
    /// How many of its parent's objects have had it, as null or as a value.
    occurrences: u64,
}

struct Surveyor {
    given: Given,
    is_nested: bool,
    places: usize,
    objects: usize,
}

/// A value's text: a string's own, and any other's JSON.
fn text(value: &RawValue) -> Result<Cow<'_, str>, Fault> {
    Ok(match value.get().strip_prefix('"') {
        None => value.get().into(),
        Some(rest) if memchr::memchr(b'\\', rest.as_bytes()).is_none() => rest[..rest.len() - 1].into(),
        Some(_) => serde_json::from_str::<Text>(value.get())?.0,
    })
}

impl Seen {
    /// Members mostly come in the order that they first came in.
    fn position(&self, key: &str, likely: usize) -> Option<usize> {
        if self.members.get(likely).is_some_and(|(name, _)| name == key) {
            Some(likely)
        } else {
            self.positions.get(key).copied()
        }
    }

    /// `places` counts the members that are new.
    fn member(&mut self, key: &str, likely: usize, places: &mut usize) -> Result<&mut Self, Error> {
        let position = self.position(key, likely).unwrap_or(self.members.len());
        if position == self.members.len() {
            *places += 1;
            if *places > MAX_COLUMNS {
                return Err(Error::too_wide());
            }
            self.positions.insert(key.to_owned(), position);
            self.members.push((key.to_owned(), Self::default()));
        }
        Ok(&mut self.members[position].1)
    }

    fn merge(&mut self, later: Self, places: &mut usize) -> Result<(), Error> {
        self.scalars.merge(&later.scalars);
        self.occurrences += later.occurrences;
        (self.has_objects, self.objects) = (self.has_objects || later.has_objects, self.objects + later.objects);
        later
            .element
            .into_iter()
            .try_for_each(|element| self.element.get_or_insert_default().merge(*element, places))?;
        later
            .members
            .into_iter()
            .enumerate()
            .try_for_each(|(likely, (key, seen))| self.member(&key, likely, places)?.merge(seen, places))
    }

    fn see_members(&mut self, Members(members): Members, depth: usize, surveyor: &mut Surveyor) -> Result<(), Fault> {
        (self.has_objects, self.objects) = (true, self.objects + 1);
        surveyor.objects += 1;
        for (likely, (Text(key), value)) in members.into_iter().enumerate() {
            let (object, member) =
                (self.objects, self.member(&key, likely, &mut surveyor.places).map_err(Fault::Other)?);
            if std::mem::replace(&mut member.last_in, object) == object {
                return Err(Fault::Repeated(key.into_owned()));
            }
            member.occurrences += 1;
            member.see(value, depth, surveyor)?;
        }
        Ok(())
    }

    fn see(&mut self, value: &RawValue, depth: usize, surveyor: &mut Surveyor) -> Result<(), Fault> {
        match value.get().as_bytes()[0] {
            b'n' => {}
            b'{' | b'[' if !surveyor.is_nested => self.scalars.see_text(),
            // Parquet spends two levels on a list.
            b'{' | b'[' if depth >= MAX_DEPTH / 2 => {
                let detail = format!("the file's records nest deeper than {} levels", MAX_DEPTH / 2);
                return Err(Fault::Other(Error::TooLarge { detail, hint: AS_TEXT }));
            }
            b'{' => self.see_members(serde_json::from_str(value.get())?, depth + 1, surveyor)?,
            b'[' => {
                let element = self.element.get_or_insert_default();
                serde_json::from_str::<Vec<&RawValue>>(value.get())?
                    .into_iter()
                    .try_for_each(|value| element.see(value, depth + 1, surveyor))?;
            }
            first => self.scalars.see(
                &text(value)?,
                if first == b'"' { Token::JsonString } else { Token::JsonLiteral },
                &surveyor.given,
            ),
        }
        Ok(())
    }

    /// A place that has had values of several shapes, or only empty objects, is text.
    fn layout(&self) -> Option<Layout> {
        match (self.scalars.is_empty(), self.has_objects, &self.element) {
            (true, true, None) if !self.members.is_empty() => Some(Layout::Struct),
            (true, false, Some(_)) => Some(Layout::List),
            _ => None,
        }
    }

    fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.members
            .iter()
            .map(|(name, seen)| (name.as_str(), seen))
            .chain(self.element.iter().map(|element| ("element", &**element)))
    }

    fn columns(&self, given: &Given) -> Vec<FileColumn> {
        let column = |(name, seen): (&str, &Self)| FileColumn {
            is_sometimes_absent: seen.occurrences < self.objects,
            ..seen.column(name, given)
        };
        self.fields().map(column).collect()
    }

    fn column(&self, name: &str, given: &Given) -> FileColumn {
        if let Some(layout) = self.layout() {
            let fields = self.columns(given);
            let ty = layout.data_type(fields.iter().map(|field| (*field.field).clone()));
            return FileColumn { nested: Some((layout, fields)), ..FileColumn::plain(name, ty, true) };
        }
        let mut evidence = self.scalars;
        if self.has_objects || self.element.is_some() {
            evidence.see_text();
        }
        let mut column = FileColumn::text(name, evidence.reading(given, None, Some(Mark::Point)));
        if evidence.is_literal() {
            column.field =
                Arc::new(Field::clone(&column.field).with_metadata([(EXTENSION.to_owned(), json::RAW.to_owned())]));
        }
        column
    }
}

/// Collects the values of one place.
struct Builder<'a> {
    seen: &'a Seen,
    layout: Option<Layout>,
    rows: usize,
    texts: ColumnBuffer,
    nulls: NullBufferBuilder,
    lengths: Vec<usize>,
    /// `None` for a column that is not wanted.
    fields: Vec<Option<Builder<'a>>>,
}

impl<'a> Builder<'a> {
    fn new(seen: &'a Seen, layout: Option<Layout>, is_wanted: impl Fn(usize) -> bool) -> Self {
        let fields = seen.fields().enumerate().filter(|_| layout.is_some());
        let fields = fields.map(|(position, (_, seen))| is_wanted(position).then(|| Self::whole(seen))).collect();
        Self {
            seen,
            layout,
            rows: 0,
            texts: ColumnBuffer::new(Kind::Text),
            nulls: NullBufferBuilder::new(0),
            lengths: Vec::new(),
            fields,
        }
    }

    fn whole(seen: &'a Seen) -> Self {
        Self::new(seen, seen.layout(), (|_| true) as fn(usize) -> bool)
    }

    /// Returns how many cells that took, those of absent members too.
    fn push_members(&mut self, Members(members): Members) -> Result<usize, Fault> {
        let mut cells = 0;
        for (likely, (Text(key), value)) in members.into_iter().enumerate() {
            if let Some(field) = self.seen.position(&key, likely).and_then(|position| self.fields[position].as_mut()) {
                cells += field.push(Some(value))?;
            }
        }
        self.rows += 1;
        for field in self.fields.iter_mut().flatten().filter(|field| field.rows < self.rows) {
            cells += field.push(None)?;
        }
        Ok(cells)
    }

    fn push(&mut self, value: Option<&RawValue>) -> Result<usize, Fault> {
        let (value, mut cells) = (value.filter(|value| value.get() != "null"), 1);
        self.nulls.append(value.is_some() || self.layout.is_none());
        match (self.layout, value) {
            (None, None) => self.texts.push_null(self.rows),
            (None, Some(value)) => self.texts.push_bytes(text(value)?.as_bytes()),
            (Some(Layout::Struct), _) => {
                return self
                    .push_members(value.map_or(Ok(Members(Vec::new())), |value| serde_json::from_str(value.get()))?);
            }
            (Some(_), _) => {
                let values: Vec<&RawValue> = value.map_or(Ok(Vec::new()), |value| serde_json::from_str(value.get()))?;
                self.lengths.push(values.len());
                for value in values {
                    cells += self.fields[0].as_mut().map_or(Ok(0), |element| element.push(Some(value)))?;
                    if cells > MAX_CELLS {
                        let detail =
                            format!("a record's lists hold more than {MAX_CELLS} values, absent ones included");
                        return Err(Fault::Other(Error::TooLarge { detail, hint: AS_TEXT }));
                    }
                }
            }
        }
        self.rows += 1;
        Ok(cells)
    }

    fn finish(&mut self, column: &FileColumn) -> Result<ArrayRef, Error> {
        let (rows, nulls) = (std::mem::take(&mut self.rows), self.nulls.finish());
        let Some((layout, columns)) = &column.nested else { return Ok(self.texts.finish(rows)?) };
        let fields = self
            .fields
            .iter_mut()
            .flatten()
            .zip(columns)
            .map(|(field, column)| field.finish(column))
            .collect::<Result<_, _>>()?;
        let offsets = (*layout == Layout::List).then(|| OffsetBuffer::from_lengths(self.lengths.drain(..)));
        Ok(Shell { offsets, nulls }.close(column.field.data_type(), fields))
    }
}

impl JsonReader {
    /// The same file, from other bytes.
    #[cfg(feature = "lake")]
    pub fn over(&self, blob: &Blob, how: &Opening) -> Self {
        Self { blob: blob.clone(), how: how.clone(), ..self.clone() }
    }

    pub fn open(blob: Blob, how: &Opening) -> Result<Self, Error> {
        let survey = |mut records: Records| {
            let (mut root, mut surveyor) = (
                Seen::default(),
                Surveyor { given: how.options.given(), is_nested: how.is_nested, places: 0, objects: 0 },
            );
            while records.next(|members| root.see_members(members, 0, &mut surveyor))?.is_some() {}
            Ok::<_, Error>((root, records.longest, surveyor.objects))
        };
        let in_pieces = || {
            let (mut root, mut places, mut densest) = (Seen::default(), 0, 0);
            for surveyed in waves::each(json_records::pieces(Decoder::new(&blob, how)), survey) {
                let (seen, _, objects) = surveyed?;
                root.merge(seen, &mut places)?;
                densest = densest.max(objects);
            }
            // A piece is built whole, and each of its objects may take room for every key.
            Ok::<_, Error>((root, PIECE_BYTES, densest * places <= 2 * PIECE_BYTES))
        };
        // Only a reading from the start can tell a wrong cut from a fault in the file, and name its line.
        let (root, longest, is_split) = in_pieces().or_else(|_| {
            survey(Records::new(Decoder::new(&blob, how))).map(|(root, longest, _)| (root, longest, false))
        })?;
        let columns = root.columns(&how.options.given());
        let facts = Facts { format: Format::Jsonl, ..Facts::default() };
        Ok(Self { blob, how: how.clone(), rows: root.objects, root, columns, facts, longest, is_split })
    }

    fn batch(&self, records: &mut Records, columns: &[usize]) -> Result<Option<Batch>, Error> {
        let (mut root, mut bytes) =
            (Builder::new(&self.root, Some(Layout::Struct), |position| columns.contains(&position)), 0);
        while root.rows < buffer::BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(length) = records.next(|members| root.push_members(members).map(|cells| bytes += 4 * cells))?
            else {
                break;
            };
            bytes += length / 2;
        }
        let finished = root
            .fields
            .iter_mut()
            .zip(&self.columns)
            .map(|(field, column)| field.as_mut().map(|field| field.finish(column)).transpose());
        let finished = finished.collect::<Result<Vec<_>, _>>()?;
        Ok((root.rows > 0).then(|| Batch {
            arrays: columns.iter().filter_map(|column| finished[*column].clone()).collect(),
            rows: root.rows,
        }))
    }
}

impl Reader for JsonReader {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn memory(&self) -> usize {
        4 * (self.longest + WAVE_BYTES)
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let (columns, decoder) = (columns.to_vec(), Decoder::new(&self.blob, &self.how));
        if !self.is_split {
            let mut records = Records::new(decoder);
            return until_error(move || self.batch(&mut records, &columns));
        }
        let build = move |mut records| std::iter::from_fn(|| self.batch(&mut records, &columns).transpose()).collect();
        until_error(waves::flattened(waves::each(json_records::pieces(decoder), build)))
    }
}
