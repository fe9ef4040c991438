"""Runs `go test ./...`, and fails unless every test has passed with its server.

The light servers are already running. Each script named on the command line is a heavy one: it is started alone, for the
tests that have skipped for want of a variable that it provides, and stopped again.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Test(NamedTuple):
    package: str
    name: str  # empty for the package itself


class Results:
    def __init__(self) -> None:
        self.ok = True
        self.passed: set[Test] = set()
        self.skipped: dict[Test, str] = {}  # with what each said

    def run(self, arguments: list[str], variables: dict[str, str]) -> None:
        command = ["go", "test", "-count=1", "-timeout=30m", "-json", *arguments]
        said: defaultdict[Test, str] = defaultdict(str)
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as go:
            assert go.stdout
            for line in go.stdout:
                self.take(json.loads(line), said)
        # Tests that a panic or a timeout cut short have no event that ends them.
        print(*said.values(), sep="", end="", flush=True)
        self.ok = self.ok and go.returncode == 0

    def take(self, event: dict[str, str], said: defaultdict[Test, str]) -> None:
        test, action = Test(event.get("Package", ""), event.get("Test", "")), event["Action"]
        if action in ("output", "build-output"):
            if not re.match(r"=== |PASS$", event["Output"]):
                said[test] += event["Output"]
        elif action in ("pass", "fail", "skip"):
            text = said.pop(test, "")
            if action == "fail" or not test.name:
                print(text, end="", flush=True)
            elif action == "skip":
                self.skipped[test] = text
            else:
                self.passed.add(test)

    def waiting(self) -> dict[Test, str]:
        return {test: text for test, text in self.skipped.items() if test not in self.passed}


def pattern(test: Test) -> str:
    return "/".join(f"^{re.escape(part)}$" for part in test.name.split("/"))


def run_with(server: Path, results: Results) -> None:
    began = time.monotonic()
    print(f"== go test with {server.name}", flush=True)
    try:
        started = subprocess.run([server, "start"], stdout=subprocess.PIPE, text=True, check=False)
        variables = dict(word.split("=", 1) for word in shlex.split(started.stdout) if word != "export")
        tests = [test for test, text in results.waiting().items() if variables.keys() & set(re.findall(r"\w+", text))]
        if not tests:
            print(f"FAIL: {server.name} did not start, or no test needs it")
            results.ok = False
            return
        results.run(["-run", "|".join(map(pattern, tests)), *sorted({test.package for test in tests})], variables)
    finally:
        subprocess.run([server, "stop"], check=False)
        print(f"{server.name} took {time.monotonic() - began:.0f} s", flush=True)


def main() -> int:
    results = Results()
    results.run(["./..."], {})
    for server in sys.argv[1:]:
        run_with(Path(server), results)
    if waiting := results.waiting():
        print("FAIL: these tests were skipped, and have not passed with any server\n", *waiting.values(), sep="")
    return 0 if results.ok and not waiting else 1


if __name__ == "__main__":
    sys.exit(main())
