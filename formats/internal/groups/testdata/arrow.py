"""Writes the arrow-*.parquet files beside it. They hold the same rows in different codecs and encodings."""
import datetime, decimal, os, uuid
import pyarrow as pa, pyarrow.parquet as pq

rows = range(200)
def column(kind, value): return pa.array([None if n % 7 == 3 else value(n) for n in rows], kind)
table = pa.table({
    "n": pa.array(rows, pa.int32()),
    "big": column(pa.uint64(), lambda n: 2**64 - 1 - n),
    "word": column(pa.string(), lambda n: f"wörd{n % 5}"),
    "even": column(pa.bool_(), lambda n: n % 2 == 0),
    "tenth": column(pa.float32(), lambda n: n / 10),
    "price": column(pa.decimal128(9, 2), lambda n: decimal.Decimal(-n) / 100),
    "day": column(pa.date32(), lambda n: datetime.date(9999, 12, 31)),
    "at": column(pa.timestamp("ms", "UTC"), lambda n: -1000 * n - 1),
    "clock": column(pa.time64("us"), lambda n: 3_600_500_000),
    "raw": column(pa.binary(), lambda n: b"\xff\x00"),
    "id": column(pa.uuid(), lambda n: uuid.UUID(int=n).bytes),
    "map": column(pa.map_(pa.int32(), pa.list_(pa.struct([("a", pa.int8())]))), lambda n: [(k, [{"a": 1}, None]) for k in range(n % 3)]),
})
deltas = {"n": "DELTA_BINARY_PACKED", "big": "DELTA_BINARY_PACKED", "word": "DELTA_BYTE_ARRAY", "raw": "DELTA_LENGTH_BYTE_ARRAY",
          "id": "DELTA_BYTE_ARRAY", "tenth": "BYTE_STREAM_SPLIT", "even": "RLE"}
for name, options in {
    "deltas": dict(compression="none", use_dictionary=False, column_encoding=deltas, data_page_version="2.0", store_decimal_as_integer=True),
    "lz4": dict(compression="lz4", use_deprecated_int96_timestamps=True, row_group_size=150),
    "brotli": dict(compression="brotli", data_page_version="2.0", data_page_size=64, write_batch_size=64),
}.items():
    pq.write_table(table, os.path.join(os.path.dirname(__file__), f"arrow-{name}.parquet"), store_schema=False, write_statistics=False, **options)
