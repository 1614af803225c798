"""The expressions that queries are made of, by the family of their result.

In a template, {family} is any expression of the family, {=family} a constant,
{$family} a column, and {name} one of WORDS[name]. A leading ! marks one that
may raise an error, and ~ one whose equal values may print differently.
"""

ZONES = [
    *["UTC", "America/New_York", "Europe/London", "Asia/Kathmandu", "Asia/Tokyo"],
    *["Australia/Lord_Howe", "America/Sao_Paulo", "America/St_Johns", "America/Havana"],
]

WORDS = {
    "zone": ZONES,
    "grain": "day month year hour week quarter minute second decade".split(),
    "daypart": "year month day dow isodow doy week quarter isoyear epoch".split(),
    "part": "year month day hour minute second dow doy week quarter epoch".split(),
    "format": [
        *["YYYY-MM-DD", "YYYY-MM", "YYYY", "HH24", "YYYY-MM-DD HH24:MI:SS", "IYYY-IW"],
        *["Mon YYYY", "Dy", 'YYYY"Q"Q', "HH12 AM", "DD/MM/YY %"],
    ],
    "step": ["1 day", "1 hour", "1 month", "-1 day", "90 minutes", "1 year 1 day"],
    "stride": ["1 hour", "15 minutes", "7 days"],
    "seconds": ["3600", "300", "86400", "7"],
    "divisor": ["2", "3", "10", "(-3)", "100"],
    "ratio": "100.0 1000 0.01 1.2 3600 9999 10000 1024.000 (-0.7) 0.00003".split(),
    "span": ["7 days", "1 month", "0", "-36 hours", "1 microsecond", "3 years"],
    "field": ["epoch", "day", "hour", "minute", "second"],
    "regex": [
        *["^a", "a$", "^a.?$", "^(a|b)$", "(?:ab|é)", "a+b*", "A|^1", "\\d", "^$"],
        *["a\\.c", "a%", "[ab]c", "(a)(b)", "a|", "^ß", "k", "a\\\\b", "(?i)A", "中"],
    ],
    "n": ["1", "2", "0", "3", "(-1)"],
    "op": ["=", "<", ">=", "<>", ">", "<=", "="],
    "not": ["", "NOT "],
    "truth": ["TRUE", "FALSE", "NOT TRUE", "NOT FALSE", "UNKNOWN"],
    "pattern": [
        *[
            "a%",
            "A%",
            "%a",
            "%a%",
            "_",
            "a_",
            "a",
            "a ",
            "%",
            "",
            "á%",
            "é",
            "%😀",
            "ab%",
        ],
        *["a\\%", "a\\_c", "a\\\\b", "%!%", "%''%", "% ", "ß%", "x%a", "1%", "中%"],
    ],
}

# Values that no column need hold.
CONSTANTS = {
    "int": ["0", "1", "-1", "5", "24", "40", "3000", "32768", "9223372036854775807"],
    "numeric": [
        "0",
        "1.5",
        "1.005",
        "2.50",
        "-0.5",
        "1e-40",
        "1e70",
        "NaN",
        "Infinity",
    ],
    "float": ["0", "0.1", "1.5", "1e300", "NaN", "-Infinity"],
    "dyadic": ["0", "0.5", "2"],
    "bool": ["true", "false"],
    "text": ["a", "A", "a ", "", "é", "b", "😀", "中", "3", "\\", "'"],
    "date": ["2024-03-10", "2024-01-01", "2024-02-01", "infinity", "0044-03-15 BC"],
    "timestamp": [
        *["2024-03-10 00:00", "2024-02-01 00:00", "2024-01-01 00:00:00.4"],
        *["2024-11-03 01:30", "-infinity", "10000-01-01 00:00"],
    ],
    "timestamptz": [
        *["2024-03-10 00:00", "2024-11-03 01:00", "2024-01-01 00:00:00.4+00"],
        *["2024-02-01T00:00:00Z", "1960-01-01 00:00+02", "infinity"],
    ],
    "time": ["12:30", "24:00"],
    "interval": ["1 day", "12:30:00", "1 month", "-1 second"],
    "bytea": ["\\x61", "\\x"],
    "bit": ["0101", "0000"],
    "uuid": ["a0000000-0000-4000-8000-000000000000"],
    "jsonb": ['{"a": 1}', "null"],
}
CONSTANT_TYPES = {"float": "float8", "dyadic": "float8", "bit": "bit(4)"}

TEMPLATES = {
    "int": [
        *["!({int} + {int})", "!({int} - {=int})", "!({int} * {int})", "!(- {int})"],
        *["({int} / {divisor})", "({int} % {divisor})", "!({int} / {int})"],
        *["!({int} % {int})", "!abs({int})", "{int}::bigint", "!{int}::int"],
        *[
            "({int} / {divisor} * 2)",
            "({int} & 5)",
            "!{numeric}::bigint",
            "{bool}::int",
        ],
        *["length({text})", "octet_length({text})", "position({=text} IN {text})"],
        *["!({date} - {date})", "!extract({part} FROM {timestamp})::int"],
        "!CAST(trunc(extract(year FROM {timestamptz})) AS integer)",
        *["CASE WHEN {bool} THEN 1 ELSE 0 END", "!{dyadic}::int"],
        "!width_bucket({numeric}, 0, 10, 4)",
    ],
    "numeric": [
        *["({numeric} + {numeric})", "({numeric} - {int})", "({numeric} * {int})"],
        *["({numeric} * {numeric})", "~({numeric} / {divisor})", "{int}::numeric"],
        *["!~({numeric} / {numeric})", "({numeric} % {divisor})", "abs({numeric})"],
        *["round({numeric}, {n})", "round({numeric})", "trunc({numeric}, {n})"],
        *["floor({numeric})", "ceil({numeric})", "(- {numeric})", "sign({numeric})"],
        *["!{numeric}::numeric(6,1)", "(floor({numeric} / {divisor}) * 10)"],
        *["(floor(({numeric} - 0.5) / 2.5) * 2.5 + 0.5)", "({int} * 1.5)"],
        *["extract({part} FROM {timestamp})", "extract({part} FROM {timestamptz})"],
        *["~({numeric} / {ratio})", "~({int}::numeric / {ratio})"],
        *["round({$numeric} / {ratio}, 2)", "extract({field} FROM {interval})"],
        "!~(extract(epoch FROM {timestamp} - {timestamp}) / {ratio})",
        *["extract({daypart} FROM {date})", "extract(hour FROM {time})"],
        "(floor(extract(epoch FROM {timestamp}) / {seconds}) * {seconds})",
        "(floor(extract(epoch FROM {timestamptz}) / {seconds}) * {seconds})",
    ],
    "float": [
        *["!~({float} + {float})", "!~({float} * {=float})", "!~({float} / {float})"],
        *["~(- {float})", "abs({float})", "~floor({float})", "~round({float})"],
        *["{float}::float8", "{int}::float8", "!{numeric}::float8", "{dyadic}"],
        "date_part('{field}', {interval})",
        *["!sqrt({float})", "~(floor({int} / {divisor}) * {divisor})"],
        *["date_part('{part}', {timestamp})", "date_part('{part}', {timestamptz})"],
    ],
    "dyadic": ["({dyadic} + {dyadic})", "({dyadic} * 2)", "abs({dyadic})"],
    "text": [
        *["{text}::text", "CAST({text} AS varchar)", "({text} || {text})"],
        *["concat({text}, {text})", "lower({text})", "upper({text})", "trim({text})"],
        *["substring({text}, {n}, 2)", "left({text}, {n})", "right({text}, {n})"],
        *["replace({text}, {=text}, {=text})", "{int}::text", "{text}::varchar(1)"],
        *["to_char({timestamp}, '{format}')", "to_char({timestamptz}, '{format}')"],
        *["to_char({date}, '{format}')", "({jsonb} ->> 'a')", "rtrim({text})"],
        "CASE WHEN {bool} THEN 'x' WHEN {bool} THEN 'X' ELSE 'x ' END",
    ],
    "date": [
        *["{timestamp}::date", "{timestamptz}::date", "date({timestamp})"],
        *["({date} + {n})", "({date} - 7)", "date_trunc('{grain}', {timestamp})::date"],
        "CAST(date_trunc('{grain}', {timestamptz}) AS date)",
        "({timestamptz} AT TIME ZONE '{zone}')::date",
    ],
    "timestamp": [
        *["date_trunc('{grain}', {timestamp})"] * 3,
        *["{date}::timestamp", "{timestamptz}::timestamp", "{timestamp}::timestamp(0)"],
        *["({timestamptz} AT TIME ZONE '{zone}')", "({timestamp} + interval '{step}')"],
        *["({timestamp} - interval '{step}')", "({date} + interval '{step}')"],
        "(date_trunc('week', {timestamp} + interval '1 day') - interval '1 day')",
        "!(timestamp 'epoch' + {int} * interval '1 second')",
        "!date_bin('{stride}', {timestamp}, timestamp '2001-01-01')",
    ],
    "timestamptz": [
        *["date_trunc('{grain}', {timestamptz})"] * 3,
        *["date_trunc('{grain}', {date})", "{timestamp}::timestamptz"],
        *["date_trunc('{grain}', {timestamptz}, '{zone}')", "!to_timestamp({int})"],
        *["({timestamp} AT TIME ZONE '{zone}')", "({timestamptz} + interval '{step}')"],
        "(date_trunc('week', {timestamptz} + interval '1 day') + interval '-1 day')",
        "to_timestamp(floor(extract(epoch FROM {timestamptz}) / 3600) * 3600)",
    ],
    "time": [
        *["{timestamp}::time", "{timestamptz}::time", "({time} + interval '{step}')"],
    ],
    "interval": ["!~({timestamp} - {timestamp})", "!~({timestamptz} - {timestamptz})"],
    "bool": [
        *["({$text} {not}LIKE '{pattern}')"] * 3,
        *["({text} {not}LIKE '{pattern}')", "({text} {not}ILIKE '{pattern}')"],
        *["(lower({$text}) = {=text})", "(upper({$text}) LIKE '{pattern}')"],
        *["({$text} ILIKE ANY (ARRAY['{pattern}', '{pattern}']))"],
        *["({jsonb} ->> 'a' IN ({=text}, 'x', '1'))", "(strpos({text}, {=text}) > 1)"],
        *["({text} LIKE 'a!%%' ESCAPE '!')", "starts_with({text}, {=text})"],
        *["({$text} ~ '{regex}')", "({text} ~* '{regex}')"],
        *["({bool} IS {truth})", "({jsonb} ? 'a')", "({time} {op} {=time})"],
        *["!({=timestamp} - {$timestamp} {op} interval '{span}')"],
        *["!({$timestamptz} - {=timestamptz} {op} interval '{span}')"],
        *["(current_date - {$date} {op} 1000)", "!({=date} - {date} {op} {n})"],
        *["({$numeric} / {ratio} {op} {=numeric})", "({interval} {op} {interval})"],
        *[
            "({$int} {op} {=numeric})",
            "({$numeric} {op} {=int})",
            "({int} {op} {float})",
        ],
        *["({$timestamp} {op} {=date})", "({$timestamp} {op} {=timestamptz})"],
        *["({$timestamptz} {op} {=date})", "({$timestamptz} {op} {=timestamp})"],
        *["({$date} {op} {=timestamp})", "({$date} {op} {=timestamptz})"],
        *["({$timestamp}::date {op} {=date})", "({$timestamptz}::date {op} {=date})"],
        "(date_trunc('{grain}', {$timestamp}) {op} {=timestamp})",
        "(date_trunc('{grain}', {$timestamptz}) {op} {=timestamptz})",
        "(date_trunc('month', {$timestamp}) {op} date_trunc('month', {=timestamp}))",
        "(date_trunc('day', {$timestamptz}) {op} date_trunc('day', {=timestamptz}))",
        "(extract(year FROM {$timestamp}) {op} 2024)",
        "({$timestamp} {op} now() - interval '{step}')",
        "({$timestamptz} {op} date_trunc('day', now()) - interval '{step}')",
        "({$date} {op} current_date - 7)",
        "({$timestamp} {op} to_timestamp('2024-03-10 02:30', 'YYYY-MM-DD HH24:MI'))",
        "({$date} {op} to_date('2024-03-10', 'YYYY-MM-DD'))",
        "({$timestamptz} {op} {=timestamptz} - interval '{step}')",
    ],
}

# These fit every family, for which X stands.
CONDITIONALS = [
    *["coalesce({X}, {=X})", "coalesce({X}, {X})", "nullif({X}, {=X})"],
    *["CASE WHEN {bool} THEN {X} END", "CASE WHEN {bool} THEN {X} ELSE {=X} END"],
    "CASE {$text} WHEN {=text} THEN {X} ELSE {X} END",
    *["greatest({X}, {X})", "least({X}, {=X})"],
]
VARIABLE_SCALE = {"numeric", "interval", "text"}  # text, for the padding of char(n)

AGGREGATES = [
    *["count(*)", "count({any})", "count(DISTINCT {any})", "count(1)", "count(*)"],
    *["sum({int})", "sum({numeric})", "sum({int})", "sum({numeric})", "sum({dyadic})"],
    *["avg({int})", "avg({numeric})", "avg({dyadic})", "sum({$interval})"],
    *["sum({$numeric} / {ratio})", "avg({$int} / {ratio})"],
    *["!avg({$timestamp} - {timestamp})", "!sum({timestamptz} - {$timestamptz})"],
    *["~min({ordered})", "~max({ordered})"] * 3,
    *["sum(DISTINCT {int})", "avg(DISTINCT {$numeric})", "count(DISTINCT {$text})"],
    *[
        "stddev({int})",
        "var_samp({numeric})",
        "var_pop({int})",
        "stddev_pop({numeric})",
    ],
    *["bool_and({bool})", "bool_or({bool})", "every({bool})", "bit_or({int})"],
    *["bit_and({int})", "string_agg({$text}::text, ',' ORDER BY {id})"],
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int})",
]
ORDERED = [
    "int",
    "numeric",
    "text",
    "timestamp",
    "timestamptz",
    "date",
    "float",
    "time",
    "interval",
]

OVER_AGGREGATES = [
    *["(coalesce(sum({$int}), 0) / 10)", "round(avg({$numeric}), 2)"],
    *["(sum({$numeric}) / nullif(count({any}), 0))", "(max({$date}) - min({$date}))"],
    *["rank() OVER (ORDER BY count(*) DESC)", "sum(sum({$int})) OVER ()"],
    "sum(count(*)) OVER (ORDER BY min(t.id))",
    # The last digits depend on the order of additions; the offset avoids ties.
    "round((var_samp({dyadic}) + 0.00001234567)::numeric, 4)",
]
HAVING = [
    *["count(*) > 1", "count(1) > 0", "sum({$int}) {op} {=int}"],
    *["min({$text}) {op} {=text}", "avg({$numeric}) {op} {=numeric}"],
    *["count(DISTINCT {any}) > 1", "max({$timestamp}) IS NOT NULL"],
]
