"""A lake of New York's flights gives DuckDB's answers, and reads no more than it must."""

import secrets

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import flights
from support.jobs import run
from support.lake import Lake, assert_equal
from support.noise import write_noise
from support.service import running

FORMATS = ["parquet", "csv", "jsonl"]
THREE = "carrier,dep_delay,dest"

# A query that ends in ORDER BY is compared in its order.
QUERIES = {
    "filter": "SELECT * FROM {flights} WHERE month = 7 AND dep_delay > 120",
    "nulls": """
        SELECT month, day, flight, tailnum, dep_time FROM {flights}
        WHERE dep_time IS NULL AND (tailnum IS NULL OR tailnum NOT LIKE 'N1%')""",
    "ranges": """
        SELECT flight, dest, time_hour FROM {flights}
        WHERE (month IN (2, 12) OR dest = 'HNL') AND distance BETWEEN 2500 AND 5000
            AND time_hour >= CAST('2013-02-02T00:00:00Z' AS timestamptz) AND NOT arr_delay < 0""",
    "aggregates": """
        SELECT carrier, count(*) AS n, count(arr_delay) AS landed, sum(distance) AS miles,
            avg(arr_delay) AS mean, stddev(arr_delay) AS spread, min(tailnum) AS tail,
            max(time_hour) AS latest, sum(CASE WHEN dep_delay > 15 THEN 1 ELSE 0 END) AS late
        FROM {flights} GROUP BY carrier HAVING count(*) > 20 ORDER BY carrier""",
    "rollup": """
        SELECT origin, month, count(DISTINCT dest) AS places FROM {flights}
        GROUP BY ROLLUP (origin, month) ORDER BY origin, month""",
    "distinct": "SELECT DISTINCT origin, dest FROM {flights} ORDER BY dest DESC, origin",
    "top": """
        SELECT dep_delay, month, day, carrier, flight FROM {flights}
        ORDER BY dep_delay DESC, month, day, carrier, flight LIMIT 25 OFFSET 5""",
    "join": """
        SELECT l.name AS airline, p.name AS airport, count(*) AS n, avg(f.air_time) AS minutes
        FROM {flights} f JOIN airlines l ON l.carrier = f.carrier JOIN airports p ON p.faa = f.dest
        WHERE p.alt > 1000 GROUP BY l.name, p.name""",
    "outer join": """
        SELECT p.manufacturer, count(*) AS n, sum(p.seats) AS seats, min(f.year - p.year) AS age
        FROM {flights} f LEFT JOIN planes p ON p.tailnum = f.tailnum
        WHERE f.month = 2 GROUP BY p.manufacturer ORDER BY p.manufacturer""",
    "join on a timestamp": """
        SELECT f.origin, w.visib < 5 AS foggy, count(*) AS n, avg(w.temp) AS degrees
        FROM {flights} f JOIN weather w ON w.origin = f.origin AND w.time_hour = f.time_hour
        WHERE f.month = 12 GROUP BY f.origin, w.visib < 5""",
    "windows": """
        SELECT day, flight, tailnum,
            rank() OVER (PARTITION BY origin ORDER BY dep_delay DESC) AS place,
            lag(dep_delay) OVER timetable AS previous, sum(distance) OVER timetable AS so_far
        FROM {flights} WHERE month = 1 AND carrier = 'WN'
        WINDOW timetable AS (PARTITION BY origin ORDER BY time_hour, minute, flight)""",
    "subqueries": """
        SELECT faa, name FROM airports a
        WHERE faa IN (SELECT dest FROM {flights} WHERE month = 7 AND origin = 'EWR')
            AND NOT EXISTS (
                SELECT 1 FROM {flights} f WHERE f.month = 7 AND f.origin = 'JFK' AND f.dest = a.faa)
            AND alt < (SELECT avg(alt) FROM airports)""",
    "ctes": """
        WITH daily AS (
            SELECT month, day, sum(dep_delay) AS lost FROM {flights} GROUP BY month, day),
        worst AS (SELECT month, max(lost) AS lost FROM daily GROUP BY month)
        SELECT d.month, d.day, d.lost FROM daily d JOIN worst w USING (month, lost)""",
    "unions": """
        SELECT origin AS faa FROM {flights} WHERE month = 1
        UNION SELECT dest FROM {flights} WHERE month = 7
        EXCEPT SELECT faa FROM airports WHERE tz = -6
        UNION ALL SELECT carrier FROM airlines""",
}
FILTERS = {
    "dep_delay:gt:300": "dep_delay > 300",
    "tailnum:eq:N14228": "tailnum = 'N14228'",
    "dest:in:HNL,ANC,BQN": "dest IN ('HNL', 'ANC', 'BQN')",
    "tailnum:null": "tailnum IS NULL",
    "time_hour:lt:2013-01-01T08:00:00-05:00": "time_hour < '2013-01-01 13:00:00+00'",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="module")
def duck(root):
    with flights.lay_out(root) as connection:
        yield lambda sql: connection.sql(sql).to_arrow_table()


@pytest.fixture(scope="module")
def lake(root, duck, tmp_path_factory):
    with running(f"lake:{root}", tmp_path_factory.mktemp("service")) as service:
        yield Lake(service)


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("part-*"))


def chunk_bytes(folder, names=None):
    """The size of these columns' pages, by the files' footers."""
    footers = map(pq.read_metadata, folder.rglob("*.parquet"))
    groups = [file.row_group(n) for file in footers for n in range(file.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    return sum(c.total_compressed_size for c in chunks if not names or c.path_in_schema in names)


def test_folders_and_files_are_tables(lake):
    tables = lake.service.send(lake.service.url("/v1/tables")).json()["tables"]
    assert {table["name"] for table in tables} == {
        *(f"flights_{format}" for format in FORMATS),
        *("airlines", "airports", "planes", "weather"),
    }


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", QUERIES)
def test_a_query_gives_what_duckdb_gives(lake, duck, name, format):
    sql = QUERIES[name].format(flights=f"flights_{format}")
    expected = duck(sql)
    assert expected.num_rows > 1
    assert_equal(lake.query(sql), expected, "ORDER BY" in sql.rpartition(")")[2])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("filter", FILTERS)
def test_a_filter_gives_what_duckdb_gives(lake, duck, filter, format):
    columns = "month,day,flight,tailnum,dep_delay,time_hour"
    expected = duck(f"SELECT {columns} FROM flights_{format} WHERE {FILTERS[filter]}")
    assert expected.num_rows > 0
    assert_equal(lake.table(f"flights_{format}", columns=columns, filter=filter), expected)


def test_t_sql_spelling_is_understood(lake, duck):
    ours = lake.query(
        "SELECT TOP 40 [Dep_Delay] AS [minutes late], FLIGHT AS flight FROM dbo.[Flights_Parquet] "
        "WHERE Month = @month AND dest = N'HNL' ORDER BY dep_delay, flight",
        month=2,
    )
    theirs = duck(
        'SELECT dep_delay AS "minutes late", flight FROM flights_parquet '
        "WHERE month = 2 AND dest = 'HNL' ORDER BY dep_delay NULLS FIRST, flight LIMIT 40"
    )
    assert_equal(ours, theirs, ordered=True)


def test_a_join_that_outgrows_its_memory_spills(root, duck, tmp_path):
    sql = """
        SELECT count(*) AS n, sum(a.distance) AS miles, max(b.tailnum) AS tail, max(b.dest) AS dest
        FROM flights_parquet a JOIN flights_parquet b USING (month, day, flight, carrier, origin)"""
    with running(f"lake:{root}", tmp_path, "[limits]\nlake_memory_bytes = '128 MiB'") as service:
        assert_equal(Lake(service).query(sql), duck(sql))


def test_three_columns_scan_far_fewer_bytes_than_all(lake, root):
    whole, three = (
        lake.job(table="flights_parquet"),
        lake.job(table="flights_parquet", columns=THREE),
    )
    assert whole["rows"] == three["rows"] == 336_776
    whole, three, folder = whole["scan"], three["scan"], root / "flights_parquet"
    assert whole["files_scanned"] == three["files_scanned"] == 12
    assert three["bytes_scanned"] < whole["bytes_scanned"] / 5
    assert whole["bytes_scanned"] == chunk_bytes(folder)
    assert three["bytes_scanned"] == chunk_bytes(folder, THREE.split(","))
    assert three["bytes_skipped"] >= whole["bytes_scanned"] - three["bytes_scanned"]


@pytest.mark.parametrize("format", FORMATS)
def test_one_month_reads_one_partition(lake, root, format):
    folder = root / f"flights_{format}"
    months, july = len(list(folder.glob("*/*"))), size(folder / "year=2013/month=7")
    for scan in (
        lake.scan(table=folder.name, filter="month:eq:7"),
        lake.scan(sql=f"SELECT * FROM {folder.name} WHERE month = @month", params={"month": 7}),
    ):
        assert (scan["files_scanned"], scan["files_skipped"]) == (1, months - 1)
        assert 0.95 * july < scan["bytes_scanned"] <= july
        assert scan["bytes_skipped"] > 0.95 * (size(folder) - july)


def test_row_groups_are_skipped_by_their_statistics(lake, root):
    scan = lake.scan(table="flights_parquet", filter=["month:eq:7", "day:eq:1"])
    assert 0 < scan["bytes_scanned"] < size(root / "flights_parquet/year=2013/month=7") / 2


@pytest.mark.parametrize("format", FORMATS)
def test_a_limit_stops_early(lake, root, format):
    folder = root / f"flights_{format}"
    done = lake.job(table=folder.name, limit=100)
    assert (done["rows"], done["scan"]["files_scanned"]) == (100, 1)
    assert 0 < done["scan"]["bytes_scanned"] <= size(folder / "year=2013/month=1")


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_fewer_columns_of_text_save_nothing(lake, root, format):
    table = f"flights_{format}"
    everything = {
        "files_scanned": len(flights.TEXT_MONTHS),
        "files_skipped": 0,
        "bytes_scanned": size(root / table),
        "bytes_skipped": 0,
    }
    assert lake.scan(table=table) == everything
    assert lake.scan(table=table, columns=THREE) == everything


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize(
    "options",
    [{"columns": THREE}, {"filter": "month:eq:2"}, {"columns": THREE, "filter": "day:lte:1"}],
    ids=["columns", "partition", "row groups"],
)
def test_the_estimate_is_what_is_then_scanned(lake, options, format):
    table = f"flights_{format}"
    assert lake.estimate(table, **options) == lake.scan(table=table, **options)


def test_the_estimate_of_a_limit_is_an_upper_bound(lake, root):
    estimate = lake.estimate("flights_parquet", limit=100)["bytes_scanned"]
    scanned = lake.scan(table="flights_parquet", limit=100)["bytes_scanned"]
    assert scanned <= estimate < size(root / "flights_parquet") / 12


def test_the_estimate_of_a_query_is_what_is_then_scanned(lake):
    sql = QUERIES["outer join"].format(flights="flights_parquet")
    assert lake.post(sql, "/v1/query/schema").json()["scan"] == lake.scan(sql=sql)


def test_a_result_loads_into_another_database(root, duck, sqlite, tmp_path):
    sql = "SELECT carrier, flight, dep_delay FROM flights_parquet WHERE dep_delay > {}"
    table, source = sqlite.new_name(), {"sql": sql.format("@late"), "params": {"late": 400}}
    with running(sqlite.url, tmp_path, f"[databases.lake]\nurl = 'lake:{root}'") as service:
        job = {"import": {"table": table, "mode": "create"}, "from": {"db": "lake"} | source}
        run(service, job).json()
    assert_equal(pa.table(sqlite.select(f"SELECT * FROM {table}")), duck(sql.format(400)))


@pytest.fixture(scope="module", params=["azure", "s3"])
def remote(request, sqlite, tmp_path_factory):
    """A lake in a cloud store, and a function that puts a file in it."""
    store, prefix = request.getfixturevalue(request.param), secrets.token_hex(4)
    config = f"{store.config('cloud')}[databases.lake]\nstore = 'cloud'\nprefix = '{prefix}'"
    with running(sqlite.url, tmp_path_factory.mktemp("service"), config) as service:
        yield (
            Lake(service, "lake"),
            lambda path, file: store.write(f"cloud/{prefix}/{path}", file.read_bytes()),
        )


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_cloud_store_is_read_and_pruned_as_a_disk_is(remote, lake, root, duck, format):
    (remote, put), table = remote, f"flights_{format}"
    for file in (root / table).rglob("part-*"):
        put(file.relative_to(root), file)
    sql = f"SELECT {THREE} FROM {table} WHERE month = 7 AND dep_delay > 60"
    assert_equal(remote.query(sql), duck(sql))
    assert remote.scan(sql=sql) == lake.scan(sql=sql)


def test_a_row_group_of_more_than_8_mb_is_read_from_a_cloud_store(remote, file):
    (remote, put), rows = remote, write_noise(file, 10_000_000)
    assert pq.read_metadata(file).row_group(0).column(1).total_compressed_size > 9 * 2**20
    put("noise.parquet", file)
    assert_equal(remote.table("noise"), rows, ordered=True)
    last = remote.table("noise", filter="id:gte:99990")
    assert_equal(last, rows.filter(pc.field("id") >= 99_990), ordered=True)
    assert remote.scan(table="noise", columns="id")["bytes_scanned"] < 1_000_000
