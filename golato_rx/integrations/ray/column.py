"""An Arrow column that is stored as JSON text and read as JSON data.

Types that Arrow inferred would differ between blocks, pad objects with each other's keys and refuse unions. Ray's own
column of pickles crashes `write_json` when it holds lists.
"""

# mypy: disable-error-code="import-untyped, misc"

import json
from collections.abc import Sequence
from typing import Any

import numpy
import pandas
import pyarrow


def json_column(texts: Sequence[str | None]) -> Any:
    return _Type().wrap_array(pyarrow.array(texts, pyarrow.large_string()))


def _objects(column: Any) -> Any:
    """One cell for each value, even where they are all lists."""
    return numpy.fromiter(column.to_pylist(), object, len(column))


class _Scalar(pyarrow.ExtensionScalar):
    def as_py(self, **_: object) -> Any:
        return None if self.value is None else json.loads(self.value.as_py())


class _Array(pyarrow.ExtensionArray):
    def to_numpy(self, *_: object, **__: object) -> Any:
        return _objects(self)


class _PandasType(pandas.api.extensions.ExtensionDtype):
    """Only a way into pandas: the column arrives there as plain objects."""

    name = "json"
    type = object

    def __from_arrow__(self, column: Any) -> Any:
        return pandas.arrays.NumpyExtensionArray(_objects(column))


class _Type(pyarrow.ExtensionType):
    def __init__(self) -> None:
        super().__init__(pyarrow.large_string(), "golato_rx.json")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: object, serialized: bytes) -> "_Type":
        return cls()

    def __arrow_ext_scalar_class__(self) -> type:
        return _Scalar

    def __arrow_ext_class__(self) -> type:
        return _Array

    def to_pandas_dtype(self) -> _PandasType:
        return _PandasType()

    def __hash__(self) -> int:
        return hash(self.extension_name)


pyarrow.register_extension_type(_Type())
