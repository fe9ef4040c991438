"""Reads folders named FORMAT-ANYTHING whole, with every library that can, and prints a line of JSON for each reading."""

import datetime
import decimal
import importlib
import json
import pathlib
import sys
import urllib.parse
from collections.abc import Callable
from typing import Any

# They are loaded by name, since the type checker runs where they are not installed.
duckdb, fastavro, pandas, pyarrow, dataset = map(
    importlib.import_module, ["duckdb", "fastavro", "pandas", "pyarrow", "pyarrow.dataset"]
)

Reading = tuple[dict[str, str], list[dict[str, Any]]]


def plain(value: Any) -> Any:
    """Spells a value alike whichever library gave it. Numbers become text, so that they keep all their digits."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        members = {name: plain(member) for name, member in value.items()}
        return {name: member for name, member in members.items() if member is not None}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if pandas.isna(value):
        return None
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None).isoformat(" ", "microseconds")
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool):
        return format(decimal.Decimal(str(value)).normalize(decimal.Context(prec=50)), "f")
    return value


def of_table(table: Any) -> Reading:
    return {field.name: str(field.type) for field in table.schema}, table.to_pylist()


def with_pyarrow(folder: pathlib.Path, kind: str) -> Reading:
    found = dataset.dataset(folder, format=kind, partitioning="hive")
    if kind != "parquet":  # text has no types, and pyarrow guesses them from the first file alone
        schema = found.schema
        for name, given in {"amount": pyarrow.float64(), "at": pyarrow.timestamp("us", "UTC")}.items():
            schema = schema.set(schema.get_field_index(name), pyarrow.field(name, given))
        found = dataset.dataset(folder, format=kind, partitioning="hive", schema=schema)
    return of_table(found.to_table())


def with_pandas(folder: pathlib.Path, _: str) -> Reading:
    # By default partitions are dictionaries, which pyarrow cannot convert if one is null.
    frame = pandas.read_parquet(folder, partitioning=dataset.partitioning(flavor="hive"))
    return {name: str(kind) for name, kind in frame.dtypes.items()}, frame.to_dict("records")


def with_duckdb(folder: pathlib.Path, kind: str) -> Reading:
    duckdb.sql("SET TimeZone = 'UTC'")
    result = duckdb.sql(f"FROM read_{kind}(?)", params=[f"{folder}/**/*.{kind}"])
    return dict(zip(result.columns, map(str, result.types))), pyarrow.table(result).to_pylist()


def with_fastavro(folder: pathlib.Path, _: str) -> Reading:
    """Reads every file under the first one's schema, as Spark and Hive do."""
    schema, rows = None, []
    for path in sorted(folder.rglob("*.avro")):
        with path.open("rb") as file:
            reader = fastavro.reader(file)
            schema = schema or reader.writer_schema
            if reader.writer_schema != schema:
                raise ValueError(f"{path} has another schema")
            name, _, value = urllib.parse.unquote(path.parent.name).partition("=")
            partition = {name: value} if value and value != "__HIVE_DEFAULT_PARTITION__" else {}
            rows += [row | partition for row in reader]
    assert schema
    kinds = {field["name"]: field["type"][1] for field in schema["fields"]}
    return {n: k if isinstance(k, str) else k.get("logicalType", k["type"]) for n, k in kinds.items()}, rows


READERS: dict[str, list[Callable[[pathlib.Path, str], Reading]]] = {
    "parquet": [with_pyarrow, with_pandas, with_duckdb],
    "avro": [with_fastavro],
    "csv": [with_pyarrow, with_duckdb],
    "json": [with_pyarrow, with_duckdb],
}


def main() -> None:
    for folder in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        kind = folder.name.partition("-")[0]
        for read in READERS[kind]:
            types, rows = read(folder, kind)
            spelled = [json.dumps(plain(row), sort_keys=True, ensure_ascii=False, separators=(",", ":")) for row in rows]
            name = read.__name__.removeprefix("with_")
            print(json.dumps({"folder": folder.name, "reader": name, "types": types, "rows": spelled}))


main()
