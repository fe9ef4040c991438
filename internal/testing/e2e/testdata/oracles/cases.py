"""What the oracles share. Each writes cases: a job, its input, and the rows that an independent engine gives for it."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from random import Random

Row = Mapping[str, object]


@dataclass
class Near:
    """A number that weir gives as a float, and so only to about 12 digits of this one."""

    value: Decimal | float


def spell(value: object) -> str:
    """Returns JSON in which decimals keep their digits."""
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Near):
        return spell({"near": value.value})
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(name)}:{spell(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    return json.dumps(value)


def write_case(folder: Path, steps: Sequence[object], inputs: Mapping[str, Sequence[Row]], want: Sequence[Row], zone: str = "UTC") -> None:
    """Writes a case. The ending of an input's name gives its format."""
    folder.mkdir(parents=True)
    (folder / "job.yaml").write_text(json.dumps({"timezone": zone, "steps": [*steps, "stdout"]}, indent=1))
    for name, rows in {**inputs, "want.json": want}.items():
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            if name.endswith(".csv"):
                table = csv.DictWriter(file, list(rows[0]))
                table.writeheader()
                table.writerows(rows)
            else:
                file.writelines(spell(row) + "\n" for row in rows)


def read(name: str) -> object:
    """Returns the step that reads an input."""
    return {"files": {"path": name, "format": name.rpartition(".")[2]}}


def amount(random: Random, digits: int = 20) -> Decimal:
    """Returns a number with up to so many digits before its point and 18 after it, often at the edge of a carry or an int64."""

    def run(length: int) -> str:
        alphabet = random.choice(["0123456789", "0123456789", "9", "0", "09", "05"])
        return "".join(random.choices(alphabet, k=length))

    whole = run(random.choice([1, 1, 2, 9, 10, 18, 19, 20]))[:digits]
    if digits >= 19 and random.random() < 0.05:
        whole = str(2**63 + random.randint(-2, 1))
    return Decimal(f"{random.choice('+-')}{whole}.{run(random.choice([0, 0, 1, 2, 9, 10, 17, 18]))}")
