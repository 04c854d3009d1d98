"""`make recordings` must go on making the cases that were recorded."""

import gzip
import json
from pathlib import Path

import pytest

from tools.recordings.cases import generate


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("*.jsonl.gz")), ids=lambda file: file.name)
def test_a_recorded_case_follows_from_its_name(file):
    for line in gzip.decompress(file.read_bytes()).splitlines():
        recorded = json.loads(line)
        family, _, seed = recorded["name"].rpartition("-")
        case = generate(family, int(seed))
        case["probes"] = [probe for probe in case["probes"] if probe in recorded["probes"]]
        assert case | {"answers": recorded["answers"]} == recorded
