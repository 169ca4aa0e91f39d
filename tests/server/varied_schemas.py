"""Seeded JSON Schemas: of the kinds that clients send, and with keywords thrown together."""

import random

NAMES = ["a", "ab", "id", "name", "größe", "médecin", 'q"uote', "x/y", "title", "type", "$ref", ""]
SCALARS = [None, True, False, 0, 1, -7, 2.5, 0.1, 1e20 / 1e6, "", "a", "né", 'x"\\\n', "日本", "1"]
PATTERNS = [
    r"^[A-Z]{2}-\d{3,5}$",
    r"^\w+(\.\w+)?$",
    r"^(red|gr[ae]y)$",
    r"^a|b$",
    r"(^x$)|(^\d$)",
    r"^[^a-z]{1,4}$",
    r"^\S\s\S$",
    r"^\D\W$",
    r'^"\\\t$',
    r"^.{2,3}$",
    r"^[\^\]\-é]+$",
    r"^[\s\S]?\u00e9e$",
    r"^(?:a{2,}|(b?c){2})$",
    r"^#[0-9a-f]{6}",
    r"[0-9]",
    r"",
]
ONE_REPEAT = [r"^[a-z]+$", r"^[A-Z][a-z]*$", r"^id_(\d\d)*$", r"^.*$", r"^x"]
FORMATS = [
    "date",
    "time",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uuid",
    "uuid4",
    "password",
]
BOUNDS = [0, 1, -1, 7, -273.15, 0.1, 0.1234567, 1e-9, 1000, 2**31, 2**53 + 1, -1e17]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = {}

    def maybe(self, **keywords):
        return {name: value for name, value in keywords.items() if self.random.random() < 0.5}

    def pair(self, low, high, most):
        least = self.random.randint(0, most)
        return self.maybe(**{low: least, high: least + self.random.randint(0, most)})

    def number(self):
        choice = self.random.choice
        low = choice(BOUNDS)
        high = low + max(choice([3, 10.5, 1e6]), abs(low))
        bounds = {choice(["minimum", "exclusiveMinimum"]): low}
        bounds[choice(["maximum", "exclusiveMaximum"])] = high
        return {"type": choice(["integer", "number"])} | self.maybe(**bounds)

    def multiple(self):
        bounds = self.random.choice([{}, {"exclusiveMinimum": -30, "maximum": 400.5}])
        return {"type": "integer", "multipleOf": self.random.choice([1, 2, 5, 7])} | bounds

    def string(self):
        choice = self.random.choice
        return {"type": "string"} | choice(
            [
                self.pair("minLength", "maxLength", 4),
                {"pattern": choice(PATTERNS)},
                {"pattern": choice(ONE_REPEAT)} | self.maybe(minLength=4, maxLength=7),
                {"format": choice(FORMATS)},
                {"format": choice(["uri", "email"]), "minLength": 1, "maxLength": 255},
            ]
        )

    def listed(self):
        values = self.random.sample([*SCALARS, [1, "a"], {"k": None}], 3)
        return self.random.choice([{"enum": values}, {"const": values[0]}])

    def simple(self):
        types = ["null", "boolean", "integer", "number", "string"]
        return {"type": self.random.choice([*types, self.random.sample(types, 2)])}

    def array(self, depth):
        if self.random.random() < 0.3:
            items = [self.value(depth) for _ in range(2)]
            return {"type": "array", "prefixItems": items} | self.maybe(minItems=2, items=False)
        items = {"items": self.value(depth)}
        return {"type": "array"} | items | self.pair("minItems", "maxItems", 2)

    def object(self, depth):
        names = self.random.sample(NAMES, self.random.randint(1, 4))
        required = [name for name in names if self.random.random() < 0.7]
        others = self.random.choice([False, False, True, self.simple()])
        properties = {name: self.value(depth) for name in names}
        schema = {"type": "object", "properties": properties, "required": required}
        return schema | self.maybe(additionalProperties=others, maxProperties=len(names))

    def mapping(self, depth):
        names = self.random.choice([{"enum": ["k", "l"]}, {"maxLength": 2}, {"pattern": "^k_"}])
        if self.random.random() < 0.2:
            return {"type": "object", "patternProperties": {"^[a-c]$": self.value(depth)}}
        schema = {"type": "object", "additionalProperties": self.value(depth)}
        return schema | self.maybe(propertyNames=names, minProperties=1)

    def define(self, schema):
        name = f"Model{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}

    def union(self, depth):
        if self.random.random() < 0.6:
            return {"anyOf": [self.value(depth), {"type": "null"}], "default": None}
        branches = []
        for kind in ("cat", "dog"):
            properties = {"kind": {"const": kind, "type": "string"}, "value": self.value(depth)}
            branch = {"type": "object", "properties": properties, "required": ["kind"]}
            branches.append(self.define(branch))
        return {"oneOf": branches, "discriminator": {"propertyName": "kind"}}

    def tree(self, depth):
        properties = {"value": self.value(depth)}
        reference = self.define({"type": "object", "properties": properties, "required": ["value"]})
        properties["children"] = {"type": "array", "items": reference, "maxItems": 2}
        return reference

    def extended(self, depth):
        base = self.define({"properties": {"n": {"type": "integer", "minimum": 0}}})
        more = {"properties": {"n": {"maximum": 5}, "m": self.value(depth)}, "required": ["n", "z"]}
        return self.random.choice([{"allOf": [base, more]}, base | more])

    def value(self, depth):
        leaves = [self.number, self.multiple, self.string, self.string, self.listed, self.simple]
        nested = [self.array, self.object, self.mapping, self.union, self.tree, self.extended]
        if depth == 0 or self.random.random() < 0.5:
            schema = self.random.choice(leaves)()
        else:
            schema = self.random.choice(nested)(depth - 1)
        return schema | self.maybe(title="Title", description="What it is.")

    def jumble(self, depth):
        """Two schemas that must both hold, or just one of them."""
        first, second = (self.value(depth) for _ in range(2))
        second = second if self.random.random() < 0.3 else self.like(first, depth)
        return self.random.choice(
            [first | second, {"allOf": [first, second]}, {"oneOf": [first, second]}]
        )

    def like(self, schema, depth):
        others = (self.value(depth) for _ in range(50))
        return next((other for other in others if other.get("type") == schema.get("type")), {})


def usual(seed):
    """One that must be enforced."""
    writer = Writer(seed)
    return writer.object(2) | {"$defs": writer.definitions}


def jumbled(seed):
    """One that may be refused."""
    writer = Writer(seed)
    return writer.jumble(1) | {"$defs": writer.definitions}
