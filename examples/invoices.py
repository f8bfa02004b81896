"""Usage: GOLATO_MODEL=preset:name python invoices.py FOLDER OUT.xlsx. Each line item of each invoice becomes a row."""

import sys
from decimal import Decimal

from pydantic import BaseModel

import golato_rx as gx


class Item(BaseModel):
    description: str
    amount: Decimal


class Invoice(BaseModel):
    supplier: str
    items: list[Item]


read = gx.Instruct("Read this invoice.\n\n{{file}}", Invoice)
done = gx.enrich_file(gx.model(), read, sys.argv[1], sys.argv[2], explode="items")
sys.exit(f"{done.failed} of {done.rows} rows failed: see the column 'error'" if done.failed else 0)
