"""MySQL's column types, what PostgreSQL reads them as, and awkward values of each."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Value(NamedTuple):
    mysql: str  # as SQL
    text: str | None  # as PostgreSQL's input; None is NULL


NULL = Value("NULL", None)


@dataclass(frozen=True)
class DataType:
    name: str
    family: str  # which expressions take it
    postgres: str
    mysql: Sequence[str]  # shards may differ; each of these holds all the values
    values: Sequence[Value]
    indexable: bool = True


def quote(text: str | None) -> str:
    """A PostgreSQL literal."""
    if text is None:
        return "NULL"
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    escaped = text.replace("\\", "\\\\").replace("'", "''")
    return "E'" + "".join(_escape(character) for character in escaped) + "'"


def _escape(character: str) -> str:
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def numbers(words: str) -> list[Value]:
    return [Value(word, word) for word in words.split()]


def strings(texts: Iterable[str], suffix: str = "") -> list[Value]:
    return [
        Value(
            f"'{text}'"
            if text.isprintable() and not set(text) & set("'\\")
            else f"_utf8mb4 x'{text.encode().hex()}'",
            text + suffix,
        )
        for text in texts
    ]


def binaries(words: str, width: int = 0) -> list[Value]:
    return [
        Value(f"x'{word}'", "\\x" + word.ljust(2 * width, "0"))
        for word in ["", *words.split()]
    ]


def invalid(*texts: str) -> list[Value]:
    return [Value(f"'{text}'", None) for text in texts]


def integers(low: int, high: int) -> list[Value]:
    near = [0, 1, 2, 3, -1, -2, 7, -7, 10, 24, 100, low, low + 1, high - 1, high]
    return [Value(str(n), str(n)) for n in near if low <= n <= high]


TEXTS = [
    *["a", "A", "a ", "á", "b", "B", "ab", "aB", "", " ", " a", "a\t", "a\nb", "z"],
    *["ss", "ß", "e", "é", "É", "ÿ", "€", "?", "a%", "a_c", "abc", "a\\b", "it's", '"'],
    *["!", "1", "01", "1x", "10", "NULL", "я", "Я", "中", "≒", "😀", "😁", "a😀", "Ⱥ"],
    *["a\ufffd", "e\u0301"],
]
LONG_TEXTS = ["x" * 1100 + tail for tail in ["", "a", "A", "b", " "]]


def texts(codec: str = "utf-8") -> list[str]:
    if codec == "utf8mb3":
        return [text for text in TEXTS if all(ord(x) <= 0xFFFF for x in text)]
    return [
        text for text in TEXTS if text.encode(codec, "ignore").decode(codec) == text
    ]


def varchars(*collations: str) -> list[str]:
    return [f"varchar(20) COLLATE {collation}" for collation in collations]


def unpadded(pool: Iterable[str]) -> list[Value]:
    """CHAR forgets trailing spaces."""
    return [Value(value.mysql, str(value.text).rstrip(" ")) for value in strings(pool)]


# Where MySQL and MariaDB name a like thing differently.
MARIADB_NAMES = {
    "utf8mb4_0900_bin": "utf8mb4_nopad_bin",
    "utf8mb4_0900_ai_ci": "utf8mb4_uca1400_nopad_ai_ci",
    "utf8mb4_0900_as_cs": "utf8mb4_uca1400_as_cs",
}
UTF8 = varchars(
    "utf8mb4_general_ci", "utf8mb4_bin", "utf8mb4_unicode_ci", *MARIADB_NAMES
)

# Around midnights, ends of weeks, months and years, and changes of the clocks in
# the zones of expressions.ZONES. None is near now(), which queries compare with.
SECONDS = [
    *["2024-01-01 00:00:00", "2023-12-31 23:59:59", "2024-01-31 12:30:00"],
    *["2024-02-29 00:00:00", "2024-03-01 04:59:59", "2024-03-10 02:30:00"],
    *["2024-03-10 06:59:59", "2024-03-10 07:00:00", "2024-03-31 01:00:00"],
    *["2024-04-06 14:45:00", "2024-04-06 15:15:00", "2024-06-30 18:15:00"],
    *["2024-10-05 15:30:00", "2024-11-03 01:30:00", "2024-11-03 05:30:00"],
    *["2024-11-03 06:30:00", "2024-11-03 04:30:00", "2024-12-30 08:00:00"],
    *["2021-01-03 23:00:00", "2018-02-18 02:30:00", "2017-10-15 03:00:00"],
    *["2010-11-07 02:30:30", "2010-11-07 02:45:00", "1999-12-31 23:59:59"],
    *["1970-01-01 00:00:01", "2038-01-19 03:14:07"],
]
FRACTIONS = [
    *["2024-01-01 00:00:00.000001", "2023-12-31 23:59:59.999999"],
    *["2024-01-31 12:30:00.5", "1999-12-31 23:59:59.5"],
]
FAR = [
    *["1969-12-31 23:59:59", "1960-06-01 12:00:00", "1883-11-18 17:00:00"],
    *["1582-10-10 00:00:00", "1000-01-01 00:00:00", "0001-01-01 00:00:00"],
    *["2100-03-14 07:30:00", "9999-12-31 23:59:59"],
]
DAYS = sorted({moment[:10] for moment in SECONDS + FAR})
ZERO = invalid("0000-00-00")
BAD_DATES = ZERO + invalid("2024-00-00", "2024-03-00", "2024-02-31", "0000-01-01")
TIMES = ["00:00:00", "00:00:01", "12:30:00", "12:30:00.5", "23:59:59.999999"]
LABELS = ["b", "a", "C", "", "10", "é"]
ENUM = ", ".join(f"'{label}'" for label in LABELS)
UUIDS = [f"{x * 8}-0000-4000-8000-{y * 12}" for x, y in zip("00a9f", "1f01f")]
DOCUMENTS = [
    *['{"a": 1}', '{"a": "x", "b": null}', '{"a": "X "}', '{"a": null}', "[1, 2]"],
    *['{"a": {"b": true}}', '"é😀"', "null", "7", "{}"],
]
POINTS = [
    Value(f"POINT({x}, {y})", "\\x" + struct.pack("<IBIdd", 0, 1, 1, x, y).hex())
    for x, y in [(0, 0), (1, 2), (-1.5, 2)]
]
WIDE = "9" * 35 + "." + "9" * 30
QUARTERS = numbers("0 1 -1 0.25 0.5 1.5 2.5 -2.5 3 100.75 1024")
FLAGS = [Value(str(n), str(n != 0).lower()) for n in [0, 1, 0, 1, 2, -1]]

# The family "dyadic" is floating point whose sums are exact in any order.
TYPES = [
    DataType("tiny", "int", "smallint", ["tinyint", "smallint"], integers(-128, 127)),
    DataType("utiny", "int", "smallint", ["tinyint unsigned"], integers(0, 255)),
    DataType("small", "int", "smallint", ["smallint", "int"], integers(-32768, 32767)),
    DataType("medium", "int", "int", ["mediumint"], integers(-(2**23), 2**23 - 1)),
    DataType(
        "whole", "int", "int", ["int", "bigint"], integers(-(2**31), 2**31 - 1)
    ),
    DataType(
        "count",
        "int",
        "int",
        ["int", "int unsigned", "int(6) zerofill", "bigint unsigned", "decimal(9)"],
        integers(0, 1000),
    ),
    DataType("domained", "int", "amount", ["int"], integers(-1000, 1000)),
    DataType("uint", "int", "bigint", ["int unsigned"], integers(0, 2**32 - 1)),
    DataType("big", "int", "bigint", ["bigint"], integers(-(2**63), 2**63 - 1)),
    DataType("yr", "int", "smallint", ["year"], numbers("0 1901 1999 2000 2024 2155")),
    DataType("mask", "int", "int", ["bit(12)"], integers(0, 4095)),
    DataType(
        "ubig", "numeric", "numeric(20)", ["bigint unsigned"], integers(0, 2**64 - 1)
    ),
    DataType(
        "price",
        "numeric",
        "numeric(10,2)",
        ["decimal(10,2)", "decimal(14,4)"],
        numbers("0.00 1.00 1.01 -1.50 2.50 0.05 7.00 19.99 99999999.99 -99999999.99"),
    ),
    DataType(
        "unscaled",
        "numeric",
        "numeric",
        ["decimal(8,3)"],
        numbers("0.000 1.000 1.005 -0.500 2.500 0.001 99999.999"),
    ),
    DataType(
        "wide",
        "numeric",
        "numeric(65,30)",
        ["decimal(65,30)"],
        numbers(f"0 1 -1 0.{'0' * 29}1 0.{'3' * 30} {WIDE} -{WIDE}"),
    ),
    DataType(
        "single",
        "float",
        "real",
        ["float"],
        numbers("0 1 0.1 -0.1 1234567 16777216 1.5 3e38 1e-30"),
    ),
    DataType(
        "dbl",
        "float",
        "float8",
        ["double"],
        numbers("0 1 0.1 0.30000000000000004 -2.5 1e15 9007199254740992 1e308 1e-300"),
    ),
    DataType(
        "fixed", "float", "float8", ["double(10,2)"], numbers("0 0.1 -0.3 1.14 1.5")
    ),
    DataType("quarter", "dyadic", "float8", ["double", "float"], QUARTERS),
    DataType("quarter4", "dyadic", "real", ["float"], QUARTERS[:-2]),
    DataType("flag", "bool", "boolean", ["tinyint(1)", "tinyint"], FLAGS),
    DataType("onebit", "bool", "boolean", ["bit(1)", "tinyint(1)"], FLAGS[:2]),
    DataType("str", "text", "text", UTF8, strings(texts())),
    DataType("word", "text", "varchar(20)", UTF8, strings(texts())),
    DataType("icu", "text", "text COLLATE public.linguistic", UTF8, strings(texts())),
    DataType(
        "utf16",
        "text",
        "text",
        varchars("utf16_bin", "utf32_general_ci"),
        strings(TEXTS),
    ),
    DataType(
        "mb3",
        "text",
        "text",
        varchars("utf8mb3_general_ci", "utf8mb3_bin", "ucs2_general_ci", "utf8mb4_bin"),
        strings(texts("utf8mb3")),
    ),
    DataType(
        "latin",
        "text",
        "text",
        varchars("latin1_swedish_ci", "latin1_bin", "latin1_german2_ci", "utf8mb4_bin"),
        strings(texts("cp1252")),
    ),
    DataType(
        "cyrillic",
        "text",
        "text",
        varchars("cp1251_general_ci"),
        strings(texts("cp1251")),
    ),
    DataType(
        "chinese", "text", "text", varchars("gbk_chinese_ci"), strings(texts("gbk"))
    ),
    DataType(
        "japanese",
        "text",
        "text",
        varchars("cp932_japanese_ci"),
        strings(texts("cp932")),
    ),
    DataType(
        "plain", "text", "text", varchars("ascii_general_ci"), strings(texts("ascii"))
    ),
    DataType("code", "text", "text", ["char(6)", "char(9)"], unpadded(texts())),
    DataType("padded", "text", "char(6)", ["char(6)"], unpadded(texts())),
    DataType(
        "essay",
        "text",
        "text",
        ["text", "mediumtext COLLATE utf8mb4_bin", "longtext"],
        strings(TEXTS[:6] + LONG_TEXTS),
        indexable=False,
    ),
    DataType("label", "text", "text", [f"enum({ENUM})", "varchar(5)"], strings(LABELS)),
    DataType(
        "tags",
        "text",
        "text",
        ["set('b', 'a', 'C')"],
        strings(["", "b", "a", "b,a", "a,C"]),
    ),
    DataType("day", "date", "date", ["date"], strings(DAYS)),
    DataType("badday", "date", "date", ["date"], strings(DAYS[::3]) + BAD_DATES),
    DataType(
        "stamp",
        "timestamp",
        "timestamp",
        ["datetime", "datetime(3)", "timestamp"],
        strings(SECONDS) + ZERO,
    ),
    DataType(
        "micro",
        "timestamp",
        "timestamp",
        ["datetime(6)"],
        strings(SECONDS + FRACTIONS + FAR) + BAD_DATES,
    ),
    DataType(
        "instant",
        "timestamptz",
        "timestamptz",
        ["timestamp", "timestamp(6)", "datetime"],
        strings(SECONDS, "+00") + ZERO,
    ),
    DataType(
        "utc",
        "timestamptz",
        "timestamptz",
        ["datetime(6)"],
        strings(SECONDS + FRACTIONS + FAR, "+00") + BAD_DATES,
    ),
    DataType("clock", "time", "time", ["time(6)"], strings(TIMES)),
    DataType(
        "span",
        "interval",
        "interval",
        ["time(6)"],
        strings([*TIMES, "24:00:00", "838:59:59", "-838:59:59", "-00:00:00.5"]),
    ),
    DataType(
        "bytes",
        "bytea",
        "bytea",
        ["varbinary(8)"],
        binaries("00 61 41 6100 6120 ff 5c27"),
    ),
    DataType(
        "bytes4", "bytea", "bytea", ["binary(4)"], binaries("61 6120 ffffffff", 4)
    ),
    DataType(
        "lump",
        "bytea",
        "bytea",
        ["blob", "longblob"],
        binaries(f"00 61 {'80' * 1100}01 {'80' * 1100}02"),
        indexable=False,
    ),
    DataType("spot", "bytea", "bytea", ["point", "geometry"], POINTS, indexable=False),
    DataType(
        "bits",
        "bit",
        "bit(4)",
        ["bit(4)"],
        [Value(f"b'{n:04b}'", f"{n:04b}") for n in [0, 1, 5, 8, 15]],
    ),
    DataType(
        "guid",
        "uuid",
        "uuid",
        ["char(36)", "varchar(36) COLLATE ascii_bin"],
        strings(UUIDS) + [Value(f"'{uuid.upper()}'", uuid) for uuid in UUIDS[1:3]],
    ),
    DataType(
        "guid16",
        "uuid",
        "uuid",
        ["binary(16)"],
        [Value(f"x'{uuid.replace('-', '')}'", uuid) for uuid in UUIDS],
    ),
    DataType("doc", "jsonb", "jsonb", ["json"], strings(DOCUMENTS), indexable=False),
]
