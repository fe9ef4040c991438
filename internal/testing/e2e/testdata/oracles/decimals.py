"""Arithmetic, comparisons and aggregates of numbers with up to 38 digits, by Python's decimal module."""

import decimal
import statistics
import sys
from decimal import Decimal
from pathlib import Path
from random import Random

from cases import Near, Row, amount, read, write_case


def rounded(number: Decimal, places: int, rule: str) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), rule)


def expressions(random: Random, folder: Path, name: str) -> None:
    rows: list[Row] = []
    want: list[Row] = []
    for n in range(3000):
        a, places = amount(random), random.randint(-3, 19)
        b = random.choice([amount(random), amount(random), a, -a, rounded(a, 18, decimal.ROUND_DOWN), a + Decimal("1e-18")])
        rows.append({"n": n, "a": a, "b": b, "places": places})
        want.append({
            "row": n, "sum": a + b, "difference": a - b, "product": a * b, "remainder": a % b if b else None,
            "quotient": Near(a / b) if b else None, "less": a < b, "equal": a == b, "among": a == b, "least": min(a, b), "size": abs(a),
            "nearest": rounded(a, places, decimal.ROUND_HALF_UP), "down": rounded(a, places, decimal.ROUND_FLOOR),
            "up": rounded(a, places, decimal.ROUND_CEILING), "whole": int(a),
        })
    fields = {
        "row": "number(n)", "sum": "a + b", "difference": "a - b", "product": "a * b", "remainder": "b == 0 ? null : a % b",
        "quotient": "b != 0 ? a / b : null", "less": "a < b", "equal": "a == number(b)", "among": "number(a) in [b]", "least": "min(a, b)",
        "size": "abs(a)", "nearest": "round(a, places)", "down": "floor(a, places)", "up": "ceil(a, places)", "whole": "int(a)",
    }
    write_case(folder, [read(name), {"set": fields}, {"select": list(fields)}], {name: rows}, want)


def aggregates(random: Random, folder: Path, name: str) -> None:
    rows: list[Row] = []
    want: list[Row] = []
    for key in range(300):
        values = [amount(random) for _ in range(random.randint(1, 12))]
        if key % 3 == 0:
            values += [-value for value in values]
        rows += [{"key": f"k{key}", "v": value} for value in [*values, None]]
        want.append({
            "key": f"k{key}", "total": sum(values), "mean": Near(statistics.mean(values)), "least": min(values), "most": max(values),
            "spread": Near(statistics.stdev(values)) if len(values) > 1 else None, "different": len(set(values)),
        })
    random.shuffle(rows)
    into = {"total": "sum(v)", "mean": "avg(v)", "least": "min(v)", "most": "max(v)", "spread": "stddev(v)", "different": "distinct(number(v))"}
    write_case(folder / "aggregate", [read(name), {"aggregate": {"by": "key", "over": "all", "into": into}}], {name: rows}, want)
    fold = {"fold": {"by": "key", "start": "0", "update": "state + (v ?? 0)", "as": "total"}}
    write_case(folder / "fold", [read(name), fold], {name: rows}, [{"key": row["key"], "total": row["total"]} for row in want])


def main() -> None:
    decimal.getcontext().prec = 200
    folder, random = Path(sys.argv[1]), Random(sys.argv[2])
    for name in ["in.json", "in.csv"]:
        expressions(random, folder / name / "expressions", name)
        aggregates(random, folder / name, name)


main()
