//! What a caller can choose about a file.

use std::num::NonZeroU32;

use arrow::ipc::CompressionType;
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::table::Error;

#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct FileOptions {
    /// By default the one that `Accept` asks for, or else Parquet.
    pub format: Option<Format>,
    /// Parquet's codec, by default snappy, where `lz4` is LZ4_RAW. Arrow takes `zstd` and `lz4`, and has none by default.
    compression: Option<Codec>,
    /// zstd takes 1 to 22, gzip 0 to 9 and brotli 0 to 11.
    pub compression_level: Option<u8>,
    /// The most rows in a row group, 1,048,576 by default. A group also ends at 16 MiB.
    #[param(value_type = Option<u32>, minimum = 1)]
    pub row_group_rows: Option<NonZeroU32>,
    /// Whether columns have a dictionary. By default those do whose first rows repeat enough.
    pub dictionary: Option<bool>,
    /// Delta encoding for integers, dates, timestamps and text. Smaller for sorted data; older readers lack it.
    #[param(required = false)]
    pub delta: bool,
    /// The columns that get a bloom filter.
    pub bloom: Option<String>,
    /// `smallest` gives each column the encoding in which its first rows are smallest, with zstd.
    pub preset: Option<Preset>,
    /// Begins CSV with the mark by which Excel knows UTF-8.
    #[param(required = false)]
    pub bom: bool,
    /// `false` leaves out the apostrophe that CSV has before text that a spreadsheet would run as a formula.
    pub formula_guard: Option<bool>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Parquet,
    Csv,
    #[serde(alias = "json", alias = "ndjson")]
    Jsonl,
    Arrow,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Parquet, Self::Csv, Self::Jsonl, Self::Arrow];

    pub const fn media_type(self) -> &'static str {
        [
            "application/vnd.apache.parquet",
            "text/csv; charset=utf-8",
            "application/jsonl",
            "application/vnd.apache.arrow.stream",
        ][self as usize]
    }

    pub fn extension(self) -> &'static str {
        ["parquet", "csv", "jsonl", "arrows"][self as usize]
    }

    /// The format that a file's name calls for, given the one that the caller has asked for, if any.
    /// A folder's name may have any other ending.
    pub fn for_name(name: &str, asked: Option<Self>, is_folder: bool) -> Result<Option<Self>, Error> {
        const FOREIGN: [&str; 17] = [
            "7z", "avro", "br", "bz2", "gz", "gzip", "lz4", "ods", "orc", "tar", "tsv", "xls", "xlsx", "xml", "xz",
            "zip", "zst",
        ];
        let extension = name.rsplit_once('.').map_or_default(|(_, extension)| extension.to_ascii_lowercase());
        let named = match extension.as_str() {
            "pq" | "parq" => Some(Self::Parquet),
            "ndjson" => Some(Self::Jsonl),
            _ => Self::ALL.into_iter().find(|format| format.extension() == extension),
        };
        let refuse = |detail: String| {
            Err(Error::option(
                detail,
                "End the path in .parquet, .csv, .jsonl or .arrows. With another ending, such as .dat, give `format`.",
            ))
        };
        match (named, asked) {
            (Some(named), Some(asked)) if named != asked => {
                refuse(format!("`{name}` is not a name for a file of that `format`"))
            }
            (Some(_), _) => Ok(named),
            _ if FOREIGN.contains(&extension.as_str()) => refuse(format!("parqway does not write .{extension} files")),
            (None, None) if !is_folder && name.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic)) => {
                refuse(format!("the ending of `{name}` does not say which format to write"))
            }
            (None, _) => Ok(asked),
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Jsonl)
    }

    /// The one of ours that an `Accept` header likes best. Among equals, that is the earliest of [`ALL`](Self::ALL).
    pub fn accepted(header: &str) -> Option<Self> {
        let header = header.to_ascii_lowercase().replace("x-ndjson", "jsonl");
        let quality = |format: &Self| {
            let mut ranges = header.split(',').map(|range| range.split(';').map(str::trim));
            let mut own = ranges.find(|range| range.clone().next() == format.media_type().split(';').next())?;
            Some(own.find_map(|parameter| parameter.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0))
                .filter(|quality| *quality > 0.0)
        };
        let rated = Self::ALL.into_iter().rev().filter_map(|format| Some((quality(&format)?, format)));
        rated.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, format)| format)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Smallest,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Snappy,
    Zstd,
    Gzip,
    Lz4,
    Brotli,
    None,
}

impl FileOptions {
    pub fn of(format: Format) -> Self {
        Self { format: Some(format), ..Self::default() }
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or_default()
    }

    /// Refuses options that contradict each other or the format.
    pub fn check(&self) -> Result<(), Error> {
        let is_parquets = [
            (
                "compression",
                self.compression.is_some_and(|codec| codec != Codec::None)
                    && (self.format() != Format::Arrow || self.arrow_codec().is_none()),
            ),
            ("compression_level", self.compression_level.is_some()),
            ("row_group_rows", self.row_group_rows.is_some()),
            ("dictionary", self.dictionary.is_some()),
            ("delta", self.delta),
            ("bloom", self.bloom.is_some()),
            ("preset", self.preset.is_some()),
        ];
        match is_parquets.iter().find(|(_, is_given)| *is_given) {
            Some((name, _)) if self.format() != Format::Parquet => Err(Error::option(
                format!("this `{name}` is for Parquet, and not for {}", self.format().extension()),
                "Leave it out. Arrow takes compression=zstd or lz4.",
            )),
            _ if self.format() != Format::Csv && (self.bom || self.formula_guard.is_some()) => {
                Err(Error::option("`bom` and `formula_guard` are for CSV", "Leave them out, or add format=csv."))
            }
            _ if self.preset.is_some() && (self.delta || self.dictionary.is_some()) => {
                Err(Error::option("preset=smallest picks the encodings itself", "Leave out `delta` and `dictionary`."))
            }
            _ => self.codec().map(drop),
        }
    }

    pub fn arrow_codec(&self) -> Option<CompressionType> {
        match self.compression? {
            Codec::Zstd => Some(CompressionType::ZSTD),
            Codec::Lz4 => Some(CompressionType::LZ4_FRAME),
            _ => None,
        }
    }

    pub fn codec(&self) -> Result<Compression, Error> {
        let compression = self.compression.unwrap_or(if self.preset.is_some() { Codec::Zstd } else { Codec::Snappy });
        // Above 6, each column's compressor takes over 10 MB.
        let level = self.compression_level.or((self.preset.is_some() && compression == Codec::Zstd).then_some(6));
        let codec = match (compression, level) {
            (Codec::Snappy, None) => Some(Compression::SNAPPY),
            (Codec::Lz4, None) => Some(Compression::LZ4_RAW),
            (Codec::None, None) => Some(Compression::UNCOMPRESSED),
            (Codec::Zstd, None | Some(1..)) => {
                ZstdLevel::try_new(level.unwrap_or(1).into()).ok().map(Compression::ZSTD)
            }
            (Codec::Gzip, _) => GzipLevel::try_new(level.unwrap_or(6).into()).ok().map(Compression::GZIP),
            (Codec::Brotli, _) => BrotliLevel::try_new(level.unwrap_or(1).into()).ok().map(Compression::BROTLI),
            _ => None,
        };
        codec.ok_or_else(|| {
            let codec = format!("{compression:?}").to_lowercase();
            Error::option(
                format!("compression={codec} has no compression_level={}", level.unwrap_or_default()),
                "zstd takes 1 to 22, gzip 0 to 9 and brotli 0 to 11. The other codecs have no level.",
            )
        })
    }

    pub fn max_group_rows(&self) -> usize {
        self.row_group_rows.map_or(1 << 20, |rows| rows.get() as usize)
    }
}
