"""Arguments that fit a tool's schema, made from that schema alone and the same on every run."""

import contextlib
import itertools
import math
import random
from collections.abc import Iterator
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend
from referencing import Registry
from rstr import Xeger

Schema = dict[str, Any]

SAMPLE_FILE = "sample.txt"
MOST_VARIANTS = 12
MOST_DEPTH = 12
MOST_STEPS = 20_000
FORMATS = {
    "file-path": SAMPLE_FILE,
    "date-time": "2024-01-02T03:04:05Z",
    "date": "2024-01-02",
    "time": "03:04:05Z",
    "duration": "P1D",
    "email": "ann@example.com",
    "idn-email": "ann@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "dGV4dA==",
    "json-pointer": "/a",
    "int32": "1",
    "int64": "1",
    **dict.fromkeys(["uri", "url", "iri", "uri-reference", "uri-template"], "https://example.com/a"),
}
TYPE_HINTS = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems"),
    "number": ("minimum", "maximum"),
}


class NoFit(Exception):
    pass


def matches(expression: str, text: str) -> bool:
    # `re` lacks `\p{L}`, which documents use, and cannot stop a pattern that backtracks without end.
    return bool(regex.search(expression, text, timeout=0.2))


def pattern(_validator: Any, expression: str, value: Any, _schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(expression, value):
        yield ValidationError(f"{value!r} does not match {expression!r}")


Validator = extend(Draft202012Validator, {"pattern": pattern})


def follow(root: Schema, node: Any) -> Any:
    for _ in range(50):
        if not (isinstance(node, dict) and isinstance(node.get("$ref"), str)):
            return node
        node = pointed_at(root, node["$ref"])
    raise LookupError("a $ref leads to itself")


def pointed_at(root: Schema, reference: str) -> Any:
    if not reference.startswith("#"):
        raise LookupError("a $ref leads to another file")
    node: Any = root
    for step in unquote(reference).split("/")[1:]:
        node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    return node


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def merge(one: Schema, two: Schema) -> Schema:
    merged = {**two, **one}
    for key in one.keys() & two.keys():
        first, second = one[key], two[key]
        if key == "properties":
            both = {name: {"allOf": [first[name], second[name]]} for name in first if name in second}
            merged[key] = {**first, **second, **both}
        elif key == "items":
            merged[key] = {"allOf": [first, second]}
        elif key == "required":
            merged[key] = as_list(first) + as_list(second)
        elif key in ("enum", "type"):
            merged[key] = [item for item in as_list(first) if item in as_list(second)] or second
        elif key.startswith(("min", "max")):
            merged[key] = (max if key.startswith("min") else min)(first, second)
    return merged


def variants(root: Schema, schema: Any, seen: tuple[str, ...] = ()) -> list[Schema]:
    """The first few ways to read a schema with no `$ref`, `allOf`, `anyOf` or `oneOf` at its top."""
    if not isinstance(schema, dict):
        return [] if schema is False else [{}]
    choices = [variants(root, part, seen) for part in schema.get("allOf", [])]
    if (reference := schema.get("$ref")) and reference not in seen:
        choices.append(variants(root, pointed_at(root, reference), (*seen, reference)))
    for key in ("anyOf", "oneOf"):
        if key in schema:
            choices.append(
                [one for part in schema[key][:MOST_VARIANTS] for one in variants(root, part, seen)]
            )
    found = [{key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}]
    for choice in choices:
        found = [merge(*pair) for pair in itertools.islice(itertools.product(found, choice), MOST_VARIANTS)]
    return found


def types(schema: Schema) -> list[str]:
    if "type" in schema:
        return as_list(schema["type"])
    return [kind for kind, hints in TYPE_HINTS.items() if any(hint in schema for hint in hints)] or ["string"]


def numbers(schema: Schema, whole: bool) -> Iterator[int | float]:
    step = Fraction(str(schema.get("multipleOf", 1)))
    keys = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
    bounds = [Fraction(str(schema[key])) for key in keys if key in schema]
    found = [step * times for times in (1, 2, 3, 10, 100)]
    found += [(math.floor(bound / step) + shift) * step for bound in bounds for shift in (0, 1, -1)]
    if bounds:
        found.append((min(bounds) + max(bounds)) / 2)
    if not whole and "multipleOf" not in schema:
        found.insert(0, Fraction(3, 2))
    return (int(number) if number.denominator == 1 else float(number) for number in found)


def media_text(media_type: str) -> str:
    texts = {"xml": "<a>text</a>", "json": "{}", "yaml": "a: 1\n", "csv": "a,b\n1,2\n", "html": "<p>text</p>"}
    return next((text for word, text in texts.items() if word in media_type), "text")


class Steady(random.Random):
    def choice(self, options: Any) -> Any:
        # `rstr` lists a negated class from a set, whose order differs between runs.
        return super().choice(sorted(options, key=str))


def from_pattern(expression: str, least: int) -> Iterator[str]:
    # `rstr` reads only what `re` does. What it makes is checked against the real pattern.
    for unknown, known in ((r"\\p\{[NDd]\w*\}", r"\\d"), (r"\\[pP]\{\w+\}", r"\\w"), (r"\\z", "$")):
        expression = regex.sub(unknown, known, expression)
    maker = Xeger(Steady(0))
    for attempt in range(12):
        # Left alone, each `+` repeats up to 100 times, which overruns most lengths.
        most = (3, max(least, 8), 2 * least + 1)[attempt % 3]
        short = regex.sub(
            r"(?<=[\])]|\\[wdS]|(?<!\\)\.)[*+]", f"{{{attempt % 2 * least or 1},{most}}}", expression
        )
        try:
            text = maker.xeger(short)
        except Exception:
            return
        # No model would write control characters, which `.` and `\s` allow.
        yield regex.sub(r"[\x00-\x1f\x7f]", " ", text)


def strings(schema: Schema) -> Iterator[Any]:
    least, most = int(schema.get("minLength", 0)), int(schema.get("maxLength", 1 << 20))
    if schema.get("format") in FORMATS:
        yield FORMATS[schema["format"]]
    if "contentMediaType" in schema:
        yield media_text(schema["contentMediaType"])
    # Where anything goes, the first text needs escaping.
    plain = ("text", "more", "1", "A") if {"pattern", "format"} & schema.keys() else ("a b&c", "text", "more")
    yield from (text.ljust(least, text[-1])[:most] for text in plain)
    examples = [*as_list(schema.get("examples", [])), schema.get("default")]
    yield from (example for example in examples if isinstance(example, str) and example)
    if "pattern" in schema:
        yield from from_pattern(schema["pattern"], least)


class Maker:
    """Fills what is required, and also what is optional in the top `levels` objects."""

    def __init__(self, root: Schema, levels: int) -> None:
        self.root, self.levels, self.steps = root, levels, 0
        # With a registry of its own, `jsonschema` fetches nothing.
        self.validator = Validator(root, registry=Registry())

    def value(self, schema: Any, level: int, depth: int, unlike: list[Any] | None = None) -> Any:
        self.steps += 1
        if depth > MOST_DEPTH or self.steps > MOST_STEPS:
            raise NoFit("what is required nests too deep")
        validator, failure = self.validator.evolve(schema=schema), NoFit("the schema allows nothing")
        # Null comes last, since it would test nothing.
        for variant in sorted(variants(self.root, schema), key=lambda one: types(one) == ["null"]):
            try:
                for value in self.candidates(variant, level, depth):
                    if (error := next(validator.iter_errors(value), None)) is not None:
                        failure = NoFit(f"no value fits `{error.validator}`", error.message[:300])
                    elif value not in (unlike or []):
                        return value
            except NoFit as error:
                failure = error
            except (regex.error, TimeoutError) as error:
                failure = NoFit("Python cannot run the pattern", str(error))
        raise failure

    def candidates(self, schema: Schema, level: int, depth: int) -> Iterator[Any]:
        if "const" in schema or "enum" in schema:
            allowed = [schema["const"]] if "const" in schema else schema["enum"]
            yield from sorted(allowed, key=lambda value: value in (None, ""))
            return
        for kind in sorted(types(schema), key=lambda kind: kind == "null"):
            if kind == "object":
                yield from self.objects(schema, level, depth)
            elif kind == "array":
                yield self.array(schema, level, depth)
            elif kind in ("integer", "number"):
                yield from numbers(schema, kind == "integer")
            elif kind == "string":
                yield from strings(schema)
            else:
                yield from (True, False) if kind == "boolean" else (None,)

    def array(self, schema: Schema, level: int, depth: int) -> list[Any]:
        items = [self.value(item, level, depth + 1) for item in schema.get("prefixItems", [])]
        least = int(schema.get("minItems", 0))
        # Two items show how a list is joined.
        while len(items) < min(max(least, 2 if level <= 1 else 1), schema.get("maxItems", math.inf)):
            unlike = items if schema.get("uniqueItems") else None
            try:
                items.append(self.value(schema.get("items", {}), level, depth + 1, unlike))
            except NoFit:
                if len(items) < least:
                    raise
                break
        return items

    def objects(self, schema: Schema, level: int, depth: int) -> Iterator[dict[str, Any]]:
        properties, other = schema.get("properties", {}), schema.get("additionalProperties", {})
        required = {
            name: self.value(properties.get(name, other), level + 1, depth + 1)
            for name in schema.get("required", [])
        }
        least, optional = int(schema.get("minProperties", 0)), {}
        spare = properties or {f"key{number}": other for number in range(max(least, 1)) if level}

        def fill() -> None:
            for name in spare:
                if name not in required and name not in optional:
                    with contextlib.suppress(NoFit):
                        optional[name] = self.value(spare[name], level + 1, depth + 1)

        if level < self.levels:
            fill()
            yield {**required, **optional}
        yield required
        # For `minProperties`, and for a `oneOf` whose branches only an optional field tells apart.
        fill()
        yield {**required, **dict(itertools.islice(optional.items(), max(least - len(required), 1)))}
        yield {**required, **optional}


def arguments_for(schema: Schema) -> dict[str, Any]:
    failure = NoFit()
    for levels in (2, 0):
        maker = Maker(schema, levels)
        try:
            return dict(maker.value(schema, 0, 0))
        except NoFit as no_fit:
            failure = no_fit
        except Exception as crash:
            failure = NoFit(f"the generator crashed: {type(crash).__name__}", str(crash)[:300])
    raise failure
