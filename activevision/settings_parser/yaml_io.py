"""Schema-directed parsing of a YAML configuration file.

Each scalar is parsed as the declared type of its setting, not by YAML's implicit typing. So `1e3` is a number, `010`
is ten, and a camera named `no` or `12:30` keeps its name. Error messages give the line number.
"""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from activevision.errors import InputError
from activevision.files import read_text_file
from activevision.settings_parser.setting_types import (
    SEQUENCE_TYPES,
    describe_type,
    flatten_union,
    is_nullable,
    list_dotted_keys,
    normalise_name,
    parse_scalar,
)
from activevision.sources.urls import redact_url

MAX_BYTES = 64 << 10
MAX_VALUES = 10_000  # each use of an alias counts, which bounds exponential expansion
_MAX_QUOTED_LENGTH = 60

_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"


def read_settings(path: Path, schema: type[msgspec.Struct]) -> dict[str, Any]:
    """Return only the settings that the file contains, as nested built-in values under their canonical keys."""
    # Text that was pasted from a web page is indented with no-break spaces.
    text = read_text_file(path, MAX_BYTES, "configuration").replace("\N{NO-BREAK SPACE}", " ")
    try:
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != _NULL_TAG]
        if len(documents) > 1:
            raise InputError(f"{path} contains several YAML documents. Remove the `---` between them.")
        root_type = inspect.type_info(schema)
        return _SettingsParser(path, root_type).parse_node(documents[0], root_type, "") if documents else {}
    except yaml.MarkedYAMLError as error:
        raise InputError(_format_syntax_error(path, error)) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not text: it contains control characters. Check the path.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a configuration. Check the path.") from error


def parse_section[T: msgspec.Struct](values: dict[str, Any], schema: type[T], key: str) -> T:
    """Convert the untyped section `key` by the same rules as a file, once its `schema` is known."""
    section_type = inspect.type_info(schema)
    (node,) = yaml.compose_all(yaml.safe_dump(values), yaml.SafeLoader)
    try:
        return msgspec.convert(_SettingsParser(None, section_type).parse_node(node, section_type, key), schema)
    except msgspec.ValidationError as error:
        raise InputError(f"`{key}`: {error}.") from error


def _format_syntax_error(path: Path, error: yaml.MarkedYAMLError) -> str:
    cause = error.problem or ""
    if "'\\t'" in cause:
        hint = "Use spaces, not tabs."
    elif "escape" in cause or "hexadecimal" in cause:
        hint = "Put a path that has backslashes in single quotes."
    else:
        hint = "Write `name: value`, and indent the lines of a section equally."
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    return f"{path}{line} is not valid YAML: {cause}. {hint}"


def _redact_and_truncate(text: str) -> str:
    return redact_url(text)[:_MAX_QUOTED_LENGTH]


class _SettingsParser:
    """Recursive conversion of one file's YAML nodes to the types of a schema. A `key` is dotted; the root's is ""."""

    def __init__(self, path: Path | None, root_type: inspect.Type) -> None:
        self._path = path
        self._root_type = root_type
        self._value_count = 0

    def parse_node(self, node: yaml.Node, setting_type: inspect.Type, key: str) -> Any:
        """Convert `node` to the first member of `setting_type` that accepts it. `str` is tried last."""
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            raise self._create_error(node, f"there are more than {MAX_VALUES} values. Remove some.")
        if isinstance(setting_type, inspect.AnyType):
            return self._parse_untyped_node(node, key)
        is_scalar = isinstance(node, yaml.ScalarNode)
        if is_nullable(setting_type) and (
            node.tag == _NULL_TAG or (is_scalar and normalise_name(node.value) == "none")
        ):
            return None
        members = [member for member in flatten_union(setting_type) if not isinstance(member, inspect.NoneType)]
        for member in sorted(members, key=lambda member: isinstance(member, inspect.StrType)):
            if (value := self._try_parse_node(node, member, key)) is not None:
                return value
        subject = f"`{key}`" if key else "a configuration"
        actual = f", not {_redact_and_truncate(node.value)!r}" if is_scalar else ""
        raise self._create_error(node, f"{subject} must be {' or '.join(map(describe_type, members))}{actual}.")

    def _parse_untyped_node(self, node: yaml.Node, key: str) -> Any:
        """Convert `node` to dicts, lists, None and the text of scalars, which `parse_section` converts later."""
        if isinstance(node, yaml.SequenceNode):
            return [self.parse_node(item, inspect.AnyType(), key) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag == _NULL_TAG else node.value
        values = {}
        for name_node, value_node in node.value:
            name = self.parse_node(name_node, inspect.StrType(), key)
            if name in values:
                raise self._create_error(name_node, f"`{key}.{name}` is already set. Keep one of them.")
            values[name] = self.parse_node(value_node, inspect.AnyType(), f"{key}.{name}")
        return values

    def _try_parse_node(self, node: yaml.Node, member: inspect.Type, key: str) -> Any:
        """Convert `node` to `member`, which is not a union. Return None if the node has another form."""
        if isinstance(member, inspect.StructType) and isinstance(node, yaml.MappingNode):
            return self._parse_section(node, member, key)
        if isinstance(member, inspect.DictType):
            return self._parse_untyped_node(node, key) if isinstance(node, yaml.MappingNode) else None
        if isinstance(member, inspect.StructType) and isinstance(node, yaml.ScalarNode):
            for field in member.fields:
                if field.name == "spec":  # `head: visca:COM3` abbreviates a section that has only `spec`
                    return {"spec": self.parse_node(node, field.type, key)}
        elif isinstance(member, SEQUENCE_TYPES) and isinstance(node, yaml.SequenceNode):
            item_types = (
                member.item_types if isinstance(member, inspect.TupleType) else [member.item_type] * len(node.value)
            )
            if len(item_types) == len(node.value):
                return [self.parse_node(*item, key) for item in zip(node.value, item_types, strict=True)]
        elif isinstance(node, yaml.ScalarNode):
            with suppress(ValueError):
                return parse_scalar(node.value, member)
        return None

    def _parse_section(self, node: yaml.MappingNode, section: inspect.StructType, section_key: str) -> dict[str, Any]:
        """Convert a mapping, resolving `<<` merges and refusing unknown, duplicate and out-of-range settings."""
        field_types = {field.encode_name: field.type for field in section.fields}
        annotations = {field.encode_name: field.type for field in msgspec.structs.fields(section.cls)}
        values: dict[str, Any] = {}
        line_numbers: dict[str, int] = {}
        for name_node, value_node in node.value:
            if name_node.tag == _MERGE_TAG:
                for merged_node in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    values = self.parse_node(merged_node, section, section_key) | values
                continue
            raw_name = name_node.value if isinstance(name_node, yaml.ScalarNode) else "?"
            name = normalise_name(raw_name)
            key = f"{section_key}.{name}" if section_key else name
            if name not in field_types:
                message = self._describe_unknown_key(_redact_and_truncate(raw_name), section_key, list(field_types))
                raise self._create_error(name_node, message)
            if name in line_numbers:
                message = f"`{key}` is already set on line {line_numbers[name]}. Keep one of them."
                raise self._create_error(name_node, message)
            line_numbers[name] = name_node.start_mark.line + 1
            if value_node.tag == _NULL_TAG and not is_nullable(field_types[name]):
                continue  # a blank value, or a section whose lines are all comments
            values[name] = self.parse_node(value_node, field_types[name], key)
            if not isinstance(values[name], dict):
                try:
                    msgspec.convert(values[name], annotations[name])
                except msgspec.ValidationError as error:
                    raise self._create_error(value_node, f"`{key}` is out of range. {error}.") from error
        return values

    def _describe_unknown_key(self, raw_name: str, section_key: str, valid_names: list[str]) -> str:
        """Suggest the same name in another section, or else a similar name in this one."""
        name = normalise_name(raw_name)
        prefix = f"{section_key}." if section_key else ""
        exact_matches = [key for key in list_dotted_keys(self._root_type) if name in (key, key.rpartition(".")[2])]
        prefix_matches = [valid_name for valid_name in valid_names if valid_name.startswith(f"{name}_")]
        if "." in name and name in exact_matches:
            *section_names, setting_name = name.split(".")
            nested_example = f"{': {'.join([*section_names, setting_name])}: VALUE{'}' * len(section_names)}"
            hint = f"A dot stands for nesting: write `{nested_example}`."
        elif ":" in name and name.partition(":")[0] in valid_names:
            hint = "Put a space after the colon."
        elif exact_matches:
            hint = f"Did you mean `{'` or `'.join(exact_matches)}`? Indent each setting under its own section."
        elif similar_names := prefix_matches or get_close_matches(name, valid_names, 1):
            hint = f"Did you mean `{prefix}{similar_names[0]}`?"
        else:
            hint = f"The keys here are {', '.join(valid_names)}."
        return f"unknown key `{prefix}{raw_name}`. {hint}"

    def _create_error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._path}, line {node.start_mark.line + 1}: {message}" if self._path else message)
