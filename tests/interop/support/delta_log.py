"""Delta tables written from the protocol, for what the deltalake package cannot write."""

import json
import struct
import uuid
import zlib
from base64 import b85encode
from itertools import groupby
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Json = dict[str, Any]

BASE85_TO_Z85 = str.maketrans(
    f"{digits}{ascii_uppercase}{ascii_lowercase}!#$%&()*+-;<=>?@^_`{{|}}~",
    f"{digits}{ascii_lowercase}{ascii_uppercase}.-:+=^!/*?&<>()[]{{}}@%$#",
)
VECTOR_MAGIC, ROARING_WITHOUT_RUNS, MOST_IN_AN_ARRAY = 1681511377, 12346, 4096


def z85(data: bytes) -> str:
    return b85encode(data, pad=True).decode().translate(BASE85_TO_Z85)


def bitmap(positions: list[int]) -> bytes:
    """A portable 64-bit Roaring bitmap of one bucket, after Delta's magic number."""
    blocks = [
        (key, [position & 0xFFFF for position in block])
        for key, block in groupby(sorted(positions), lambda position: position >> 16)
    ]
    counts, offsets, containers = b"", b"", b""
    for key, values in blocks:
        counts += struct.pack("<HH", key, len(values) - 1)
        offsets += struct.pack("<I", 8 + 8 * len(blocks) + len(containers))
        if len(values) > MOST_IN_AN_ARRAY:
            containers += sum(1 << value for value in values).to_bytes(8192, "little")
        else:
            containers += struct.pack(f"<{len(values)}H", *values)
    header = struct.pack("<IQIII", VECTOR_MAGIC, 1, 0, ROARING_WITHOUT_RUNS, len(blocks))
    return header + counts + offsets + containers


def field(name: str, type: str | Json, id: int | None = None) -> Json:
    """With an id, its physical name is `col-ID`."""
    mapping = {"delta.columnMapping.id": id, "delta.columnMapping.physicalName": f"col-{id}"}
    return {"name": name, "type": type, "nullable": True, "metadata": mapping if id else {}}


def record(*fields: Json) -> Json:
    return {"type": "struct", "fields": fields}


def array(element: str | Json) -> Json:
    return {"type": "array", "elementType": element, "containsNull": True}


def protocol(*features: str) -> Json:
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


def remove(add: Json) -> Json:
    kept = {key: add["add"][key] for key in ("path", "deletionVector") if key in add["add"]}
    return {"remove": kept | {"dataChange": True, "deletionTimestamp": 1}}


class Log:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id, self.version = folder, str(uuid.uuid4()), 0
        (folder / "_delta_log").mkdir(parents=True)

    def commit(self, *actions: Json) -> None:
        lines = "".join(f"{json.dumps(action)}\n" for action in actions)
        (self.folder / f"_delta_log/{self.version:020}.json").write_text(lines)
        self.version += 1

    def metadata(self, *fields: Json, partitions: tuple[str, ...] = (), **settings: str) -> Json:
        """A setting's name has `_` for `.`, and no `delta.` before it."""
        return {
            "metaData": {
                "id": self.id,
                "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps(record(*fields)),
                "partitionColumns": partitions,
                "configuration": {f"delta.{k.replace('_', '.')}": v for k, v in settings.items()},
                "createdTime": 1,
            }
        }

    def add(self, rows: pa.Table, partition: Json | None = None, **options: Any) -> Json:
        file = self.folder / f"{uuid.uuid4()}.parquet"
        pq.write_table(rows, file, store_schema=False, **options)
        return {
            "add": {
                "path": file.name,
                "partitionValues": partition or {},
                "size": file.stat().st_size,
                "modificationTime": self.version,
                "dataChange": True,
                "stats": json.dumps({"numRecords": rows.num_rows}),
            }
        }

    def without(self, add: Json, positions: list[int], inline: bool = False) -> Json:
        """The same file, with a deletion vector."""
        data = bitmap(positions)
        vector = {"sizeInBytes": len(data), "cardinality": len(positions)}
        if inline:
            vector |= {"storageType": "i", "pathOrInlineDv": z85(data)}
        else:
            name = uuid.uuid4()
            framed = struct.pack(">BI", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data))
            (self.folder / "ab").mkdir(exist_ok=True)
            (self.folder / f"ab/deletion_vector_{name}.bin").write_bytes(framed)
            vector |= {"storageType": "u", "pathOrInlineDv": f"ab{z85(name.bytes)}", "offset": 1}
        return {"add": add["add"] | {"deletionVector": vector}}
