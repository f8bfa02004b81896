"""Usage: GOLATO_MODEL=preset:name python reviews_to_jsonl.py IN.csv OUT.jsonl. Run it again to resume."""

import csv
import json
import sys
from typing import Literal

import golato_rx as gx

mood = gx.Instruct("Is this review positive or negative? {{review}}", Literal["positive", "negative"])
with open(sys.argv[1], encoding="utf-8-sig", newline="") as source, open(sys.argv[2], "w") as target:
    rows = (row for row in csv.DictReader(source) if any(row.values()))  # Spreadsheets export blank rows as commas.
    for item in gx.extract(gx.model(), mood, rows, key="id", checkpoint=f"{target.name}.db"):
        found = {"mood": item.result.response} if isinstance(item.result, gx.Ok) else {"error": str(item.result.error)}
        print(json.dumps(item.row | found), file=target)
