//! Work on a file's pieces in parallel, a few at a time, with the results in order.

use rayon::prelude::*;

use super::decoder::PIECE_BYTES;
use crate::format::Error;

/// About how much text is worked on at once. As much again is read meanwhile.
pub const WAVE_BYTES: usize = 7 * PIECE_BYTES / 2;

/// `next` gives a piece and its size.
pub fn each<P: Send, T: Send>(
    mut next: impl FnMut() -> Result<Option<(P, usize)>, Error> + Send,
    work: impl Fn(P) -> Result<T, Error> + Send + Sync,
) -> impl Iterator<Item = Result<T, Error>> + Send {
    let mut read = move || {
        let (mut wave, mut bytes) = (Vec::new(), 0);
        while bytes < WAVE_BYTES
            && let Some((piece, size)) = next()?
        {
            wave.push(piece);
            bytes += size;
        }
        Ok(wave)
    };
    let mut ahead: Option<Result<Vec<P>, Error>> = None;
    let next_wave = move || match ahead.replace(Ok(Vec::new())).unwrap_or_else(&mut read) {
        Ok(wave) if wave.is_empty() => None,
        Ok(wave) => {
            let (later, done): (_, Vec<_>) = rayon::join(&mut read, || wave.into_par_iter().map(&work).collect());
            ahead = Some(later);
            Some(done)
        }
        Err(error) => Some(vec![Err(error)]),
    };
    std::iter::from_fn(next_wave).flatten()
}

/// The items of each of these results in turn, for [`until_error`](crate::format::until_error).
pub fn flattened<T: Send>(
    mut results: impl Iterator<Item = Result<Vec<T>, Error>> + Send,
) -> impl FnMut() -> Result<Option<T>, Error> + Send {
    let mut ready = Vec::new().into_iter();
    move || loop {
        if let Some(item) = ready.next() {
            return Ok(Some(item));
        }
        let Some(items) = results.next() else { return Ok(None) };
        ready = items?.into_iter();
    }
}
