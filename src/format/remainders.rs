//! What timestamps leave over, as bytes that a file carries where other readers skip them.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, Int64Array};
use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::Error;
use crate::table::incoming::counts;
use crate::table::nest;
use crate::table::present::Remainder;
use crate::table::temporal::Moment;

/// Twice what a row group of ours can have.
const MAX_BYTES: usize = 64 << 20;

/// The remainders of one leaf of one column.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Plane {
    pub column: usize,
    leaf: usize,
    count: usize,
}

/// For each leaf of a column, how many values it has had, and their remainders up to the last that is not zero.
#[derive(Default)]
pub struct Gathered(Vec<(usize, Vec<Remainder>)>);

impl Gathered {
    pub fn add(&mut self, leaves: Vec<(usize, Vec<Remainder>)>) {
        self.0.resize(leaves.len(), Default::default());
        for ((count, all), (more, remainders)) in self.0.iter_mut().zip(leaves) {
            if !remainders.is_empty() {
                all.resize(*count, 0);
                all.extend(remainders);
            }
            *count += more;
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, remainders)| size_of_val(&**remainders)).sum()
    }
}

/// One zstd frame: for each plane, the low byte of every remainder and then the high ones. `None` if all are zero.
pub fn encode(columns: impl Iterator<Item = Gathered>) -> io::Result<Option<(Vec<Plane>, Vec<u8>)>> {
    let leaves = columns
        .enumerate()
        .flat_map(|(column, leaves)| leaves.0.into_iter().enumerate().map(move |(leaf, own)| (column, leaf, own)));
    let leaves: Vec<_> = leaves.filter(|(.., (_, remainders))| !remainders.is_empty()).collect();
    if leaves.is_empty() {
        return Ok(None);
    }
    let (mut encoder, mut planes) = (zstd::Encoder::new(Vec::new(), 1)?, Vec::new());
    for (column, leaf, (count, mut remainders)) in leaves {
        remainders.resize(count, 0);
        for half in 0..2 {
            encoder.write_all(&remainders.iter().map(|remainder| remainder.to_le_bytes()[half]).collect::<Vec<_>>())?;
        }
        planes.push(Plane { column, leaf, count });
    }
    Ok(Some((planes, encoder.finish()?)))
}

/// A column's remainders that have not been put back yet, by leaf, the next one last.
#[derive(Default)]
pub struct Pending(BTreeMap<usize, Vec<Remainder>>);

/// The remainders of each of these columns.
pub fn decode(planes: &[Plane], frame: impl Read, columns: &[usize]) -> Result<Vec<Pending>, Error> {
    if planes.iter().fold(0_usize, |total, plane| total.saturating_add(plane.count)) > MAX_BYTES / 2 {
        return Err(Error::damaged("it claims too many remainders"));
    }
    let (mut decoder, mut pending): (_, Vec<Pending>) =
        (zstd::Decoder::new(frame)?, columns.iter().map(|_| Pending::default()).collect());
    for &Plane { column, leaf, count } in planes {
        let mut both = vec![0; 2 * count];
        decoder.read_exact(&mut both).map_err(|_| Error::damaged("its remainders do not decompress"))?;
        for (pending, _) in pending.iter_mut().zip(columns).filter(|(_, wanted)| **wanted == column) {
            pending.0.insert(
                leaf,
                (0..count).rev().map(|index| Remainder::from_le_bytes([both[index], both[count + index]])).collect(),
            );
        }
    }
    Ok(pending)
}

impl Pending {
    /// Puts the next ones back into the column's next rows.
    pub fn restore(&mut self, array: &ArrayRef) -> Result<ArrayRef, Error> {
        if self.0.is_empty() {
            return Ok(array.clone());
        }
        let mut leaves = 0..;
        nest::map_leaves(array, &mut |leaf| {
            let Some(own) = leaves.next().and_then(|position| self.0.get_mut(&position)) else {
                return Ok(leaf.clone());
            };
            let rest = own.len().checked_sub(leaf.len()).ok_or_else(|| Error::damaged("it has too few remainders"))?;
            restore_leaf(leaf, &own.drain(rest..).rev().collect::<Vec<_>>())
        })
    }
}

/// Puts remainders back: as ticks, or as moments where the timestamps are instants.
fn restore_leaf(array: &ArrayRef, remainders: &[Remainder]) -> Result<ArrayRef, Error> {
    let DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone) = array.data_type() else {
        return Ok(array.clone());
    };
    if remainders.iter().any(|remainder| !(-8400..8410).contains(remainder)) {
        return Err(Error::damaged("a remainder is out of range"));
    }
    let moment = |(count, remainder): (&i64, &Remainder)| Moment {
        utc_ticks: match unit {
            TimeUnit::Nanosecond => count / 100,
            _ => count.saturating_mul(10).saturating_add(remainder.rem_euclid(10).into()),
        },
        offset_minutes: remainder.div_euclid(10),
    };
    let counts = counts::<i64>(array);
    let moments = counts.iter().zip(remainders).map(moment);
    let nulls = array.nulls().cloned();
    Ok(match zone {
        None => Arc::new(Int64Array::new(moments.map(|moment| moment.utc_ticks).collect(), nulls)),
        Some(_) => Arc::new(FixedSizeBinaryArray::new(
            Moment::WIDTH as i32,
            moments.flat_map(Moment::to_bytes).collect(),
            nulls,
        )),
    })
}
