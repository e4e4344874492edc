"""Whether a recorded request is one that its operation allows, in the view of `openapi-core`.

That library's schema validator checks every value, and the library reads the parameters that are scalars or
lists of them. Forms and other parameters are decoded here, since it looks for an exploded object under the
object's own name, knows one level of brackets, takes a union's first branch, and drops unknown fields.
"""

import contextlib
import email.policy
import json
import re
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from jsonschema_path import SchemaPath
from openapi_arguments import Schema, follow, pattern, types, variants
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.exceptions import OpenAPIError
from openapi_core.validation.schemas.exceptions import InvalidSchemaValue
from openapi_core.validation.schemas.factories import SchemaValidatorsFactory
from openapi_schema_validator import OAS30WriteValidator, OAS31Validator
from werkzeug.datastructures import Headers, MultiDict

OPERATORS_HEADERS = {"accept", "authorization", "content-length", "content-type", "cookie", "host"}
OPERATORS_HEADERS |= {"idempotency-key", "prefer"}
SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
Pairs = list[tuple[str, Any]]

warnings.filterwarnings("ignore", module="openapi_core")


class Request(NamedTuple):
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes


class Operation(NamedTuple):
    path: str
    method: str
    item: Schema


class Invalid(Exception):
    """A reason that is the same for like failures, then the detail."""


class Unjudged(Exception):
    pass


class NoFetching(dict[str, Any]):
    """Handlers for every scheme, since `jsonschema_path` downloads a `$ref` that has none."""

    def __contains__(self, scheme: object) -> bool:
        return True

    def __missing__(self, scheme: str) -> Any:
        raise LookupError("a $ref leads to another file")


def path_values(template: str, target: str) -> dict[str, str]:
    # A fragment only tells operations apart, and is never sent.
    path, _, fixed = template.partition("#")[0].partition("?")
    sent_path, _, query = target.partition("?")
    wanted, sent = path.removeprefix("/").split("/"), sent_path.removeprefix("/").split("/")
    if len(wanted) != len(sent):
        raise Invalid("the path is not the operation's", target)
    pieces = [(unquote(one), unquote(two)) for one, two in zip(wanted, sent, strict=True)]
    for name, value in parse_qsl(fixed, keep_blank_values=True):
        if (given := dict(parse_qsl(query, keep_blank_values=True)).get(name)) is None:
            raise Invalid("the query in the operation's path is missing", name)
        pieces += [(value, given)] if value else []
    values: dict[str, str] = {}
    for piece, text in pieces:
        parts = PLACEHOLDER.split(piece)
        if not (found := re.fullmatch("(.+)".join(map(re.escape, parts[::2])), text, re.DOTALL)):
            raise Invalid("the path is not the operation's", target)
        values.update(zip(parts[1::2], found.groups(), strict=True))
    return values


def brackets(name: str, pairs: Pairs) -> Any:
    """`a[b][0]=1` as nested objects, whose numbered keys `cast` may read as a list."""
    top: dict[str, Any] = {}
    for key, value in pairs:
        if key == name or key.startswith(f"{name}["):
            node, step = top, name
            for following in re.findall(r"\[([^\]]*)\]", key[len(name) :]):
                node = node.setdefault(step, {})
                step = following or str(len(node))
            node[step] = [node[step], value] if step in node else value
    return top[name]


def multipart(content_type: str, body: bytes) -> Pairs:
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    message = email.message_from_bytes(head + body, policy=email.policy.HTTP)
    # A form with no fields is only its closing boundary, which the parser takes for a fault.
    if body.strip() == f"--{message.get_boundary()}--".encode():
        return []
    if message.defects or not message.is_multipart():
        raise Invalid("body: malformed multipart", str(message.defects))
    pairs = []
    for part in message.iter_parts():
        content = part.get_payload(decode=True)
        text = content.decode(errors="replace") if isinstance(content, bytes) else ""
        is_json = part.get_content_type().endswith("json") and not part.get_filename()
        name = str(part.get_param("name", header="content-disposition"))
        pairs.append((name, Json(text) if is_json else text))
    return pairs


class Json(str):
    """A part that says that it is JSON."""


def verdict(place: str, error: BaseException) -> Exception:
    while error.__cause__ and isinstance(error.__cause__, OpenAPIError):
        error = error.__cause__
    if not (found := best_match(getattr(error, "schema_errors", None) or [])):
        return Invalid(f"{place}: {type(error).__name__}", str(error)[:300])
    is_discriminator = "discriminator" in found.schema and found.validator in ("oneOf", "anyOf", "allOf")
    keyword = "discriminator" if is_discriminator else found.validator
    return Invalid(f"{place}: fails `{keyword}`", f"{found.json_path}: {found.message[-300:]}")


class Judge:
    def __init__(self, document: Schema) -> None:
        self.document = document
        self.spec = SchemaPath.from_dict(document, handlers=NoFetching())
        if str(document.get("openapi")).startswith("3.0"):
            core, schemas = V30RequestValidator, extend(OAS30WriteValidator, {"required": self.required})
        else:
            core, schemas = V31RequestValidator, OAS31Validator
        factory = SchemaValidatorsFactory(
            extend(schemas, {"pattern": pattern}), format_checker=OAS30WriteValidator.FORMAT_CHECKER
        )
        # Any text is fine as `binary`, for which the library would want Python's bytes.
        formats = {"binary": lambda _: True}
        self.core = core(self.spec, schema_validators_factory=factory, extra_format_validators=formats)
        self.schemas = factory.create(self.spec, self.spec, extra_format_validators=formats).validator
        self.read_here = False

    def required(self, _validator: Any, names: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        # The library excuses a `readOnly` property, as 3.0 says to, but misses one behind `$ref` or `allOf`.
        for name in names if isinstance(value, dict) else []:
            if name not in value:
                ways = variants(self.document, schema.get("properties", {}).get(name))
                if not (ways and all(way.get("readOnly") for way in ways)):
                    yield ValidationError(f"{name!r} is a required property")

    def check(self, operation: Operation, request: Request) -> bool:
        """Raises unless the request is valid. Gives whether the library read all of it by itself."""
        self.read_here = False
        if request.method != operation.method.upper():
            raise Invalid("the method is not the operation's", request.method)
        unjudged = None
        # A part that cannot be judged must not hide another that is invalid.
        for part in (self.parameters, self.body):
            try:
                part(operation, request)
            except Invalid:
                raise
            except Unjudged as error:
                unjudged = error
            except Exception as crash:
                unjudged = Unjudged(f"the validator crashed: {type(crash).__name__}", str(crash)[:300])
        if unjudged:
            raise unjudged
        return not self.read_here

    def at(self, operation: Operation) -> SchemaPath:
        return self.spec / "paths" / operation.path if "#" not in operation.path else self.alias(operation)

    def alias(self, operation: Operation) -> SchemaPath:
        # `SchemaPath` splits its keys at `#`.
        name = f"x-path-{id(operation.item)}"
        self.document[name] = operation.item
        return self.spec / name

    def parameters(self, operation: Operation, request: Request) -> None:
        headers, item = Headers(request.headers), self.at(operation)
        cookies = [pair.strip().partition("=") for pair in headers.get("Cookie", "").split(";") if pair]
        sent: dict[str, Pairs] = {
            "path": list(path_values(operation.path, request.target).items()),
            "query": parse_qsl(request.target.partition("?")[2], keep_blank_values=True),
            "header": [(name.lower(), value) for name, value in request.headers],
            "cookie": [(name, unquote(value)) for name, _, value in cookies],
        }
        declared = {}
        for holder, at in (
            (operation.item, item),
            (operation.item[operation.method], item / operation.method),
        ):
            for index, parameter in enumerate(holder.get("parameters", [])):
                parameter = follow(self.document, parameter)
                name = parameter["name"].lower() if parameter["in"] == "header" else parameter["name"]
                declared[parameter["in"], name] = parameter, at / "parameters" / index
        unjudged = None
        for (place, name), (parameter, at) in declared.items():
            if place == "header" and name in OPERATORS_HEADERS:
                continue
            pairs = [
                (key, value) for key, value in sent[place] if key == name or (place, key) not in declared
            ]
            try:
                self.parameter(name, parameter, at, pairs)
            except Unjudged as error:
                unjudged = error
            except OpenAPIError as error:
                failure = verdict(place, error)
                raise Invalid(failure.args[0], f"{name}: {failure.args[1]}") from error
        if unjudged:
            raise unjudged

    def parameter(self, name: str, parameter: Schema, at: SchemaPath, pairs: Pairs) -> None:
        place, schema = parameter["in"], parameter.get("schema", {})
        style = parameter.get("style", "form" if place in ("query", "cookie") else "simple")
        explode = parameter.get("explode", style == "form")
        own = [value for key, value in pairs if key == name]
        if place == "path" and not own:
            raise Unjudged("the document has a path parameter that its path lacks", name)
        readings = list(self.readings(name, schema, style, explode, pairs))
        if not own and not readings:
            # Left to the library, an absent parameter would be judged by its `default`.
            if parameter.get("required"):
                raise Invalid(f"{place}: a required parameter is missing", name)
        elif "content" in parameter or (
            self.is_plain(schema) and style in ("form", "simple", "label", "matrix")
        ):
            key = {"label": ".", "matrix": ";"}.get(style, "") + parameter["name"]
            key += "*" if explode and style in ("label", "matrix") else ""
            self.core._get_param_or_header_and_schema(at, MultiDict([(key, value) for value in own]))
        elif style not in (*SEPARATORS, "deepObject"):
            raise Unjudged(f"no reader for this value in the style {style}", name)
        else:
            self.read_here = True
            try:
                self.validate(place, schema, self.first_fit(schema, readings or own, takes_json=False))
            except Invalid as error:
                if style != "deepObject" and self.is_nested(schema):
                    raise Unjudged(f"OpenAPI defines no nested values in the style {style}", name) from error
                raise Invalid(error.args[0], f"{name}: {error.args[1]}") from error

    def is_plain(self, schema: Any, may_be_list: bool = True) -> bool:
        schema = follow(self.document, schema)
        if not isinstance(schema, dict) or {"allOf", "anyOf", "oneOf"} & schema.keys():
            return False
        if schema.get("type") == "array":
            return may_be_list and self.is_plain(schema.get("items"), may_be_list=False)
        return schema.get("type") in ("string", "integer", "number", "boolean")

    def is_nested(self, schema: Any) -> bool:
        return any(
            {"array", "object"} & set(types(inner))
            for way in variants(self.document, schema)
            for child in (
                way.get("items"),
                way.get("additionalProperties"),
                *way.get("properties", {}).values(),
            )
            for inner in variants(self.document, child)
        )

    def readings(self, name: str, schema: Any, style: str, explode: bool, pairs: Pairs) -> Iterator[Any]:
        """What the pairs could mean for one name, with every scalar still as text."""
        own = [value for key, value in pairs if key == name]
        if style == "deepObject":
            with contextlib.suppress(KeyError):
                yield brackets(name, pairs)
            return
        is_spread = explode and style != "simple"
        for way in variants(self.document, schema):
            kinds = types(way)
            split = own[0].split(SEPARATORS.get(style, ",")) if len(own) == 1 else []
            if "array" in kinds and own:
                yield own if is_spread or not split else split
            if "object" in kinds and is_spread:
                known = way.get("properties")
                if fields := MultiDict([pair for pair in pairs if not known or pair[0] in known]):
                    yield {key: values if values[1:] else values[0] for key, values in fields.lists()}
            elif "object" in kinds and explode and split:
                yield dict(field.partition("=")[::2] for field in split)
            elif "object" in kinds and split and len(split) % 2 == 0:
                yield dict(zip(split[::2], split[1::2], strict=True))
        if own:
            yield own if own[1:] else own[0]

    def first_fit(self, schema: Any, readings: list[Any], takes_json: bool) -> Any:
        validator, tried = self.schemas.evolve(schema=schema), []
        for reading in readings:
            for way in variants(self.document, schema):
                for value in self.cast(way, reading, takes_json):
                    if validator.is_valid(value):
                        return value
                    tried.append(value)
        return (tried or readings)[0]

    def cast(self, schema: Schema, value: Any, takes_json: bool) -> Iterator[Any]:
        kinds = types(schema)
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                parsed = json.loads(value)
                is_structure = isinstance(parsed, dict | list)
                if (
                    isinstance(value, Json)
                    or isinstance(parsed, int | float)
                    or (takes_json and is_structure)
                ):
                    yield parsed
            yield str(value)
        elif "array" in kinds and (isinstance(value, list) or all(key.isdigit() for key in value)):
            items = value if isinstance(value, list) else value.values()
            yield [self.first_fit(schema.get("items", {}), [item], takes_json) for item in items]
        elif isinstance(value, dict):
            known, other = schema.get("properties", {}), schema.get("additionalProperties", {})
            yield {
                key: self.first_fit(known.get(key, other), [item], takes_json) for key, item in value.items()
            }

    def validate(self, place: str, schema: Any, value: Any) -> None:
        if errors := list(self.schemas.evolve(schema=schema).iter_errors(value)):
            raise verdict(place, InvalidSchemaValue(value, "any", schema_errors=errors))

    def body(self, operation: Operation, request: Request) -> None:
        declared = follow(self.document, operation.item[operation.method].get("requestBody")) or {}
        content, content_type = declared.get("content", {}), Headers(request.headers).get("Content-Type", "")
        sent = content_type.partition(";")[0].strip().lower()
        is_form = sent == "application/x-www-form-urlencoded"
        # A form with no fields is rightly empty.
        if not request.body and not (is_form and declared.get("required")):
            if declared.get("required") and content:
                raise Invalid("body: required, and missing", "")
            return
        # The library misses a media type that the document gives with parameters or in capitals.
        bare = {key: key.partition(";")[0].strip().lower() for key in content}
        keys = [key for key in content if sent and fnmatch(sent, bare[key])]
        if not keys or "*" in sent:
            raise Invalid("body: a media type that the operation does not take", content_type)
        media = content[min(keys, key=lambda key: (key != content_type, bare[key] != sent))] or {}
        schema, text = media.get("schema", {}), request.body.decode(errors="replace")
        if is_form or sent == "multipart/form-data":
            self.read_here = True
            pairs = (
                parse_qsl(text, keep_blank_values=True) if is_form else multipart(content_type, request.body)
            )
            ways = variants(self.document, schema)
            forms = [
                self.form(way, media.get("encoding", {}), pairs) for way in ways if "object" in types(way)
            ]
            fitting = filter(self.schemas.evolve(schema=schema).is_valid, forms)
            return self.validate("form", schema, next(fitting, forms[0] if forms else text))
        try:
            if re.search(r"[/+]json$", sent):
                return self.validate("body", schema, json.loads(request.body))
            if re.search(r"[/+]xml$", sent) and not any(
                way.get("format") == "binary" for way in variants(self.document, schema)
            ):
                ElementTree.fromstring(request.body)
        except (json.JSONDecodeError, ElementTree.ParseError) as error:
            raise Invalid(f"body: malformed {sent}", str(error)) from error
        if not any("string" in types(way) for way in variants(self.document, schema)):
            raise Unjudged(f"no reader for a structure in {sent}", "")
        self.validate("body", schema, text)

    def form(self, schema: Schema, encodings: Schema, pairs: Pairs) -> dict[str, Any]:
        known, fields, claimed = schema.get("properties", {}), {}, set()
        for name, field in known.items():
            encoding = encodings.get(name, {})
            style = encoding.get("style", "form")
            free = [(key, value) for key, value in pairs if key == name or key not in known]
            explode = encoding.get("explode", style == "form")
            readings = list(self.readings(name, field, style, explode, free))
            if style == "deepObject":
                claimed |= {key for key, _ in free if key.startswith(f"{name}[")}
            elif any(key == name for key, _ in free):
                # With no style, a structure's default type is JSON, under the field's own name.
                readings = [reading for reading in readings if not (explode and isinstance(reading, dict))]
            else:
                claimed |= {key for reading in readings for key in reading}
            if readings:
                fields[name] = self.first_fit(field, readings, takes_json="style" not in encoding)
        other = schema.get("additionalProperties", {})
        for name, values in MultiDict(pairs).lists():
            if name not in known and name not in claimed:
                fields[name] = self.first_fit(other, [values if values[1:] else values[0], values], True)
        return fields
