//! No upload can crash the service or exhaust it. Each test runs it under a memory cap.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, ListArray, StructArray};
use arrow::datatypes::Int32Type;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::{Builder, Db, Service, array, parquet, parquet_with};

const DRY: &str = "t?mode=create&dry_run=true";

fn capped(db: &Db) -> Service {
    Builder::capped(&db.url(), 512).env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2").start()
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 127 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

/// Thrift fields of type i32, numbered from the one before.
fn ints(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| [vec![0x15], varint(2 * u64::from(*value))].concat()).collect()
}

fn with_footer(footer: &[u8]) -> Vec<u8> {
    [b"PAR1", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

/// A file of one value, whose first page is overwritten with this one.
fn with_page(codec: Compression, header: &[u8], page: &[u8]) -> Vec<u8> {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2 * page.len() + 200).collect();
    let mut file = parquet_with(
        &[("v", array("Utf8", &[&noise]))],
        WriterProperties::builder().set_compression(codec).set_dictionary_enabled(false),
    );
    file[4..][..header.len() + page.len()].copy_from_slice(&[header, page].concat());
    file
}

fn data_header(full: u32, stored: usize, encoding: Encoding) -> Vec<u8> {
    [ints(&[0, full, stored as u32]), vec![0x2c], ints(&[1, encoding as u32, 3, 3]), vec![0, 0]].concat()
}

#[test]
fn a_body_that_is_no_whole_parquet_file_says_which_it_is() {
    let db = Db::sqlite();
    let (service, file) = (capped(&db), parquet(&[("v", array("Int32", &["1"]))]));
    service.load(DRY, b"").problem(400, "invalid_file", "empty");
    service.load(DRY, b"\x03\x04\0\0").problem(400, "invalid_file", "not Parquet");
    service.load(DRY, &file[..file.len() - 1]).problem(400, "invalid_file", "truncated");
    service.load(DRY, b"PARE\0\0\0\0PARE").problem(415, "unsupported_file", "encrypted");
    service.load(DRY, &with_footer(&[0x8c, 0, 0])).problem(415, "unsupported_file", "encrypted");
}

#[test]
fn a_footer_past_the_limits_is_refused() {
    let db = Db::sqlite();
    let service = capped(&db);
    let schema =
        |count: u64, elements: Vec<u8>| with_footer(&[vec![0x29, 0xfc], varint(count), elements, vec![0]].concat());
    service.load(DRY, &schema(60_000, [0x55, 2, 0].repeat(60_000))).problem(
        413,
        "file_too_large",
        "nests deeper than 64",
    );
    service.load(DRY, &schema(5000, vec![0; 5000])).problem(413, "file_too_large", "more than 4096 columns");
    service.load(DRY, &schema(1, [vec![0x55], varint(1 << 31), vec![0]].concat())).problem(
        400,
        "invalid_file",
        "cut short",
    );
    service.load(DRY, &schema(1 << 30, vec![0; 99])).problem(400, "invalid_file", "footer");
    service.load(DRY, &with_footer(&vec![0; 33 << 20])).problem(413, "file_too_large", "32 MiB");
}

#[test]
fn a_page_gets_no_memory_on_its_word_alone() {
    let db = Db::sqlite();
    let service = capped(&db);
    let load = |codec, header: Vec<u8>, page: &[u8]| service.load(DRY, &with_page(codec, &header, page));
    let plain = |full, stored| data_header(full, stored, Encoding::PLAIN);
    load(Compression::SNAPPY, plain(i32::MAX as u32, 4), &[0; 4]).problem(413, "file_too_large", "decode to more than");
    for codec in [Compression::SNAPPY, Compression::LZ4_RAW, Compression::ZSTD(Default::default())] {
        load(codec, plain(900 << 20, 4), &[0; 4]).problem(400, "invalid_file", "stated size");
    }

    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![0; 10 << 20]).unwrap();
    let gigabyte = member.finish().unwrap().repeat(100);
    load(Compression::GZIP(Default::default()), plain(100, gigabyte.len()), &gigabyte).problem(
        400,
        "invalid_file",
        "stated size",
    );

    let lengths = [&[2, 0, 0, 0, 2, 1, 0x80, 1, 4][..], &varint(1 << 31), &[0]].concat();
    let header = data_header(lengths.len() as u32, lengths.len(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    load(Compression::UNCOMPRESSED, header, &lengths).problem(400, "invalid_file", "lengths");
}

#[test]
fn a_page_that_fails_its_checksum_is_refused() {
    let db = Db::sqlite();
    let service = capped(&db);
    let page = [2, 0, 0, 0, 2, 1, 1, 0, 0, 0, b'x'];
    let load = |crc: u32| {
        let crc = [vec![0x15], varint(u64::from((crc << 1) ^ ((crc as i32 >> 31) as u32)))].concat();
        let header = [ints(&[0, 11, 11]), crc, vec![0x1c], ints(&[1, 0, 3, 3]), vec![0, 0]].concat();
        service.load(DRY, &with_page(Compression::UNCOMPRESSED, &header, &page))
    };
    load(crc32fast::hash(&page)).expect(200);
    load(crc32fast::hash(&page) ^ 1).problem(400, "invalid_file", "checksum");
}

#[test]
fn a_long_value_that_every_row_shares_is_not_held_for_each() {
    let db = Db::sqlite();
    let shared = DictionaryArray::new(Int32Array::from(vec![0; 2000]), array("Utf8", &[&"x".repeat(500_000)]));
    assert_eq!(capped(&db).load(DRY, &parquet(&[("v", Arc::new(shared))])).json()["rows"], 2000);
}

/// Files in every codec, page version and encoding.
fn samples() -> Vec<Vec<u8>> {
    let numbers: Vec<_> = (0..200).map(|n| if n % 7 == 0 { "∅".to_owned() } else { (n * n).to_string() }).collect();
    let column = |ty| array(ty, &numbers.iter().map(String::as_str).collect::<Vec<_>>());
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
        (0..200).map(|n| Some(vec![Some(n); n as usize % 3])),
    ));
    let record = StructArray::try_from(vec![("list", list), ("amount", column("Decimal128(30, 2)"))]).unwrap();
    let columns =
        [("n", column("Int64")), ("text", column("Utf8")), ("real", column("Float32")), ("record", Arc::new(record))];
    let codecs =
        ["uncompressed", "snappy", "gzip(1)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)", "uncompressed", "uncompressed"];
    let write = |(index, codec): (usize, &str)| {
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][index % 2];
        let properties = WriterProperties::builder()
            .set_compression(codec.parse().unwrap())
            .set_writer_version(version)
            .set_dictionary_enabled(index % 3 == 0)
            .set_column_encoding(
                "text".into(),
                [Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY][index / 2 % 2],
            )
            .set_column_encoding("real".into(), Encoding::BYTE_STREAM_SPLIT)
            .set_write_batch_size(64)
            .set_data_page_row_count_limit(64);
        parquet_with(&columns, properties)
    };
    codecs.into_iter().enumerate().map(write).collect()
}

#[test]
fn every_codec_and_encoding_gives_the_same_rows() {
    let db = Db::sqlite();
    let service = capped(&db);
    for (index, file) in samples().iter().enumerate() {
        service.load(&format!("t{index}?mode=create"), file).expect(200);
        assert_eq!(
            db.rows(&format!("SELECT * FROM t{index} WHERE n = 39601")),
            [r#"39601|39601|39601.0|{"list":[199],"amount":39601.00}"#]
        );
        assert_eq!(db.rows(&format!("SELECT * FROM t{index}")), db.rows("SELECT * FROM t0"));
    }
}

/// `PARQWAY_TEST_FUZZ` sets the number of files.
#[test]
fn a_file_damaged_at_random_loads_or_is_a_4xx() {
    let db = Db::sqlite();
    let (service, samples, mut random) = (capped(&db), samples(), fastrand::Rng::with_seed(1433));
    for case in 0..std::env::var("PARQWAY_TEST_FUZZ").map_or(1500, |count| count.parse().unwrap()) {
        let mut file = samples[case % samples.len()].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(4..file.len() - 8);
            match random.u8(..3) {
                0 => file[at] ^= 1 << random.u8(..8),
                1 => file[at] = random.u8(..),
                _ => file[at..at + 5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x07]),
            }
        }
        let answer = service.load(DRY, &file);
        assert!(answer.status < 500, "case {case}: {}", answer.text());
    }
}
