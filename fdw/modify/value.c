/*
 * value.c
 *		Writes a Datum so that MySQL stores that very value, or raises.
 *
 * Strict mode makes MySQL refuse what is too long or out of range, but it still
 * rounds, trims, pads and guesses in silence.  Those cases are caught here.  The
 * test is whether fdw/convert.c would read back a value equal to the one given.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "fdw/modify/value.h"
#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

#define SHOWN_BYTES 100
#define DIGITS "0123456789"

/* U+6661, the one character that MySQL converts to another without a word. */
#define CP932_MISFIT "\xE6\x99\xA1"

/* The value being written. */
typedef struct Value
{
	StringInfo sql;
	const LogicalTable *table;
	int shard;
	const LogicalColumn *declared;
	const ColumnType *source;
	const StoredColumn *stored;
	ValueClass class;
	Datum datum;
} Value;

static void
set_for_printing(const char *name, const char *setting)
{
	(void) set_config_option(name, setting, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

/* As PostgreSQL prints it, in a form that any session can read. */
static char *
printed(const Value *value)
{
	int nest_level = 0;
	bool is_varlena;
	Oid output;
	char *text;

	if (DateStyle != USE_ISO_DATES || IntervalStyle != INTSTYLE_POSTGRES ||
		extra_float_digits < 1)
	{
		nest_level = NewGUCNestLevel();
		set_for_printing("datestyle", "ISO");
		set_for_printing("intervalstyle", "postgres");
		set_for_printing("extra_float_digits", "1");
	}
	getTypeOutputInfo(value->declared->type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value->datum);
	if (nest_level != 0)
		AtEOXact_GUC(true, nest_level);
	if (value->class == CLASS_PADDED && value->declared->typmod >= 0)
		text[bpchartruelen(text, (int) strlen(text))] = '\0';
	return text;
}

static char *
clipped(const char *text)
{
	int length = (int) strlen(text);
	int kept = pg_mbcliplen(text, length, SHOWN_BYTES);

	return psprintf("%.*s%s", kept, text, kept < length ? "..." : "");
}

static void
refuse(const Value *value, int sqlstate, const char *cause, const char *hint)
{
	const char *type = value->stored->type;

	ereport(ERROR, errcode(sqlstate),
			errmsg("cannot store a value in column \"%s\" of shard %s: %s",
				   value->declared->name, ms_shard_name(value->table, value->shard),
				   cause),
			errdetail("The value is \"%s\", and MySQL's type is %s.",
					  clipped(printed(value)),
					  clipped(pg_any_to_server(type, (int) strlen(type), PG_UTF8))),
			hint != NULL ? errhint("%s", hint) : 0);
}

static void
refuse_range(const Value *value)
{
	refuse(value,
		   IS_MOMENT_CLASS(value->class) ? ERRCODE_DATETIME_FIELD_OVERFLOW :
										   ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		   "it is out of range", NULL);
}

static void
refuse_rounding(const Value *value)
{
	refuse(value, ERRCODE_DATA_EXCEPTION, "MySQL would round it",
		   "Round it yourself, or declare the column with MySQL's precision, as in "
		   "numeric(10,2), real or timestamp(0), so that PostgreSQL does.");
}

static void
refuse_spelling(const Value *value)
{
	refuse(value, ERRCODE_INVALID_TEXT_REPRESENTATION,
		   "it is not written as MySQL would give it back",
		   "Declare the column with a type that matches MySQL's.");
}

static Const
as_constant(const Value *value)
{
	return (Const){.xpr.type = T_Const,
				   .consttype = value->declared->type,
				   .constlen = value->declared->length,
				   .constvalue = value->datum};
}

static bool
is_number(const Value *value)
{
	return value->class == CLASS_INTEGER || value->class == CLASS_NUMERIC ||
		   IS_FLOAT_CLASS(value->class);
}

static Datum
parse_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), InvalidOid,
							   Int32GetDatum(-1));
}

static bool
same_number(const char *a, const char *b)
{
	return DatumGetBool(
		DirectFunctionCall2(numeric_eq, parse_numeric(a), parse_numeric(b)));
}

/* The value as [-]digits[.digits]. */
static char *
plain_digits(const Value *value)
{
	Datum number = value->datum;
	char *text;

	if (value->class == CLASS_BOOL)
		return pstrdup(DatumGetBool(value->datum) ? "1" : "0");
	if (IS_FLOAT_CLASS(value->class))
		number = parse_numeric(printed(value));
	else if (value->class != CLASS_NUMERIC)
	{
		const char *rest = text = printed(value);
		size_t whole = strspn(rest += *rest == '-', DIGITS);

		rest += whole;
		if (whole == 0 || (*rest == '.' ? rest[1 + strspn(rest + 1, DIGITS)] : *rest))
			refuse_spelling(value);
		return text;
	}
	text = DatumGetCString(DirectFunctionCall1(numeric_out, number));
	if (!isdigit((unsigned char) text[text[0] == '-']))
		refuse_range(value);
	return text;
}

static void
write_exact_number(const Value *value)
{
	const RemoteType *remote = &value->source->remote;
	char *digits = plain_digits(value);
	int whole = (int) strcspn(digits, ".");
	int kept = whole + (remote->scale > 0) + remote->scale;
	int length = (int) strlen(digits);
	bool negative = digits[0] == '-';

	if (length > kept && digits[kept + strspn(digits + kept, ".0")] != '\0')
		refuse_rounding(value);
	if (whole - negative + remote->scale > DECIMAL_MAX_DIGITS ||
		(negative && remote->kind == REMOTE_BIT))
		refuse_range(value);
	if (remote->kind == REMOTE_YEAR && (whole != 4 || negative) && digits[0] != '0')
		refuse_range(value);

	if (!is_number(value) && value->class != CLASS_BOOL &&
		(length != kept ||
		 (whole - negative > 1 && digits[negative] == '0' && !remote->zerofill) ||
		 (negative && strtod(digits, NULL) == 0)))
		refuse_spelling(value);
	appendBinaryStringInfo(value->sql, digits, Min(length, kept));
}

static void
write_integer(const Value *value)
{
	StringInfo sql = value->sql;
	int16 length = value->declared->length;

	enlargeStringInfo(sql, MAXINT8LEN);
	sql->len += pg_lltoa(length == sizeof(int64) ? DatumGetInt64(value->datum) :
						 length == sizeof(int32) ? DatumGetInt32(value->datum) :
												   DatumGetInt16(value->datum),
						 sql->data + sql->len);
}

static void
write_bits(const Value *value)
{
	uint32 width = value->source->remote.length;

	if (value->class == CLASS_BITS)
	{
		char *digits = printed(value);

		if (strlen(digits) != width)
			refuse(value, ERRCODE_STRING_DATA_LENGTH_MISMATCH, "its length differs",
				   NULL);
		appendStringInfo(value->sql, "b'%s'", digits);
	}
	else
	{
		bytea *bytes = DatumGetByteaPP(value->datum);

		if (VARSIZE_ANY_EXHDR(bytes) != (width + 7) / 8)
			refuse(value, ERRCODE_STRING_DATA_LENGTH_MISMATCH, "its length differs",
				   NULL);
		ms_append_bytes(value->sql, VARDATA_ANY(bytes), (int) (width + 7) / 8);
	}
}

/* MySQL's arithmetic for storing a DOUBLE(m,d), and for the ROUND() that reads it. */
static double
through_fixed_scale(double number, int scale)
{
	double whole = floor(number);

	return ms_round_double(whole + ms_round_double(number - whole, scale), scale);
}

static void
write_float(const Value *value)
{
	const RemoteType *remote = &value->source->remote;
	bool narrow = remote->kind == REMOTE_FLOAT;
	const char *digits = IS_FLOAT_CLASS(value->class) ? NULL : plain_digits(value);
	double given = digits != NULL			  ? strtod(digits, NULL) :
				   value->class == CLASS_REAL ? DatumGetFloat4(value->datum) :
												DatumGetFloat8(value->datum);
	double stored = given;
	const char *shown = NULL;
	Const literal = {.consttype = FLOAT8OID, .constlen = sizeof(float8)};

	if (remote->scale != REMOTE_FREE_SCALE && isfinite(given))
		stored = strtod(shown = psprintf("%.*f", remote->scale, given), NULL);
	literal.constvalue = Float8GetDatum(stored);
	if (shown != NULL && digits == NULL)
		stored = through_fixed_scale(stored, remote->scale);
	if (narrow)
		stored = (float) stored;
	if (!isfinite(stored))
		refuse_range(value);

	if (digits != NULL && (narrow || shown == NULL))
		shown = narrow ? float_to_shortest_decimal((float) stored) :
						 double_to_shortest_decimal(stored);
	if (digits != NULL ?
			!same_number(digits, shown) :
			given != (value->class == CLASS_REAL ? (float) stored : stored))
		refuse_rounding(value);
	if (IS_TEXT_CLASS(value->class) && strcmp(digits, shown) != 0)
		refuse_spelling(value);
	appendStringInfoString(value->sql, ms_write_constant(&literal)->sql);
}

/* Of the many spellings that MySQL takes, it gives back only one. */
static void
write_time_as_text(const Value *value)
{
	const RemoteType *remote = &value->source->remote;
	const char *text = printed(value);
	const char *rest = text;
	const char *pattern = remote->kind == REMOTE_DATE ? "0000-00-00" :
						  remote->kind == REMOTE_TIME ? "00:00:00" :
														"0000-00-00 00:00:00";

	if (remote->kind == REMOTE_TIME)
	{
		rest += *rest == '-';
		rest += strspn(rest, DIGITS) == 3 && *rest != '0';
	}
	if (remote->kind != REMOTE_DATE && remote->scale > 0)
		pattern = psprintf("%s.%0*d", pattern, remote->scale, 0);
	while (*pattern != '\0' &&
		   (*pattern == '0' ? isdigit((unsigned char) *rest) : *pattern == *rest))
	{
		pattern++;
		rest++;
	}
	if (*pattern != '\0' || *rest != '\0')
		refuse_spelling(value);
	ms_append_text(value->sql, text, (int) strlen(text));
}

static void
write_time(const Value *value)
{
	const Const constant = as_constant(value);
	const Fragment column = {.class = value->class,
							 .column = value->stored->quoted,
							 .source = value->source,
							 .scale = value->source->remote.scale};
	const char *literal;
	Fit fit;

	if (value->source->remote.kind == REMOTE_TIME ?
			value->class != CLASS_TIME && value->class != CLASS_INTERVAL :
			!IS_MOMENT_CLASS(value->class))
	{
		write_time_as_text(value);
		return;
	}

	fit = ms_fit_constant(&column, &constant, &literal);
	if (fit == FIT_ROUNDED_DOWN)
		refuse_rounding(value);
	if (fit != FIT_EXACT)
		refuse_range(value);
	if (value->class == CLASS_INTERVAL &&
		(DatumGetIntervalP(value->datum)->month != 0 ||
		 DatumGetIntervalP(value->datum)->day != 0))
		refuse(value, ERRCODE_INTERVAL_FIELD_OVERFLOW, "MySQL has no days or months",
			   "Give the interval in hours.");
	appendStringInfoString(value->sql, literal);
}

/* The value as a string, in the database's encoding unless it is bytea. */
static const char *
as_string(const Value *value, int *length)
{
	char *text;

	if (value->class == CLASS_TEXT || value->class == CLASS_BYTES)
	{
		struct varlena *string = PG_DETOAST_DATUM_PACKED(value->datum);

		*length = (int) VARSIZE_ANY_EXHDR(string);
		return VARDATA_ANY(string);
	}
	text = printed(value);
	if (value->class == CLASS_UUID && value->stored->max_length == 2 * UUID_LEN)
		text[hex_encode((const char *) DatumGetUUIDP(value->datum)->data, UUID_LEN,
						text)] = '\0';
	*length = (int) strlen(text);
	return text;
}

/* MariaDB's UUID, INET4 and INET6 give back one spelling, which is PostgreSQL's too. */
static void
check_native_spelling(const Value *value, const char *text)
{
	Oid type = strcmp(value->stored->type, "uuid") == 0 ? UUIDOID : INETOID;
	bool is_varlena;
	Oid function;
	Oid parameter;
	Datum parsed;

	getTypeInputInfo(type, &function, &parameter);
	parsed = OidInputFunctionCall(function, unconstify(char *, text), parameter, -1);
	getTypeOutputInfo(type, &function, &is_varlena);
	if (strcmp(OidOutputFunctionCall(function, parsed), text) != 0)
		refuse_spelling(value);
}

static void
write_text(const Value *value)
{
	const RemoteType *remote = &value->source->remote;
	int length;
	const char *text = as_string(value, &length);

	/* Only VARCHAR counts characters; the TEXT types have room for so many bytes. */
	if (length > 0 && text[length - 1] == ' ' && remote->kind == REMOTE_TEXT &&
		(remote->fixed_width || (strncmp(value->stored->type, "varchar", 7) == 0 &&
										 value->class != CLASS_BYTES ?
									 pg_mbstrlen_with_len(text, length) :
									 length) > value->stored->max_length))
		refuse(value, ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
			   "MySQL would drop its trailing spaces",
			   remote->fixed_width ? "Trim it, or declare the column as char(n)." :
									 NULL);

	if (remote->kind == REMOTE_NATIVE_TEXT && IS_TEXT_CLASS(value->class))
		check_native_spelling(value, pnstrdup(text, length));
	if (value->class != CLASS_BYTES && value->source->charset != NULL &&
		strcmp(value->source->charset, "cp932") == 0 &&
		strstr(pg_server_to_any(pnstrdup(text, length), length, PG_UTF8), CP932_MISFIT))
		refuse(value, ERRCODE_UNTRANSLATABLE_CHARACTER, "MySQL would change U+6661",
			   NULL);

	if (value->class == CLASS_BYTES)
		ms_append_bytes(value->sql, text, length);
	else
		ms_append_text(value->sql, text, length);
}

static void
write_binary(const Value *value)
{
	const char *bytes = DatumGetPointer(value->datum);
	int length = UUID_LEN;

	if (value->class != CLASS_UUID || value->stored->max_length != UUID_LEN)
		bytes = as_string(value, &length);
	if (value->class != CLASS_BYTES && value->class != CLASS_UUID &&
		GetDatabaseEncoding() != PG_UTF8)
	{
		bytes = pg_server_to_any(pnstrdup(bytes, length), length, PG_UTF8);
		length = (int) strlen(bytes);
	}
	if (value->source->remote.fixed_width && length < value->stored->max_length)
		refuse(value, ERRCODE_STRING_DATA_LENGTH_MISMATCH,
			   "MySQL would pad it with zero bytes", NULL);
	ms_append_bytes(value->sql, bytes, length);
}

/* Are these some of the labels, in their order?  An ENUM has just one. */
static bool
matches_labels(const Value *value, const char *text)
{
	bool is_set = value->source->remote.kind == REMOTE_SET;

	if (is_set && *text == '\0')
		return true;
	foreach_ptr(char, label, value->stored->labels)
	{
		size_t length = strlen(label);

		if (strncmp(text, label, length) != 0)
			continue;
		if (text[length] == '\0')
			return true;
		if (is_set && text[length] == ',')
			text += length + 1;
	}
	return false;
}

static void
write_label(const Value *value)
{
	int length;
	const char *text = as_string(value, &length);
	bool truth;

	text = pg_server_to_any(pnstrdup(text, length), length, PG_UTF8);
	foreach_ptr(char, label, value->class == CLASS_BOOL ? value->stored->labels : NIL)
	{
		if (parse_bool(label, &truth) && truth == DatumGetBool(value->datum))
			text = label;
	}
	if (!matches_labels(value, text))
		refuse(value, ERRCODE_INVALID_TEXT_REPRESENTATION,
			   value->source->remote.kind == REMOTE_SET ?
				   "it is not a list of the column's labels, in their order" :
				   "it is not one of the column's labels",
			   "Labels must match exactly, in letter case too.");
	appendStringInfoString(value->sql, "_utf8mb4 ");
	ms_append_bytes(value->sql, text, (int) strlen(text));
}

/* MySQL keeps a JSON number as a 64-bit integer if it can, and else as a double. */
static bool
json_keeps_number(Numeric number)
{
	char *digits =
		DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));
	char *end;

	errno = 0;
	if (digits[0] == '-')
		(void) strtoi64(digits, &end, 10);
	else
		(void) strtou64(digits, &end, 10);
	return (errno == 0 && *end == '\0') ||
		   same_number(digits, double_to_shortest_decimal(strtod(digits, NULL)));
}

static void
write_json(const Value *value)
{
	int length;
	const char *text = as_string(value, &length);
	Datum parsed =
		value->declared->type == JSONBOID ?
			value->datum :
			DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(text, length)));
	JsonbIterator *iterator = JsonbIteratorInit(&DatumGetJsonbP(parsed)->root);
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		if ((token == WJB_ELEM || token == WJB_VALUE) && item.type == jbvNumeric &&
			!json_keeps_number(item.val.numeric))
			refuse(value, ERRCODE_DATA_EXCEPTION, "MySQL would round a number in it",
				   "Keep the number in a JSON string.");
	}
	ms_append_text(value->sql, text, length);
}

static void
write_value(const Value *value)
{
	RemoteKind kind = value->source->remote.kind;

	if (value->class == CLASS_INTEGER && kind == REMOTE_INTEGER)
		write_integer(value);
	else if (kind == REMOTE_TEXT || kind == REMOTE_NATIVE_TEXT)
		write_text(value);
	else if (kind == REMOTE_BIT &&
			 (value->class == CLASS_BITS || value->class == CLASS_BYTES))
		write_bits(value);
	else if (kind == REMOTE_INTEGER || kind == REMOTE_DECIMAL || kind == REMOTE_BIT ||
			 kind == REMOTE_YEAR)
		write_exact_number(value);
	else if (kind == REMOTE_FLOAT || kind == REMOTE_DOUBLE)
		write_float(value);
	else if (kind == REMOTE_DATE || kind == REMOTE_DATETIME ||
			 kind == REMOTE_TIMESTAMP || kind == REMOTE_TIME)
		write_time(value);
	else if (kind == REMOTE_ENUM || kind == REMOTE_SET)
		write_label(value);
	else if (kind == REMOTE_JSON)
		write_json(value);
	else
		write_binary(value);
}

void
ms_append_value(StringInfo sql, LogicalTable *table, int shard, AttrNumber attnum,
				Datum datum, bool isnull)
{
	const LogicalColumn *declared = &table->columns[attnum - 1];
	const Value value = {.sql = sql,
						 .table = table,
						 .shard = shard,
						 .declared = declared,
						 .source = ms_column_type(table, shard, attnum),
						 .stored = ms_layout(table, shard)->by_attnum[attnum - 1],
						 .class = ms_value_class(declared->type),
						 .datum = datum};

	if (value.stored->generated)
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("cannot store a value in column \"%s\" of shard %s: MySQL "
					   "generates it",
					   declared->name, ms_shard_name(table, shard)),
				errhint("Leave the column out."));

	/* MariaDB would take NULL in a TIMESTAMP for the present time. */
	if (isnull && value.stored->not_null)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("null value in column \"%s\" of shard %s violates not-null "
					   "constraint",
					   declared->name, ms_shard_name(table, shard)));
	if (isnull)
		appendStringInfoString(sql, "NULL");
	else
		write_value(&value);
}
