#!/usr/bin/env python3
import math
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Optional

import weir


@weir.transform("echo", "Passes records on.")
class Echo:
    def transform(self, record: weir.Record) -> Iterator[weir.Row]:
        print("printing does no harm")
        yield record
        if "fail" in record:
            raise ValueError("told to")


@weir.actor("seen", "Counts records.")
class Seen:
    quiet: timedelta = weir.option("How long a key is kept.")

    def receive(self, actor: weir.Actor, record: weir.Record) -> None:
        actor.state = (actor.state or 0) + 1
        actor.set_timer(actor.now + self.quiet)

    def tick(self, actor: weir.Actor) -> None:
        actor.emit({"n": actor.state})

    def timer(self, actor: weir.Actor) -> None:
        actor.delete()


@weir.actor("till", "Keeps a state that no row could hold.")
class Till:
    def receive(self, actor: weir.Actor, record: weir.Record) -> None:
        total, low, sizes, _ = actor.state or (Decimal(0), math.inf, Counter[int](), None)
        sizes[len(record)] += 1
        actor.state = total + record["price"].exact, low, sizes, self if "odd" in record else (record, actor.now)
        actor.emit({"state": repr(actor.state[:3])})


@weir.receiver("naturals", "Counts to three.")
class Naturals:
    def next(self, position: weir.Row) -> Optional[weir.Row]:
        if position.get("n") == 3:
            raise EOFError
        position["n"] = position.get("n", 0) + 1
        if position["n"] == 2:
            raise weir.BadRecord("two")
        return position


@weir.sink("picky", "Refuses negative numbers.")
class Picky:
    def write(self, record: weir.Record) -> None:
        if record["n"] < 0:
            raise weir.BadRecord("negative")


weir.serve()
