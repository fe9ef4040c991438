#!/usr/bin/env python3
"""Finds readings that are far above their sensor's recent mean."""

from statistics import fmean

import weir


@weir.actor("spikes", "Emits the values that are far above the mean of their key's last few.")
class Spikes:
    events = True

    of: str = weir.option("The field that holds the value.", required=True)
    factor: float = weir.option("How many times the mean makes a spike.", "2")
    last: int = weir.option("How many values make the mean.", "3")

    def check(self) -> None:
        if self.factor <= 1:
            raise weir.BadOption("factor", f"{self.factor:g} would make most values spikes; write more than 1")

    def reads(self) -> list[str]:
        return [self.of]

    def receive(self, actor: weir.Actor, record: weir.Record) -> None:
        value, recent = float(record[self.of]), actor.state or []
        if len(recent) >= self.last and value > self.factor * fmean(recent):
            actor.emit({self.of: record[self.of], "mean": round(fmean(recent), 2)})
        actor.state = (recent + [value])[-self.last:]


weir.serve()
