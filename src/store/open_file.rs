//! A file that is read in place, by threads that may block.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetResultPayload, ObjectMeta};
use positioned_io::ReadAt;
use tokio::runtime::Handle;

use super::{Error, Place, Store};

/// What is held of a file in a cloud, over all the ranges that are being read.
const HELD_BYTES: u64 = 16 << 20;
const PIECE_BYTES: Range<u64> = 32 << 10..4 << 20;
/// A reader may look this far past the end of a range, for a header.
const SLACK_BYTES: u64 = 256;
const REQUESTS: usize = 8;

pub struct OpenFile {
    place: Place,
    meta: ObjectMeta,
    runtime: Handle,
    /// Gets each byte of the expected ranges once, when it is read.
    tally: Arc<AtomicU64>,
    unread: Mutex<Vec<Range<u64>>>,
    /// With the time of its last change.
    local: Option<(File, chrono::DateTime<chrono::Utc>)>,
    windows: Mutex<Vec<Window>>,
}

/// The piece that is held of a range that is read from its start to its end.
struct Window {
    range: Range<u64>,
    piece: u64,
    start: u64,
    bytes: Bytes,
}

impl OpenFile {
    /// Reading fails if the file is no longer the one that was listed.
    pub fn new(store: &Store, meta: &ObjectMeta, runtime: &Handle, tally: Arc<AtomicU64>) -> Result<Self, Error> {
        let place = Place { store: store.clone(), path: meta.location.clone() };
        let local = match store.is_local().then(|| runtime.block_on(place.get(None, meta.e_tag.clone()))).transpose()? {
            Some(object_store::GetResult { payload: GetResultPayload::File(file, _), meta, .. }) => {
                Some((file, meta.last_modified))
            }
            _ => None,
        };
        Ok(Self {
            place,
            meta: meta.clone(),
            runtime: runtime.clone(),
            tally,
            unread: Mutex::default(),
            local,
            windows: Mutex::default(),
        })
    }

    /// Says which ranges will be read. A cloud is asked for the start of each at once.
    pub fn expect(&self, mut ranges: Vec<Range<u64>>) -> Result<(), Error> {
        *self.unread.lock().unwrap() = Self::distinct(ranges.clone());
        if self.local.is_some() {
            return Ok(());
        }
        ranges.iter_mut().for_each(|range| range.end = range.end.saturating_add(SLACK_BYTES).min(self.meta.size));
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        let piece = (HELD_BYTES / ranges.len().max(1) as u64).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        ranges.dedup_by(|next, last| {
            let joins = next.start <= last.end && next.end - last.start <= piece;
            last.end = if joins { next.end.max(last.end) } else { last.end };
            joins
        });
        let open = async |range: Range<u64>| {
            let bytes = self.fetch(range.start..range.end.min(range.start + piece)).await?;
            Ok::<_, Error>(Window { start: range.start, range, piece, bytes })
        };
        *self.windows.lock().unwrap() =
            self.runtime.block_on(stream::iter(ranges).map(open).buffered(REQUESTS).try_collect())?;
        Ok(())
    }

    /// In order, without those that lie inside another.
    pub fn distinct(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges.sort_by_key(|range| (range.start, u64::MAX - range.end));
        ranges.dedup_by(|next, last| next.end <= last.end);
        ranges
    }

    fn count(&self, read: Range<u64>) {
        let mut unread = self.unread.lock().unwrap();
        let own = unread.partition_point(|range| range.end <= read.start);
        if let Some(range) = unread.get_mut(own).filter(|range| range.start < read.end) {
            let end = range.end.min(read.end);
            self.tally.fetch_add(end - std::mem::replace(&mut range.start, end), Relaxed);
        }
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes, Error> {
        self.place.range(range, self.meta.e_tag.clone()).await
    }

    fn remote(&self, wanted: Range<u64>) -> Result<Bytes, Error> {
        let windows = self.windows.lock().unwrap();
        let holds =
            |window: &&Window| window.start <= wanted.start && wanted.end <= window.start + window.bytes.len() as u64;
        if let Some(Window { start, bytes, .. }) = windows.iter().find(holds) {
            return Ok(bytes.slice((wanted.start - start) as usize..(wanted.end - start) as usize));
        }
        let index = windows.iter().rposition(|window| window.range.contains(&wanted.start));
        let ahead = index.map_or(0, |index| windows[index].range.end.min(wanted.start + windows[index].piece));
        drop(windows);
        let bytes = self.runtime.block_on(self.fetch(wanted.start..wanted.end.max(ahead)))?;
        if let Some(index) = index {
            let window = &mut self.windows.lock().unwrap()[index];
            (window.start, window.bytes) = (wanted.start, bytes.clone());
        }
        Ok(bytes)
    }
}

impl ReadAt for OpenFile {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let read = match (&self.local, offset..self.meta.size.min(offset + into.len() as u64)) {
            (_, wanted) if wanted.is_empty() => 0,
            (Some((file, modified)), _) => {
                let read = file.read_at(offset, into)?;
                // It can be written over while it is open.
                if *modified != chrono::DateTime::<chrono::Utc>::from(file.metadata()?.modified()?) {
                    return Err(io::Error::other(Error::NotFound(format!("{} as it was", self.place))));
                }
                read
            }
            (None, wanted) => io::Read::read(&mut &self.remote(wanted).map_err(io::Error::other)?[..], into)?,
        };
        self.count(offset..offset + read as u64);
        Ok(read)
    }
}
