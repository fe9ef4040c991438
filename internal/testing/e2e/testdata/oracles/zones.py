"""Times around every zone's changes of the clock, by Python's zoneinfo, strptime and strftime."""

import sys
import zoneinfo
from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

from cases import Row, read, write_case

DAY = 86400


def offset(zone: ZoneInfo, second: int) -> timedelta | None:
    return datetime.fromtimestamp(second, zone).utcoffset()


def changes(zone: ZoneInfo) -> list[int]:
    """Returns the instants from 1973 to 2039 at which a zone's offset changes, but for any that lasted under 40 days."""
    found = []
    for start in range(1100 * DAY, 25500 * DAY, 40 * DAY):
        low, high = start, start + 40 * DAY
        if offset(zone, low) == offset(zone, high):
            continue
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if offset(zone, middle) == offset(zone, low) else (low, middle)
        found.append(high)
    return found


def near(random: Random, change: int) -> int:
    return change + random.choice([-1, 0, 1800, -1800, 3599, -3600, random.randint(-DAY, DAY)])


def skipped_or_repeated(random: Random, zone: ZoneInfo, change: int) -> datetime:
    """Returns a reading of the clock as if it had not been changed."""
    return datetime.fromtimestamp(change - 1, zone).replace(tzinfo=None) + timedelta(seconds=1 + near(random, 0))


def instant(wall: datetime, zone: ZoneInfo) -> int:
    """With fold 0, a skipped time moves forward and a repeated one is its first pass."""
    return int(wall.replace(tzinfo=zone, fold=0).timestamp())


def start_of_day(second: int, zone: ZoneInfo) -> int:
    """A day starts when the clock first reaches it, and does not come again if the clock is then set back."""
    midnight = datetime.fromtimestamp(second, zone).replace(hour=0, minute=0, second=0, tzinfo=None)
    starts = []
    for day in [midnight, midnight + timedelta(days=1)]:
        start = instant(day, zone)
        while datetime.fromtimestamp(start - 60, zone).replace(tzinfo=None) >= day:
            start -= 60
        starts.append(start)
    return max(start for start in starts if start <= second)


def functions(random: Random, folder: Path, zones: dict[ZoneInfo, list[int]]) -> None:
    rows: list[Row] = []
    want: list[Row] = []
    for zone, all_changes in zones.items():
        for change in random.choices(all_changes or [10**9], k=12):
            second, wall = near(random, change), skipped_or_repeated(random, zone, change)
            local = datetime.fromtimestamp(second, zone)
            named = local.strftime("%a %b %d %H:%M:%S %Z %Y")
            # Where both passes of a repeated time have one name, the name cannot tell them apart.
            first_pass = local.replace(fold=0)
            by_name = int(first_pass.timestamp()) if first_pass.tzname() == local.tzname() else second
            rows.append({"zone": zone.key, "second": second, "wall": str(wall), "named": named})
            want.append({
                **rows[-1], "read": instant(wall, zone), "by_layout": instant(wall, zone), "by_name": by_name, "written": named,
                "local": local.isoformat().replace("+00:00", "Z"), "day": start_of_day(second, zone), "weekday": local.isoweekday(),
                "hour": second - 60 * local.minute - local.second,
                "month": instant(datetime(local.year, local.month, 1), zone),
            })
    time = 'parse_time(second, "unix")'
    fields = {
        "read": 'seconds(parse_time(wall, "", zone))', "by_layout": 'seconds(parse_time(wall, "%F %T", zone))',
        "by_name": 'seconds(parse_time(named, "%a %b %d %T %Z %Y", zone))', "written": f'format_time({time}, "%a %b %d %T %Z %Y", zone)',
        "local": f"in_zone({time}, zone)", "weekday": f"weekday({time}, zone)",
        **{unit: f'seconds(truncate_time({time}, "{unit}", zone))' for unit in ["day", "hour", "month"]},
    }
    write_case(folder, [read("in.json"), {"set": fields}], {"in.json": rows}, want)


def days(random: Random, folder: Path, zone: ZoneInfo, all_changes: list[int]) -> None:
    past = [change for change in all_changes if change < 20000 * DAY]
    walls = [skipped_or_repeated(random, zone, change) for change in past for _ in range(4)]
    counts = Counter(start_of_day(instant(wall, zone), zone) for wall in walls)
    steps = [read("in.csv"), {"time": "at"}, {"count": {"over": "1d"}}, {"set": {"start": "seconds(window_start)"}}, {"select": ["start", "count"]}]
    rows = [{"at": str(wall).removesuffix(" 00:00:00")} for wall in walls]
    write_case(folder, steps, {"in.csv": rows}, [{"start": start, "count": count} for start, count in counts.items()], zone.key)


def layouts(random: Random, folder: Path) -> None:
    rows: list[Row] = []
    want: list[Row] = []
    for _ in range(3000):
        date = random.choice(["%Y-%m-%d", "%d/%m/%y", "%b %d %Y", "%A, %d %B %Y", "%Y %j", "%G-W%V-%u", "%Y %U %a", "%Y %W %w", "%Y%m%d"])
        layout = date + random.choice([" %H:%M:%S", " %I:%M %p", " %H:%M:%S.%f", " %H:%M%z", ""])
        year_end = datetime(random.randint(1971, 2067), 1, 1, tzinfo=timezone(timedelta(minutes=15 * random.randint(-48, 56))))
        time = year_end + timedelta(days=random.choice([random.uniform(-8, 8), random.uniform(0, 365)]))
        written = time.strftime(layout)
        text = random.choice([written, written.upper(), written.replace(" 0", "  ") if date == "%b %d %Y" else written])
        parsed = datetime.strptime(text, layout)
        since_1970 = parsed.replace(tzinfo=parsed.tzinfo or timezone.utc) - datetime.fromtimestamp(0, timezone.utc)
        rows.append({"layout": layout, "text": text, "iso": time.isoformat()})
        want.append({**rows[-1], "read": since_1970 // timedelta(microseconds=1), "written": written})
    fields = {"read": "micros(parse_time(text, layout))", "written": "format_time(iso, layout, iso[-6:])"}
    write_case(folder, [read("in.json"), {"set": fields}], {"in.json": rows}, want)


def main() -> None:
    folder, random = Path(sys.argv[1]), Random(sys.argv[2])
    # weir prefers the system's zones too, so both go by one version of the rules.
    names = [name for name in zoneinfo.available_timezones() if any(Path(root, name).is_file() for root in zoneinfo.TZPATH)]
    zones = {ZoneInfo(name): changes(ZoneInfo(name)) for name in sorted(names)}
    functions(random, folder / "functions", zones)
    for name in ["America/Santiago", "America/Havana", "America/St_Johns", "Asia/Beirut", "Pacific/Apia", "Australia/Lord_Howe"]:
        days(random, folder / "days" / name, ZoneInfo(name), zones[ZoneInfo(name)])
    layouts(random, folder / "layouts")


main()
