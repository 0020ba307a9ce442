//! Finds a file's footer, and checks it before the library decodes it.

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::thrift::{self, Seen};
use crate::format::{Blob, Error, MAX_COLUMNS, MAX_DEPTH};

const MAX_FOOTER_BYTES: usize = 32 << 20;

pub fn read(blob: &Blob) -> Result<ParquetMetaData, Error> {
    let invalid = |detail: &str, hint| Error::Invalid { detail: detail.to_owned(), hint };
    let encrypted = || Error::Unsupported { detail: "the file is encrypted".to_owned(), hint: "Decrypt it first." };
    let (head, tail) = (blob.peek(0, 4)?, blob.peek(blob.length.saturating_sub(8), 8)?);
    let length = match (&head[..], &tail[..]) {
        (b"PARE", _) => return Err(encrypted()),
        (b"PAR1", &[a, b, c, d, b'P', b'A', b'R', b'1']) if blob.length >= 12 => {
            u32::from_le_bytes([a, b, c, d]) as usize
        }
        (b"PAR1", _) => {
            return Err(invalid(
                "the file is truncated: it begins as Parquet, but has no footer",
                "Copy it again. With curl, use --data-binary or -T: plain -d drops bytes.",
            ));
        }
        _ => {
            return Err(invalid(
                "the file is not Parquet: it does not begin with PAR1",
                "Send the file itself as the body.",
            ));
        }
    };
    let start = (blob.length - 8)
        .checked_sub(length as u64)
        .ok_or_else(|| Error::damaged("its footer is longer than itself"))?;
    if length > MAX_FOOTER_BYTES {
        let detail = format!("the file's footer has {length} bytes, and the limit is 32 MiB");
        return Err(Error::TooLarge { detail, hint: "Write it with fewer, larger row groups." });
    }
    let mut footer = Vec::from(blob.read(start, length)?);

    let (mut children, mut private_fields, mut is_encrypted) = (Vec::new(), Vec::new(), false);
    let walked = thrift::walk(&footer, &mut |path, seen| {
        match (path, seen) {
            ([2, 0], Seen::Struct) => children.push(0),
            ([2, 0, 5], Seen::Number(count)) => *children.last_mut()? = count,
            ([4, 0, 1, 0, 3, 15], Seen::List(left)) => private_fields.push(length - left - 1),
            ([8], _) => is_encrypted = true,
            // The library reads these by their ids, whatever type they are marked as.
            ([2 | 4 | 5 | 7] | [4, 0, 1 | 4] | [4, 0, 1, 0, 3, 2 | 3 | 8 | 13], seen)
                if !matches!(seen, Seen::List(_)) =>
            {
                return None;
            }
            ([2, 0] | [2, 0, 5], _) => return None,
            _ => {}
        }
        Some(())
    });
    if is_encrypted {
        return Err(encrypted());
    }
    walked.ok_or_else(|| Error::damaged("its footer cannot be read"))?;
    check_tree(&children)?;
    // Dremio had a list of its own under an id that is now an integer's. It is moved to an id that is skipped.
    private_fields.into_iter().for_each(|head| footer[head] |= 0xf0);
    ParquetMetaDataReader::decode_metadata(&footer).map_err(Error::damaged)
}

/// A schema is stored depth first, as each element's count of children. The library recurses on it.
fn check_tree(children: &[i64]) -> Result<(), Error> {
    let too_large = |detail| Error::TooLarge { detail, hint: "Write the file with only the columns that you need." };
    if children.iter().filter(|count| **count == 0).count() > MAX_COLUMNS {
        return Err(Error::too_wide());
    }
    let mut awaited = vec![1];
    for &count in children {
        match awaited.last_mut() {
            Some(siblings) if count >= 0 => *siblings -= 1,
            _ => return Err(Error::damaged("its schema is not one tree")),
        }
        awaited.push(count);
        if awaited.len() > MAX_DEPTH + 2 {
            return Err(too_large(format!("the file's schema nests deeper than {MAX_DEPTH} levels")));
        }
        while awaited.pop_if(|siblings| *siblings == 0).is_some() {}
    }
    if awaited.is_empty() { Ok(()) } else { Err(Error::damaged("its schema is cut short")) }
}
