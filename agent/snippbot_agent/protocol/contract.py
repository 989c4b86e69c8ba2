"""A command's one declaration, from which its validation, forms, flags and reference entry all come."""

import inspect
from typing import TYPE_CHECKING, Any, ClassVar, cast

import msgspec
from msgspec import inspect as info

from snippbot_agent.protocol.schema import CommandSpec, Schema, to_wire, validate

SECRET = msgspec.Meta(extra_json_schema={"writeOnly": True})
"""Annotate an argument with this to keep its value out of history."""


class _Declaration(msgspec.Struct):
    name: str
    capability: str
    body: str | None = None
    returns: str = ""
    takes_slot: bool = True
    piped: bool = False


class _ContractMeta(msgspec.StructMeta):
    def __new__(mcls, class_name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **kw: Any) -> Any:
        cls = super().__new__(mcls, class_name, bases, namespace, kw_only=True, forbid_unknown_fields=True)
        if kw:
            cast(Any, cls).declared = _Declaration(**{"capability": kw.get("name"), **kw})
        return cls


class Contract(msgspec.Struct, metaclass=_ContractMeta):
    """Subclass it with one field for each argument; the docstring is the command's help.

    Class keywords: `name`; `capability`, which the agent's config can turn off (default: the name); `body`, the
    argument that a cell fills; `returns`, a line about the result; `takes_slot=False` for work too light to queue;
    `piped=True` for a command that streams through `job.pipe`.
    """

    declared: ClassVar[_Declaration]

    if TYPE_CHECKING:

        def __init_subclass__(cls, **keywords: Any) -> None: ...

    def lane(self) -> str | None:
        """Jobs in one lane run one after another, in the order sent."""
        return None


def describe(contract: type[Contract]) -> CommandSpec:
    declared = contract.declared
    spec = CommandSpec(
        name=declared.name,
        description=inspect.cleandoc(contract.__doc__ or ""),
        capability=declared.capability,
        parameters=_schema_of(info.type_info(contract)),
        body=declared.body,
        returns=declared.returns,
        piped=declared.piped,
    )
    # The hub would refuse a bad name or overlong help; better to fail here, for this command alone.
    return msgspec.json.decode(msgspec.json.encode(spec), type=CommandSpec)


def parse(contract: type[Contract], spec: CommandSpec, args: dict[str, Any]) -> Contract:
    return msgspec.convert(validate(spec.parameters, args, spec.name), contract)


def _schema_of(kind: info.Type, depth: int = 0) -> Schema:
    if depth > 16:
        raise TypeError("a contract's types may not be recursive")
    match kind:
        case info.Metadata():
            schema, extra = _schema_of(kind.type, depth + 1), kind.extra_json_schema or {}
            schema.description = extra.get("description", "")
            schema.write_only = extra.get("writeOnly", False)
            schema.format = extra.get("format", schema.format)
            return schema
        case info.AnyType():
            return Schema()
        case info.NoneType():
            return Schema("null")
        case info.BoolType():
            return Schema("boolean")
        case info.IntType() | info.FloatType():
            return Schema(
                "integer" if isinstance(kind, info.IntType) else "number",
                minimum=kind.ge,
                maximum=kind.le,
                exclusive_minimum=kind.gt,
                exclusive_maximum=kind.lt,
            )
        case info.StrType():
            return Schema("string", min_length=kind.min_length, max_length=kind.max_length)
        case info.BytesType():
            return Schema("string", format="binary")
        case info.LiteralType() | info.EnumType():
            values = list(kind.values) if isinstance(kind, info.LiteralType) else [m.value for m in kind.cls]
            return Schema("string" if isinstance(values[0], str) else "integer", enum=cast(Any, values))
        case info.UnionType():
            choices = [_schema_of(choice, depth + 1) for choice in kind.types]
            return Schema(
                any_of=choices,
                description=next((choice.description for choice in choices if choice.description), ""),
                write_only=any(choice.write_only for choice in choices),
            )
        case info.ListType() | info.VarTupleType():
            items = _schema_of(kind.item_type, depth + 1)
            return Schema("array", items=items, min_items=kind.min_length, max_items=kind.max_length)
        case info.DictType():
            return Schema("object", additional_properties=_schema_of(kind.value_type, depth + 1))
        case info.StructType():
            return Schema(
                "object",
                properties={field.encode_name: _field_schema(field, depth) for field in kind.fields},
                required=[field.encode_name for field in kind.fields if field.required],
            )
    raise TypeError(f"a contract cannot hold {type(kind).__name__}; use text, numbers, bytes, lists or dicts")


def _field_schema(field: info.Field, depth: int) -> Schema:
    schema = _schema_of(field.type, depth + 1)
    if not field.required:
        default = field.default_factory() if callable(field.default_factory) else field.default
        plain = msgspec.to_builtins(default, builtin_types=[bytes])
        schema.default = "" if plain == b"" else to_wire(plain, field.name)
    return schema
