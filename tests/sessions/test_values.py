import ast
import contextlib
import datetime as dt
import json
import sys
from collections import Counter, OrderedDict, defaultdict
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snippbot_agent
from snippbot_agent.protocol import values

BERLIN = ZoneInfo("Europe/Berlin")


def round_trip(value):
    return values.unpack(bytearray(values.pack({"v": value})))["v"]


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.complex_numbers()
    | st.dates() | st.times() | st.timedeltas() | st.decimals(allow_nan=False) | st.uuids()
    | st.datetimes(timezones=st.sampled_from([None, dt.UTC, BERLIN, dt.timezone(dt.timedelta(hours=-3.5))]))
)  # fmt: skip
plain = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(scalars, inner),
    max_leaves=10,
)


@settings(max_examples=40)
@given(plain)
def test_plain_values_keep_their_types(value):
    assert repr(round_trip(value)) == repr(value)


def test_less_common_plain_values():
    for value in [
        {1, 2}, frozenset({(1, b"")}), bytearray(b"x"), range(1, 9, 2), OrderedDict(b=1, a=2), Counter("aab"),
        {"buffer": 0}, {"plain.int": ["0x1"]}, "\ud800", Decimal("1.10"), UUID(int=1), [1, -(7**9000)], 7**9000,
    ]:  # fmt: skip
        assert type(back := round_trip(value)) is type(value) and back == value


def test_a_repeated_hour_keeps_its_instant_without_a_fold():
    class Winter(dt.tzinfo):  # as pytz makes them
        zone = "Europe/Berlin"

        def utcoffset(self, _):
            return dt.timedelta(hours=1)

    moment = dt.datetime(2021, 10, 31, 2, 30, tzinfo=Winter())
    assert round_trip(moment).timestamp() == moment.timestamp() and round_trip(moment).tzinfo == BERLIN


def test_arrays_keep_their_dtype_and_shape():
    dtypes = ["?", "i1", ">u4", "f2", "c16", "M8[ms]", "m8[D]", "S2", "U3"]
    padded = np.dtype([("a", "u1"), ("b", ">f8", (2,)), ("c", "U2")], align=True)
    for array in [
        *(np.arange(6).astype(dtype).reshape(2, 3) for dtype in dtypes),
        np.arange(24.0).reshape(2, 3, 4).T, np.arange(9)[::2], np.array(1.5), np.empty((0, 3)), np.ones(2, padded),
        np.array([[1, "a"], [None, b"x"]], dtype=object), pd.Series([[1], [2]]).to_numpy(),
    ]:  # fmt: skip
        back = round_trip(array)
        assert back.shape == array.shape and back.flags.writeable and repr(back.tolist()) == repr(array.tolist())
        assert back.dtype == array.dtype or back.dtype.names == padded.names
    for value in [
        np.float32(1.5),
        np.int8(3),
        np.True_,
        np.str_("é"),
        np.str_(""),
        np.datetime64("2020-01"),
        np.ma.array([1, 2], mask=[0, 1]),
    ]:
        assert repr(round_trip(value)) == repr(value)


COLUMNS = {
    "float": [1.5, np.nan, -np.inf],
    "small": np.array([1, 2, 3], "i2"),
    "text": ["a", None, "é\0"],
    "objects": pd.Series(["a", None, np.nan], dtype=object).array,
    "mixed": pd.Series([dt.datetime(2020, 1, 1), (1, 2), pd.NA], dtype=object).array,
    "string": pd.array(["a", None, ""], dtype="string[python]"),
    "Int": pd.array([2**62 + 1, None, 3]),
    "Float": pd.array([1.5, None, 3], dtype="Float32"),
    "boolean": pd.array([True, None, False]),
    "category": pd.Categorical(["b", None, "a"], categories=["b", "a", "unused"], ordered=True),
    "bins": pd.cut([1, 5, 99], [0, 3, 9]),
    "time": pd.to_datetime(["2020-01-01", None, "1900-01-01"]).as_unit("s"),
    "zoned": pd.date_range("2021-10-31 00:30", periods=3, freq="h", tz="UTC").tz_convert(BERLIN),
    "utc": pd.date_range("2020", periods=3, tz="UTC", unit="ns"),
    "span": pd.to_timedelta([1, None, 3], unit="s"),
    "period": pd.period_range("2020-01", periods=3, freq="M"),
    "interval": pd.interval_range(0, 3),
    "arrow": pd.array([1, None, 3], dtype="int16[pyarrow]"),
    "arrow_time": pd.array([pd.Timestamp(1), None, pd.Timestamp(3)], dtype="timestamp[ns][pyarrow]"),
}


def test_frames_keep_their_dtypes_and_index():
    frame = pd.DataFrame(
        {
            name: pd.Series(column, dtype=object if name in ("objects", "mixed") else None)
            for name, column in COLUMNS.items()
        }
    )
    frame.attrs["unit"] = "V"
    frequencies = ["15min", "D", "ME", "W-TUE", "QE-FEB", "B"]
    for each in [
        frame, frame.iloc[:0], frame[[]], frame.iloc[::-2], frame[["small", "small"]], pd.DataFrame(),
        *(frame.set_index(name) for name in COLUMNS), frame.set_index(["category", "zoned"]),
        frame.pivot_table(index="small", columns="boolean", values=["float", "Int"]), frame.set_axis([0, 0, 1]),
        *(frame.set_axis(pd.date_range("2020", periods=3, freq=freq)) for freq in frequencies),
    ]:  # fmt: skip
        pd.testing.assert_frame_equal(back := round_trip(each), each, check_exact=True, check_index_type=True)
        assert back.attrs == each.attrs
    for name, series in frame.items():
        pd.testing.assert_series_equal(round_trip(series), series, check_exact=True)
        assert repr(round_trip(list(series))) == repr(list(series)), name
    back = round_trip(frame)
    back.loc[0, ["float", "Int"]] = 9
    assert back.Int[0] == 9


def test_other_types_are_named():
    (loop := []).append(loop)
    for value, said in [
        (object(), "type object"),
        ({"a": [defaultdict()]}, "collections.defaultdict"),
        (pd.DataFrame({"f": [len]}), "builtin_function_or_method"),
        (np.ones(1).view(np.recarray), "recarray"),
        (pd.arrays.SparseArray([1]), "Sparse"),
        (loop, "contains itself"),
    ]:
        with pytest.raises(values.UnsupportedValue, match=f"v cannot be sent: .*{said}"):
            round_trip(value)


def forged(node, buffer=bytes(16)):
    index = json.dumps([[len(buffer)], {"v": node}]).encode()
    index += b" " * (-(values.HEADER.size + len(index)) % 16)
    size = values.HEADER.size + len(index) + len(buffer)
    return bytearray(values.HEADER.pack(values.MAGIC, size, len(index)) + index + buffer)


def test_what_a_device_forges_is_refused():
    buffer, huge = {"buffer": 0}, {"plain.range": [0, 10**15, 1]}
    times = {"numpy.array": [[2], "<M8[s]", buffer]}
    assert values.unpack(forged({"numpy.array": [[2], "<i8", buffer]}))["v"].tolist() == [0, 0]
    for packed in [
        forged({"numpy.array": [[2], "|O", buffer]}),
        forged({"numpy.array": [[2], [["a", "O", []]], buffer]}),
        forged({"numpy.array": [[10**12], "<U0", buffer]}),
        forged({"numpy.array": [[4], "<U1", buffer]}, b"\xff" * 16),
        forged({"numpy.objects": [[10**15], huge]}),
        forged({"os.system": ["true"]}),
        forged({"plain.eval": ["1"]}),
        forged({"plain.bytes": [10**12]}),
        forged({"plain.tuple": huge}),
        forged({"plain.dict": [huge, huge]}),
        forged([{"plain.bytes": [buffer]}] * 2),
        forged({"pandas.series": [{"pandas.range_index": [huge, None]}, None, 0, {"plain.dict": [[], []]}]}),
        forged({"pandas.zoned_times": [times, "dateutil//no/such/file"]}),
        forged({"plain.datetime": ["2020-01-01T00:00", "../../no/such/file", 0, None]}),
        forged(1)[:-1],
        bytearray(b"SNV2" + forged(1)[4:]),
    ]:
        with pytest.raises(ValueError):
            values.unpack(packed)


SAMPLE = values.pack(
    {"v": [pd.DataFrame({name: COLUMNS[name] for name in ("text", "Int", "category", "zoned")}), {1: b"x"}]}
)


@given(st.integers(0, len(SAMPLE) - 1), st.sampled_from(b'\0\xff019-[]{}",O'))
def test_damage_gives_a_value_or_a_value_error(place, byte):
    (damaged := bytearray(SAMPLE))[place] = byte
    with contextlib.suppress(ValueError):
        assert isinstance(values.unpack(damaged), dict)


def test_the_worker_needs_only_python_3_9_and_its_standard_library():
    package = Path(snippbot_agent.__file__).parent
    files = [*package.glob("worker/*.py"), *package.glob("protocol/values/*.py"), *package.glob("support/*_outlet.py")]
    own = {".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__") for file in files}
    for file in [*files, *(package / inner / "__init__.py" for inner in ("", "protocol", "support"))]:
        for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert file in files, f"the worker also runs {file}"
                for name in [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]:
                    allowed = {*sys.stdlib_module_names, "numpy", "pandas", "pyarrow", "matplotlib"}
                    assert name in {*own, "snippbot_agent.protocol"} or name.partition(".")[0] in allowed, (file, name)
