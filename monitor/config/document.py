"""YAML to plain values, remembering the line of each.

Every scalar stays text, and the schema gives it its type. So a column named `on`, `no` or `007` keeps
its name, and `1e-3` is a number wherever one is wanted.
"""

import os
import re
from pathlib import Path

import yaml

from bsimon.monitor.errors import UserError

Location = tuple[str | int, ...]

COMMA_HINT = "inside { }, a value that holds a comma needs quotes, and each key needs a colon and a space"
MOST_BYTES = 1 << 20
MOST_VALUES = 200_000
DEEPEST = 20
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_NULL = "tag:yaml.org,2002:null"


class Document:
    """A parsed file. One of `known_keys` that has no value is left out, so that it takes its default.

    So are the top-level keys in `without`, whose environment variables then need not be set.
    """

    def __init__(
        self, path: Path, known_keys: set[str], secret_keys: set[str], without: tuple[str, ...]
    ) -> None:
        self.path = path
        self.after_commas: set[Location] = set()
        """Keys that follow a comma without a space, and so may be the rest of a value, perhaps a secret."""
        self._known_keys, self._secret_keys, self._without = known_keys, secret_keys, without
        self.lines: dict[Location, int] = {}
        self._variables: list[tuple[Location, str, str]] = []
        self._values_read = 0
        root = self._compose()
        self.content = {} if root is None else self._convert(root, ())

    def error(self, location: Location, message: str) -> UserError:
        """An error that points at `location`, and shows nothing that came from the environment."""
        for place, name, value in self._variables:
            if place[: len(location)] == location and value.strip():
                message = message.replace(repr(value.strip()[:60]), f"${{{name}}}")
                message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", f"${{{name}}}", message)
        while location and location not in self.lines:
            location = location[:-1]
        return self._error_at(self.lines.get(location, 1), message)

    def _error_at(self, line: int, message: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {message}")

    def _compose(self) -> yaml.Node | None:
        try:
            with self.path.open("rb") as file:
                data = file.read(MOST_BYTES + 1)
            if len(data) > MOST_BYTES:
                raise UserError(f"{self.path} is larger than {MOST_BYTES >> 20} MiB: is it a config?")
            root: yaml.Node | None = yaml.compose(data, yaml.SafeLoader)
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.YAMLError:
            raise UserError(f"{self.path} is not text in UTF-8 or UTF-16") from None
        except RecursionError:
            raise UserError(f"{self.path} is nested more than {DEEPEST} deep") from None
        return root

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> UserError:
        # PyYAML quotes the offending text, which may be a secret.
        problem = re.sub(r"(alias|anchor|handle) ['\"].*", r"\1", error.problem or "")
        if error.context and error.context_mark:
            context = re.sub(r"anchor ['\"].*['\"]", "anchor", error.context)
            problem += f" ({context}, line {error.context_mark.line + 1})"
        if "'\\t'" in problem:
            problem = "indent with spaces, not tabs"
        elif "got '{'" in problem:
            problem = 'inside { } or [ ], a variable needs quotes: "${VAR}"'
        elif "escape" in problem:
            problem = "a value that holds a backslash needs single quotes"
        else:
            problem = re.sub(r"found (character )?(['\"]).+?\2", "found a character", problem)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return self._error_at(line, f"not valid YAML: {problem}")

    def _convert(self, node: yaml.Node, location: Location) -> object:
        self._spend(node, len(location))
        self.lines.setdefault(location, node.start_mark.line + 1)
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self.error(location, "a value that starts with ! needs quotes")
        if isinstance(node, yaml.ScalarNode):
            return _VARIABLE.sub(lambda match: self._variable(match, location), node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, index)) for index, item in enumerate(node.value)]
        mapping, entries = {}, self._entries(node, len(location))
        is_flow = isinstance(node, yaml.MappingNode) and node.flow_style
        ends = {(value.end_mark.line, value.end_mark.column) for _, value in entries.values()}
        for name, (key, value) in entries.items():
            if not location and name in self._without:
                continue
            self.lines[(*location, name)] = key.start_mark.line + 1
            if (key.start_mark.line, key.start_mark.column - 1) in ends and is_flow:
                self.after_commas.add((*location, name))
            if value.tag == _NULL and _text_at(value.start_mark).startswith("&"):
                raise self.error((*location, name), "a value that starts with & needs quotes")
            if value.tag != _NULL or name not in self._known_keys:
                mapping[name] = self._convert(value, (*location, name))
        return mapping

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own entries, over those that it takes from others with `<<`."""
        if not isinstance(node, yaml.MappingNode):
            raise self._error_at(node.start_mark.line + 1, "<< needs a mapping, or a list of them")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._spend(key, depth)
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._error_at(line, "a key must be plain text")
            is_bare = value.tag == _NULL and not _text_at(key.end_mark).startswith(":")
            if is_bare and own and re.split("[:= ]", key.value)[0] not in self._known_keys:
                raise self._error_at(line, COMMA_HINT)
            if key.value == "<<":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(other, depth + 1) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._error_at(line, f"{key.value!r} is given twice; it is also on line {first}")
            else:
                own[key.value] = key, value
        return merged | own

    def _spend(self, node: yaml.Node, depth: int) -> None:
        """Aliases let a small file expand without end, so what it expands to is bounded."""
        self._values_read += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        if depth > DEEPEST:
            raise self._error_at(node.start_mark.line + 1, f"nested more than {DEEPEST} deep")
        if self._values_read > MOST_VALUES:
            raise self._error_at(node.start_mark.line + 1, f"expands to more than {MOST_VALUES:,} values")

    def _variable(self, match: re.Match[str], location: Location) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if not name.isidentifier():
            raise self.error(location, "write a variable as ${NAME}, or $${ for a literal ${")
        if name not in os.environ:
            # Within a secret, what looks like a variable may be part of the secret itself.
            keys = [step for step in location if isinstance(step, str)]
            is_secret = not self._secret_keys.isdisjoint(keys) or not self._known_keys.issuperset(keys)
            if is_secret and match[0] != match.string:
                raise self.error(
                    location, "it names an environment variable that is not set; write $${ for a literal ${"
                )
            raise self.error(location, f"the environment variable {name} is not set")
        self._variables.append((location, name, os.environ[name]))
        return os.environ[name]


def _text_at(mark: yaml.Mark) -> str:
    start = mark.pointer or 0
    return str(mark.buffer)[start : start + 100].lstrip(" ")
