"""Fills a folder with files as other libraries write them. Those in `same` all hold the same rows."""

import datetime
import decimal
import importlib
import pathlib
import sys
from typing import Any

# They are loaded by name, since the type checker runs where they are not installed.
duckdb, fastavro, pyarrow, parquet = map(importlib.import_module, ["duckdb", "fastavro", "pyarrow", "pyarrow.parquet"])

TABLE = pyarrow.table({
    "id": pyarrow.array([-2**31, 2**31 - 1, 0, None], pyarrow.int32()),
    "price": pyarrow.array([decimal.Decimal("1.50"), decimal.Decimal("-0.01"), None, None], pyarrow.decimal128(9, 2)),
    "size": [2.0, 1e16, None, None],
    "day": [datetime.date(2024, 2, 29), datetime.date(9999, 12, 31), None, None],
    "wall": [datetime.datetime(2024, 9, 8, 0, 30), datetime.datetime(2024, 4, 6, 23, 30), None, None],
    "pair": pyarrow.array([[1, None], [3, 4], None, None], pyarrow.list_(pyarrow.int64())),
    "none": pyarrow.array([None] * 4, pyarrow.bool_()),
})

ARROW_OPTIONS: list[dict[str, Any]] = [
    {"version": "1.0", "use_compliant_nested_type": False, "compression": "brotli"},
    {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": {"id": "DELTA_BINARY_PACKED"}},
    {"store_decimal_as_integer": True, "row_group_size": 1, "write_page_index": True, "write_page_checksum": True},
]

AVRO_TYPES = {
    "id": "int",
    "price": {"type": "fixed", "name": "Price", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 2},
    "size": "double",
    "day": {"type": "int", "logicalType": "date"},
    "wall": {"type": "long", "logicalType": "local-timestamp-micros"},
    "pair": {"type": "array", "items": ["long", "null"]},
    "none": "boolean",
}


def main() -> None:
    same = pathlib.Path(sys.argv[1], "same")
    same.mkdir()
    for i, options in enumerate(ARROW_OPTIONS):
        parquet.write_table(TABLE, same / f"arrow{i}.parquet", **options)
    with parquet.ParquetWriter(same / "empty-groups.parquet", TABLE.schema) as writer:
        for table in TABLE.slice(0, 0), TABLE, TABLE.slice(0, 0):
            writer.write_table(table)
    TABLE.to_pandas(types_mapper=importlib.import_module("pandas").ArrowDtype).to_parquet(same / "pandas.parquet")
    duckdb.register("rows", TABLE)
    for version in "v1", "v2":
        duckdb.sql(f"COPY (SELECT * REPLACE (pair::BIGINT[2] AS pair) FROM rows) TO '{same}/duck{version}.parquet' "
                   f"(PARQUET_VERSION {version})")
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": [t, "null"]} for n, t in AVRO_TYPES.items()]}
    for codec in "null", "deflate", "bzip2", "xz":
        with open(same / f"{codec}.avro", "wb") as file:
            fastavro.writer(file, schema, TABLE.to_pylist(), codec=codec)
    duckdb.sql("COPY (SELECT INTERVAL '1 month 2 days 3.5 seconds' AS span, TIME '24:00:00' AS clock) "
               f"TO '{sys.argv[1]}/odd.parquet'")


main()
