"""Clients generated from the committed spec, with the manual's commands and examples."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from support.manual import code, run, running_demo
from support.programs import eventually
from support.service import CHECKOUT

SUITE = Path(__file__).parent
CONFIG = "[stores.lake]\nfolder = 'lake'"
# None of these shows in the generated code.
HARMLESS = (
    "OpenAPI 3.1 support is still in beta",
    # For any `additionalProperties: false`.
    "Failed to get the schema name: null",
    # For the members named `schema` and `null`.
    "Schema (reserved word) cannot be used as model name",
    "Null (reserved word) cannot be used as model name",
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with running_demo(tmp_path_factory.mktemp("demo"), CONFIG) as demo:
        yield demo


@pytest.fixture(scope="module")
def sales(demo):
    """The rows that the examples export."""
    return demo.table("sales", "limit=1000")


def generate(language, tmp_path_factory):
    """The folder in which the manual's command ran, with no warning."""
    folder = tmp_path_factory.mktemp(language)
    (folder / "openapi").symlink_to(CHECKOUT / "openapi")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    quick_start = "-XX:TieredStopAtLevel=1"
    log = run(folder, "sh", "-ec", code(language, "sh"), PATH=path, JAVA_OPTS=quick_start)
    assert "writing file" in log
    warnings = [line for line in log.splitlines() if " WARN " in line or " ERROR " in line]
    assert [line for line in warnings if not any(text in line for text in HARMLESS)] == []
    return folder


def assert_has_amounts(folder, sales):
    assert pq.read_table(folder / "amounts.parquet").equals(sales.select(["SaleID", "Amount"]))


class TestPython:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        return generate("Python", tmp_path_factory)

    @pytest.fixture
    def api(self, folder, monkeypatch):
        monkeypatch.syspath_prepend(folder / "python")
        return importlib.import_module("parqway_client")

    @pytest.fixture
    def client(self, api, demo):
        return api.ApiClient(api.Configuration(host=demo.url, access_token=demo.token))

    @pytest.fixture
    def finish(self, api, client):
        def finish(**request):
            jobs = api.JobsApi(client)
            id = jobs.start_job(api.JobRequest(**request)).id
            eventually(lambda: jobs.get_job(id).state == api.JobState.DONE, "the job")
            return jobs.get_job(id)

        return finish

    def test_the_example_downloads_uploads_runs_a_job_and_reads_an_error(self, folder, demo, sales):
        example = code("Python", "python")
        printed = run(folder, sys.executable, "-c", example, PYTHONPATH="python", **demo.variables)
        assert printed == "1000\n404 True\n"
        assert demo.table("sales_python").equals(sales)
        assert_has_amounts(folder, sales)

    def test_a_download_is_parquet_unless_it_names_a_format(self, api, client, sales):
        tables = api.TablesApi(client)
        assert pq.read_table(pa.BufferReader(tables.export_table("sales", limit=1000))) == sales
        options = {"columns": "SaleID", "filter": ["SaleID:gt:1", "SaleID:lt:4"]}
        csv = tables.export_table("sales", format=api.Format.CSV, **options)
        assert csv.split() == [b'"SaleID"', b"2", b"3"]

    def test_a_download_streams_and_an_upload_takes_a_files_name(self, api, client, file):
        tables = api.TablesApi(client)
        with file.open("wb") as opened:
            response = tables.export_table_without_preload_content("sales", limit=7)
            shutil.copyfileobj(response, opened)
        assert tables.import_table("named_python", str(file), mode=api.Mode.CREATE).rows == 7

    def test_jobs_go_to_a_store_and_back(self, api, finish, demo, sales):
        place = {"store": "lake", "path": "python"}
        to = api.JobTarget(**place, partition_by=["Store"])
        finish(export=api.JobExport(table="sales", limit=1000), to=to)
        load = api.JobImport(table="lake_python", mode=api.Mode.CREATE, keys=["SaleID"])
        assert finish(import_=load, from_=api.JobSource(**place)).import_.rows == 1000
        loaded = demo.table("lake_python", "order=SaleID").select(sales.column_names)
        assert loaded.to_pylist() == sales.to_pylist()

    def test_an_inspections_schema_goes_into_a_job(self, api, client, finish):
        place = {"store": "lake", "path": "python.csv"}
        export = api.JobExport(sql="SELECT @n AS n", params={"n": 7})
        written = finish(export=export, to=api.JobTarget(**place))
        file = api.JobsApi(client).get_job_result(written.id)
        schema = api.FilesApi(client).inspect_file(file).schema_
        schema.columns[0].type = "decimal(5,1)"
        load = api.JobImport(table="declared", mode=api.Mode.CREATE, schema_=schema)
        finish(import_=load, from_=api.JobSource(**place))
        described = api.TablesApi(client).get_table_schema("declared")
        assert isinstance(described, api.ExportSchema)
        (column,) = described.columns
        assert (column.name, column.sql_type) == ("n", "decimal(5,1)")

    def test_a_failed_job_raises_its_problem(self, api, finish):
        with pytest.raises(api.ApiException) as raised:
            finish(export=api.JobExport(sql="SELECT abs(-9223372036854775808) AS n"))
        assert raised.value.data.code is api.ProblemCode.SQL_ERROR

    def test_a_missing_token_is_a_problem(self, api, demo):
        with pytest.raises(api.exceptions.UnauthorizedException) as raised:
            api.TablesApi(api.ApiClient(api.Configuration(host=demo.url))).list_tables()
        assert raised.value.data.code is api.ProblemCode.MISSING_TOKEN

    def test_it_reads_the_metrics(self, api, client):
        assert b"parqway_transfers_running" in api.ProbesApi(client).get_metrics()


class TestTypeScript:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        """With the client and its two users compiled, in strict mode."""
        folder = generate("TypeScript", tmp_path_factory)
        (folder / "node_modules").symlink_to(SUITE / "node_modules")
        (folder / "package.json").write_text('{"type": "module"}')
        (folder / "example.ts").write_text(code("TypeScript", "ts"))
        shutil.copy(SUITE / "support/client.ts", folder)
        options = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
        run(folder, SUITE / "node_modules/.bin/tsc", *options, "example.ts", "client.ts")
        return folder

    def test_the_example_downloads_uploads_runs_a_job_and_reads_an_error(self, folder, demo, sales):
        assert run(folder, "node", "example.js", **demo.variables) == "1000\n404 true\n"
        assert demo.table("sales_typescript").equals(sales)
        assert_has_amounts(folder, sales)

    def test_stores_formats_and_an_answer_with_no_body(self, folder, demo):
        seen = json.loads(run(folder, "node", "client.js", **demo.variables))
        assert seen["csv"].split() == ['"SaleID"', "2", "3"]
        assert (seen["rows"], seen["deleted"]) == (1000, None)

    def test_every_enum_has_a_name_of_its_own(self, folder):
        sources = {file.name: file.read_text() for file in folder.glob("parqway/*/*.ts")}
        assert "export const Codec = {" in sources["Codec.ts"]
        assert [name for name, source in sources.items() if "Enum = {" in source] == []


class TestJava:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        return generate("Java", tmp_path_factory)

    def test_it_generates_a_class_for_each_tag_and_schema(self, folder):
        spec = json.loads((CHECKOUT / "openapi/openapi.json").read_text())
        package = folder / "java/src/main/java/parqway"
        apis, models = ({file.stem for file in (package / n).iterdir()} for n in ("api", "model"))
        assert apis == {f"{tag['name'].title()}Api" for tag in spec["tags"]}
        assert models == set(spec["components"]["schemas"])

    def test_it_compiles_and_the_example_runs_a_job(self, folder, demo, sales):
        names = ["httpclient5", "httpcore5", "httpcore5-h2"]
        jars = [Path(f"/usr/share/java/{name}.jar") for name in names]
        if not (shutil.which("javac") and all(jar.exists() for jar in jars)):
            pytest.skip("javac or libhttpclient5-java is not installed")
        # Spark brings the client's other libraries.
        for name in ("jackson-*", "jakarta.annotation-api-*", "slf4j-api-*"):
            jars += Path(pyspark.__file__).with_name("jars").glob(name)
        path = ":".join(map(str, ["classes", *jars]))
        (folder / "Example.java").write_text(code("Java", "java"))
        sources = ["Example.java", *folder.glob("java/src/main/**/*.java")]
        run(folder, "javac", "-J-XX:TieredStopAtLevel=1", "-cp", path, "-d", "classes", *sources)
        run(folder, "java", "-cp", path, "Example", **demo.variables)
        assert_has_amounts(folder, sales)
