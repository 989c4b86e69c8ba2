"""The subset of JSON Schema in which commands describe their arguments, and its validator.

It has no references and no patterns, so checking a value against a device's schema is always cheap.
"""

import binascii
from base64 import b64decode, b64encode
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Union

from msgspec import UNSET, Meta, Struct

from snippbot_agent.protocol.errors import InvalidInput, suggest
from snippbot_agent.protocol.names import Short

JsonType = Literal["string", "integer", "number", "boolean", "array", "object", "null"]
Help = Annotated[str, Meta(max_length=4096)]
ArgumentName = Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]{0,63}\Z")]


class Schema(Struct, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """With neither `type` nor `any_of`, any JSON value fits."""

    type: JsonType | None = None
    any_of: list["Schema"] = []
    description: Help = ""
    default: Any = UNSET
    enum: list[str | int] = []
    format: Short = ""  # "binary": text, or {"base64": ...}
    write_only: bool = False  # a secret: kept out of history
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None
    items: Union["Schema", None] = None
    properties: dict[ArgumentName, "Schema"] = {}
    required: list[ArgumentName] = []
    additional_properties: Union["Schema", bool] = False

    def choices(self) -> list["Schema"]:
        """The alternatives of a union, without null; or just this schema."""
        return [choice for choice in self.any_of if choice.type != "null"] or [self]


class CommandSpec(Struct, omit_defaults=True):
    """A contract, as an agent advertises it."""

    name: ArgumentName
    description: Help
    capability: Short
    parameters: Schema
    body: ArgumentName | None = None  # the argument that a cell's body fills
    returns: Help = ""
    piped: bool = False  # needs a pipe, so a library method calls it rather than a form
    unavailable: Help = ""  # why it cannot run on this device, and the fix


_PYTHON_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a list"),
    "object": ((dict,), "a dict"),
    "null": ((type(None),), "None"),
}


def validate(schema: Schema, value: Any, where: str) -> Any:
    """`value` with its binary fields decoded. Raises InvalidInput, naming `where`, if it does not fit."""
    if schema.any_of:
        return _validate_union(schema, value, where)
    if schema.type is None:
        return value
    if schema.format == "binary":
        return _decode_binary(value, where)
    types, expected = _PYTHON_TYPES[schema.type]
    if type(value) not in types:
        raise InvalidInput(f"{where} must be {expected}, not {_kind_of(value)}.")
    if schema.enum and value not in schema.enum:
        raise InvalidInput(f"{where} must be one of: {', '.join(map(str, schema.enum))}.")
    if isinstance(value, dict):
        return _validate_object(schema, value, where)
    if isinstance(value, list):
        _check_range(len(value), schema.min_items, schema.max_items, f"The length of {where}")
        return [validate(schema.items or Schema(), item, f"{where}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, str):
        _check_range(len(value), schema.min_length, schema.max_length, f"The length of {where}")
    elif value is not None:
        _check_range(value, schema.minimum, schema.maximum, where)
        if schema.exclusive_minimum is not None and value <= schema.exclusive_minimum:
            raise InvalidInput(f"{where} must be more than {schema.exclusive_minimum:.15g}.")
        if schema.exclusive_maximum is not None and value >= schema.exclusive_maximum:
            raise InvalidInput(f"{where} must be less than {schema.exclusive_maximum:.15g}.")
    return value


def _kind_of(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"base64"}:
        return "bytes"
    return "text" if isinstance(value, str) else "None" if value is None else type(value).__name__


def _validate_union(schema: Schema, value: Any, where: str) -> Any:
    if value is None and any(choice.type == "null" for choice in schema.any_of):
        return None
    errors = []
    for choice in [choice for choice in schema.any_of if choice.type != "null"] or schema.any_of:
        try:
            return validate(choice, value, where)
        except InvalidInput as error:
            errors.append(error)
    raise errors[0]


def _validate_object(schema: Schema, value: dict[str, Any], where: str) -> dict[str, Any]:
    checked = {}
    for name, item in value.items():
        item_schema = schema.properties.get(name, schema.additional_properties)
        if item_schema is False:
            raise InvalidInput(f"{where} has no argument {name!r}. {suggest(name, schema.properties)}")
        checked[name] = item if item_schema is True else validate(item_schema, item, f"{where}.{name}")
    if missing := [name for name in schema.required if name not in value]:
        raise InvalidInput(f"{where} needs a value for {', '.join(missing)}.")
    return checked


def _check_range(value: float, low: float | None, high: float | None, what: str) -> None:
    if low is not None and value < low:
        raise InvalidInput(f"{what} must be at least {low:.15g}.")
    if high is not None and value > high:
        raise InvalidInput(f"{what} must be at most {high:.15g}.")


def _decode_binary(value: Any, where: str) -> bytes:
    if isinstance(value, str):
        return value.encode()
    try:
        return b64decode(value["base64"], validate=True)
    except (binascii.Error, LookupError, TypeError, ValueError):
        raise InvalidInput(f'{where} must be text or bytes (in JSON, {{"base64": "..."}}).') from None


def to_wire(value: Any, where: str) -> Any:
    """A Python argument as JSON values, the inverse of what `validate` does to binary fields."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float) and value - value == 0:  # JSON would turn NaN and infinity into null
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return {"base64": b64encode(value).decode()}
    if isinstance(value, PathLike | str):
        return str.__str__(fspath(value))
    if isinstance(value, Mapping):
        return {str(key): to_wire(item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(item, where) for item in value]
    if type(value).__module__ == "numpy":
        return to_wire(value.tolist(), where)
    kind = repr(value) if isinstance(value, float) else f"a {type(value).__name__}"
    raise InvalidInput(f"{where} is {kind}. Pass text, bytes, a finite number, a list or a dict.")


def size_of(value: Any) -> int:
    """The bytes of text and binary data in JSON values, before escaping."""
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="replace"))
    if isinstance(value, dict):
        if isinstance(encoded := value.get("base64"), str) and len(value) == 1:
            return len(encoded) * 3 // 4
        return sum(len(key) + size_of(item) for key, item in value.items())
    return sum(map(size_of, value)) if isinstance(value, list) else 1
