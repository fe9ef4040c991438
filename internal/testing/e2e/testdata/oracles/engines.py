"""Joins, lookups, groups, ranks and functions, by SQLite, DuckDB or PostgreSQL, which the third argument names."""

import importlib
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address, ip_network
from pathlib import Path
from random import Random

from cases import Near, Row, amount, read, spell, write_case

ENGINE = sys.argv[3]
# SQLite has no decimals, so its numbers are kept to those that a float holds exactly.
NUMBER = "real" if ENGINE == "sqlite" else "decimal(38, 18)"


def literal(value: object) -> str:
    return "null" if value is None else "'" + str(value).replace("'", "''") + "'"


def query(tables: dict[str, Sequence[Row]], columns: dict[str, str], rest: str) -> list[Row]:
    """Runs a SELECT over tables of text. Each of its columns must give the JSON of a value, or null."""
    setup = []
    for name, rows in tables.items():
        setup.append(f"create temporary table {name} ({', '.join(f'{column} text' for column in rows[0])})")
        setup.append(f"insert into {name} values " + ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows))
    select = "select " + ", ".join(f"coalesce(cast({sql} as text), 'null')" for sql in columns.values()) + " " + rest
    if ENGINE == "postgres":
        command = [os.environ["WEIR_TEST_POSTGRES_CLIENT"], "-XqAt", "-F", "\t", "-v", "ON_ERROR_STOP=1", os.environ["WEIR_TEST_POSTGRES"]]
        script = ";\n".join(["set client_encoding = utf8", *setup, select])
        output = subprocess.run(command, input=script, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        found = [line.split("\t") for line in output.splitlines()]
    else:
        connection = sqlite3.connect(":memory:") if ENGINE == "sqlite" else importlib.import_module("duckdb").connect()
        for statement in setup:
            connection.execute(statement)
        found = connection.execute(select).fetchall()
    return [{name: json.loads(cell, parse_float=Decimal) for name, cell in zip(columns, row)} for row in found]


def number(column: str) -> str:
    return f"cast({column} as {NUMBER})"


def quoted(sql: str) -> str:
    return f"""'"' || {sql} || '"'"""


def keyed(random: Random, count: int, as_text: bool) -> list[Row]:
    """Returns rows whose key of two fields is often null, and whose number is spelled in several ways."""
    rows: list[Row] = []
    for n in range(count):
        spelling = str(Decimal(random.randint(-6, 6)) / 4)
        spelling += random.choice(["", "0", "00"] if "." in spelling else ["", ".0", ".00", "e0"])
        k = random.choice([spelling if as_text else Decimal(spelling)] * 5 + [None])
        rows.append({"n": n, "k": k, "tag": random.choice(["a", "A", "a ", None])})
    return rows


def joins(random: Random, folder: Path) -> None:
    # A number matches text by its value, and two texts match by their letters.
    for name, left_is_text, same in [("numbers", False, f"{number('l.k')} = {number('r.k')}"), ("texts", True, "l.k = r.k")]:
        left, right = keyed(random, 150, left_is_text), keyed(random, 60, True)
        for kind in ["inner", "left", "right", "full"]:
            want = query({"l": left, "r": right}, {"n": "l.n", "m": "r.n"}, f"from l {kind} join r on {same} and l.tag = r.tag")
            other = [read("right.csv"), {"set": {"m": "number(n)"}}, {"select": ["k", "tag", "m"]}]
            join = {"join": {"with": other, "by": ["k", "tag"], "over": "all", "kind": kind}}
            write_case(folder / f"join {name} {kind}", [read("left.json"), join, {"select": ["n", "m"]}], {"left.json": left, "right.csv": right}, want)

    left = keyed(random, 300, False)
    table = list({(row["k"] and Decimal(str(row["k"])), row["tag"]): row for row in keyed(random, 40, True)}.values())
    want = query({"l": left, "r": table}, {"n": "l.n", "n_right": quoted("r.n")}, f"from l left join r on {number('l.k')} = {number('r.k')} and l.tag = r.tag")
    steps = [read("left.json"), {"lookup": {"from": read("table.csv"), "by": ["k", "tag"]}}, {"select": ["n", "n_right"]}]
    write_case(folder / "lookup", steps, {"left.json": left, "table.csv": table}, want)

    firsts = f"select min(cast(n as integer)) from l group by {number('k')}, tag"
    want = query({"l": left}, {"n": "n"}, f"from l where k is null and tag is null or cast(n as integer) in ({firsts})")
    write_case(folder / "dedupe", [read("left.json"), {"dedupe": ["k", "tag"]}, {"select": ["n"]}], {"left.json": left}, want)


def iso(random: Random, n: int) -> str:
    """Returns the nth of some times that lie close together, in one of many offsets and spellings."""
    time = datetime(random.choice([2025, 2025, 2025, 1600, 9998]), 10, 26, tzinfo=timezone.utc) + timedelta(milliseconds=250 * 97 * n)
    text = time.astimezone(timezone(timedelta(minutes=30 * random.choice([0, random.randint(-24, 28)])))).isoformat(random.choice("T "))
    return text.replace("+00:00", random.choice(["Z", "+00:00", ""]))


def groups(random: Random, folder: Path) -> None:
    rows: list[Row] = []
    for n in random.sample(range(800), 800):
        value = Decimal(random.randint(-4000, 4000)) / 8 if ENGINE == "sqlite" else amount(random, 17)
        key = random.choice([None, *[f"k{i}" for i in range(40)]])
        rows.append({"n": n, "k": key, "v": random.choice([f"{value:f}"] * 4 + [None]), "t": iso(random, n)})
    v = number("v")
    # Text with no offset is in the job's zone, which is UTC.
    t = "julianday(t)" if ENGINE == "sqlite" else "cast(case when length(t) in (19, 26) then t || 'Z' else t end as timestamptz)"
    ranked = f"(select *, row_number() over (partition by k order by {t} desc) as place from r) as ranked"
    into = {
        "records": ("count()", "count(*)"), "given": ("count(v)", "count(v)"), "total": ("sum(v)", f"sum({v})"),
        "least": ("min(v)", f"min({v})"), "most": ("max(v)", f"max({v})"), "different": ("distinct(number(v))", f"count(distinct {v})"),
        "zeros": ("count(v == 0)", f"count(case when {v} = 0 then 1 end)"), "mean": ("avg(v)", f"avg({v})"),
        "latest": ("max(t)", quoted("max(case when place = 1 then t end)")), "last": ("max_by(number(n), t)", "max(case when place = 1 then n end)"),
    }
    if ENGINE != "sqlite":
        into["spread"] = ("stddev(v)", f"stddev_samp({v})")
    want = query({"r": rows}, {"k": quoted("k"), **{name: sql for name, (_, sql) in into.items()}}, f"from {ranked} group by k")
    want = [{name: Near(Decimal(spell(cell))) if name in ("mean", "spread") and cell else cell for name, cell in row.items()} for row in want]
    step = {"aggregate": {"by": "k", "over": "all", "into": {name: call for name, (call, _) in into.items()}}}
    write_case(folder / "groups", [read("in.csv"), step], {"in.csv": rows}, want)

    want = query({"r": rows}, {"n": quoted("n"), "rank": "place"}, f"from {ranked} where place <= 3")
    steps = [read("in.csv"), {"top": {"n": 3, "by": "k", "order": ["t desc"], "over": "all"}}, {"select": ["n", "rank"]}]
    write_case(folder / "top", steps, {"in.csv": rows}, want)


def postgres_functions(random: Random, folder: Path) -> None:
    rows: list[Row] = []
    for n in range(500):
        bits = random.choice([32, 128])
        base = random.getrandbits(bits) | 1 << bits - 1
        rows.append({
            "n": n, "word": "".join(random.choices("aZ é中?>~'", k=random.randint(1, 12))),
            "address": str(ip_address(base ^ 1 << random.randrange(bits - 1))), "net": str(ip_network((base, random.randint(0, bits)), strict=False)),
            "t": datetime.fromtimestamp(random.randint(10**9, 2 * 10**9), timezone.utc).isoformat(),
            "unit": random.choice(["year", "quarter", "month", "week", "day", "hour", "minute"]),
            "zone": random.choice(["UTC", "Asia/Kathmandu", "America/New_York", "Europe/Berlin"]),
        })
    fields = {
        "digest": ("md5(word)", quoted("md5(word)")), "encoded": ("to_base64(word)", quoted("encode(convert_to(word, 'utf8'), 'base64')")),
        "inside": ("in_cidr(address, net)", "(address::inet <<= net::cidr)"),
        "start": ("seconds(truncate_time(t, unit, zone))", "extract(epoch from date_trunc(unit, t::timestamptz, zone))"),
    }
    want = query({"r": rows}, {"n": "n", **{name: sql for name, (_, sql) in fields.items()}}, "from r")
    steps = [read("in.json"), {"set": {name: call for name, (call, _) in fields.items()}}, {"select": ["n", *fields]}]
    write_case(folder / "functions", steps, {"in.json": rows}, want)


def main() -> None:
    folder, random = Path(sys.argv[1]), Random(sys.argv[2])
    joins(random, folder)
    groups(random, folder)
    if ENGINE == "postgres":
        postgres_functions(random, folder)


main()
