"""A damaged file is refused with a reason, or read as another reader reads what is left of it."""

import csv
import io
import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from support.samples import NESTED

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

CUTS, FLIPS = 40, 120

SAMPLE = NESTED.select(["id", "numbers", "by_name"]).add_column(
    1, "code", pa.array(["a", "é", None]).dictionary_encode()
)
SAMPLE = SAMPLE.append_column("view", pa.array(["longer than twelve", "", None], pa.string_view()))
RECORDS = [
    {"id": id, "name": f'Zoë "{id}"', "price": id + 0.25, "tags": [{"ok": True}, None]}
    for id in range(1, 5)
]
CSV = (
    'name,city,note\r\nZoë,Köln,"tea, ""green"""\r\nAnn,Oslo,"two\nlines"\r\n'
    + "Bob,Rome,none\r\n" * 3
)


def arrow(open_writer, **options):
    sink = io.BytesIO()
    with open_writer(sink, SAMPLE.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(SAMPLE, max_chunksize=2)
    return sink.getvalue()


def damaged(whole):
    dice = random.Random(len(whole))
    for length in dice.sample(range(1, len(whole)), CUTS):
        yield f"cut to {length} bytes", whole[:length]
    for _ in range(FLIPS):
        at, mask = dice.randrange(len(whole)), dice.choice([0xFF, *(1 << bit for bit in range(8))])
        yield f"byte {at} ^ {mask:#x}", whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :]


def taken(service, whole, input_format, **options):
    """Each damaged file that converts, with what it became. The others must be refused cleanly."""
    url = service.url("/v1/convert", input_format=input_format, **options)
    service.send(url, "POST", whole).content()
    for damage, body in damaged(whole):
        # The format is told from the first bytes here, which may be the damaged ones.
        inspected = service.send(service.url("/v1/inspect"), "POST", body)
        converted = service.send(url, "POST", body)
        for answer in (inspected, converted):
            if answer.status != 200:
                assert 400 <= answer.status < 500, (damage, answer.body)
                assert json.loads(answer.body)["detail"], damage
        if converted.status == 200:
            yield damage, body, converted.body


def values(table):
    """Without the names, since an empty or repeated one is replaced."""
    return [column.to_pylist() for column in table.columns]


@pytest.mark.parametrize(
    ("write", "read", "options"),
    [
        pytest.param(pa.ipc.new_stream, pa.ipc.open_stream, {}, id="stream"),
        pytest.param(pa.ipc.new_stream, pa.ipc.open_stream, {"compression": "lz4"}, id="lz4"),
        pytest.param(pa.ipc.new_file, pa.ipc.open_file, {"compression": "zstd"}, id="zstd-file"),
    ],
)
def test_arrow(service, write, read, options):
    for damage, body, answer in taken(service, arrow(write, **options), "arrow", format="arrow"):
        ours = values(pa.ipc.open_stream(answer).read_all())
        # Arrow has no checksums, so a changed value is as good as the first.
        if ours != values(SAMPLE):
            theirs = read(body).read_all()
            theirs.validate(full=True)
            assert ours == values(theirs), damage


@pytest.mark.parametrize("is_array", [False, True], ids=["lines", "array"])
def test_json(service, is_array):
    def parse(text):
        return json.loads(text, parse_float=Decimal)

    def leaves(value):
        """A column's missing members come back as nulls, and mixed values as their text."""
        if isinstance(value, dict | list):
            members = value.values() if isinstance(value, dict) else value
            return sorted(leaf for member in members for leaf in leaves(member))
        is_number = type(value) in (int, Decimal)
        return [] if value is None else [str(Decimal(value).normalize() if is_number else value)]

    lines = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
    whole = f"[{','.join(lines)}]" if is_array else "\n".join(lines)
    for damage, body, answer in taken(service, whole.encode(), "jsonl", format="jsonl"):
        theirs = parse(body) if is_array else list(map(parse, body.splitlines()))
        ours = list(map(parse, answer.splitlines()))
        assert list(map(leaves, ours)) == list(map(leaves, theirs)), damage


def test_csv(service):
    for damage, body, answer in taken(service, CSV.encode(), "csv", format="jsonl"):
        _, *theirs = filter(None, csv.reader(io.StringIO(body.decode(), newline=""), strict=True))
        ours = [[text or "" for text in json.loads(line).values()] for line in answer.splitlines()]
        assert ours == theirs, damage
