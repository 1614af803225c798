/*
 * convert.c
 *		Turns the text of a MySQL value into a Datum.
 *
 * Each common type has a reader for the one spelling that MySQL uses.  What a
 * reader does not recognise goes to the type's input function, which has the
 * last word on whether the value is valid.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"
#include "utils/varbit.h"

#include "fdw/compat.h"
#include "fdw/convert.h"

/* Any number of this many digits fits an int64. */
#define INT64_DIGITS 18

/* The value being read. */
struct Field
{
	Reader *reader;
	const OutputForm *form;
	const RemoteResult *result;
	char *text;
	int length;
	bool isnull;
};

static bool
comes_from(const Field *field, RemoteKind kind)
{
	return field->form->source != NULL && field->form->source->remote.kind == kind;
}

static void
raise_unreadable(const Field *field, int sqlstate, const char *cause, const char *hint)
{
	const char *shard = ms_shard_label(field->result->db, field->result->table_name);
	const char *type = format_type_with_typemod(field->reader->declared_type,
												field->reader->declared_typmod);

	ereport(ERROR, (errcode(sqlstate),
					field->form->column_name != NULL ?
						errmsg("cannot read column \"%s\" of shard %s as %s: %s",
							   field->form->column_name, shard, type, cause) :
						errmsg("cannot read a result of shard %s as %s: %s", shard,
							   type, cause),
					errhint("%s", hint)));
}

/* Runs one of PostgreSQL's conversions, adding to its errors whose value it was. */
static Datum
naming_the_column(Datum (*convert)(Field *, Datum), Field *field, Datum argument)
{
	MemoryContext memory = CurrentMemoryContext;
	volatile Datum value = 0;

	PG_TRY();
	{
		value = convert(field, argument);
	}
	PG_CATCH();
	{
		int category = ERRCODE_TO_CATEGORY(geterrcode());
		ErrorData *error;

		if (category != ERRCODE_DATA_EXCEPTION &&
			category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		raise_unreadable(
			field, error->sqlerrcode, error->message,
			"Declare the column with a type that holds the value; bytea holds any.");
	}
	PG_END_TRY();
	return value;
}

static Datum
call_input_function(Field *field, Datum)
{
	Reader *reader = field->reader;

	if (!OidIsValid(reader->input.fn_oid))
	{
		Oid function;

		getTypeInputInfo(reader->type, &function, &reader->input_param);
		fmgr_info_cxt(function, &reader->input, reader->memory);
	}
	return InputFunctionCall(&reader->input,
							 pg_any_to_server(field->text, field->length, PG_UTF8),
							 reader->input_param, reader->typmod);
}

static Datum
check_domain(Field *field, Datum value)
{
	Reader *reader = field->reader;

	domain_check(value, field->isnull, reader->declared_type, &reader->domain_state,
				 reader->memory);
	return value;
}

static Datum
read_any(Field *field)
{
	return naming_the_column(call_input_function, field, 0);
}

static void
respell(Field *field, char *text)
{
	field->text = text;
	field->length = (int) strlen(text);
}

/* FLOAT is fetched widened, lest MySQL round it; this gives back its own digits. */
static inline void
narrow_float(Field *field)
{
	if (unlikely(comes_from(field, REMOTE_FLOAT)))
		respell(field, float_to_shortest_decimal((float) strtod(field->text, NULL)));
}

/* Parses [-]digits[.digits] into all its digits, and how many follow the point. */
static inline bool
parse_decimal(const Field *field, int64 *digits, int *scale)
{
	const char *end = field->text + field->length;
	const char *start = field->text + (field->text[0] == '-');
	const char *point = NULL;
	int64 value = 0;

	if (start == end || end - start > INT64_DIGITS)
		return false;
	for (const char *c = start; c < end; c++)
	{
		if (likely((unsigned char) (*c - '0') <= 9))
			value = value * 10 + (*c - '0');
		else if (*c == '.' && point == NULL && c > start)
			point = c;
		else
			return false;
	}
	*digits = start > field->text ? -value : value;
	*scale = point != NULL ? (int) (end - point - 1) : 0;
	return true;
}

static Datum
read_integer(Field *field)
{
	const char *point;
	int64 value;
	int scale;

	if (likely(parse_decimal(field, &value, &scale) && scale == 0))
	{
		if (field->reader->type == INT8OID)
			return Int64GetDatum(value);
		if (field->reader->type == INT4OID && value == (int32) value)
			return Int32GetDatum((int32) value);
		if (value == (int16) value)
			return Int16GetDatum((int16) value);
	}

	/* A DECIMAL that holds a whole number. */
	point = memchr(field->text, '.', field->length);
	if (point != NULL &&
		point + 1 + strspn(point + 1, "0") == field->text + field->length)
		respell(field, pnstrdup(field->text, point - field->text));
	return read_any(field);
}

static Datum
read_bool(Field *field)
{
	if (field->form->source == NULL || comes_from(field, REMOTE_INTEGER) ||
		comes_from(field, REMOTE_BIT) || comes_from(field, REMOTE_DECIMAL))
		return BoolGetDatum(strpbrk(field->text, "123456789") != NULL);
	return read_any(field);
}

static Datum
read_numeric(Field *field)
{
	int32 typmod = field->reader->typmod;
	int64 digits;
	int scale;
	Datum value;

	narrow_float(field);
	if (parse_decimal(field, &digits, &scale))
	{
		/* The typmod that the text just fits, if its scale is the declared one. */
		int ndigits = field->length - (scale > 0) - (digits < 0);
		int32 tightest = ((ndigits << 16) | scale) + VARHDRSZ;

		if (field->form->source == NULL ?
				scale == field->form->scale :
				typmod < 0 || (typmod >= tightest && (uint16) (typmod - tightest) == 0))
			return NumericGetDatum(scale == 0 ?
									   int64_to_numeric(digits) :
									   int64_div_fast_to_numeric(digits, scale));
	}

	value = read_any(field);
	if (field->form->source == NULL)
		value = DirectFunctionCall2(numeric_round, value,
									Int32GetDatum(field->form->scale));
	return value;
}

static Datum
read_float(Field *field)
{
	char *end;
	double value = strtod(field->text, &end);

	if (field->length > 0 && end == field->text + field->length && isfinite(value) &&
		!comes_from(field, REMOTE_TEXT))
	{
		if (field->reader->type == FLOAT8OID)
			return Float8GetDatum(value);
		if (!comes_from(field, REMOTE_DECIMAL) && !comes_from(field, REMOTE_INTEGER) &&
			isfinite((float4) value) && (value == 0 || (float4) value != 0))
			return Float4GetDatum((float4) value);
	}
	return read_any(field);
}

static Datum
read_text(Field *field)
{
	int limit = field->reader->typmod - VARHDRSZ;
	Datum value;

	narrow_float(field);
	if (likely(GetDatabaseEncoding() == PG_UTF8 && field->reader->type != BPCHAROID &&
			   (limit < 0 || field->length <= limit) &&
			   pg_encoding_verifymbstr(PG_UTF8, field->text, field->length) ==
				   field->length))
		return PointerGetDatum(cstring_to_text_with_len(field->text, field->length));

	value = read_any(field);

	/* varchar's input drops excess spaces, which MySQL's comparisons would see. */
	if (field->reader->type == VARCHAROID && limit >= 0 &&
		field->text[Max(field->length - 1, 0)] == ' ' &&
		pg_mbstrlen(pg_any_to_server(field->text, field->length, PG_UTF8)) > limit)
		raise_unreadable(field, ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "value too long",
						 "Declare the column as text.");
	return value;
}

static Datum
read_bytea(Field *field)
{
	if (comes_from(field, REMOTE_BIT))
	{
		uint64 bits = pg_hton64(strtou64(field->text, NULL, 10));
		int nbytes = ((int) field->form->source->remote.length + 7) / 8;

		return PointerGetDatum(
			cstring_to_text_with_len((char *) &bits + sizeof(bits) - nbytes, nbytes));
	}
	narrow_float(field);
	return PointerGetDatum(cstring_to_text_with_len(field->text, field->length));
}

static Datum
read_bits(Field *field)
{
	if (comes_from(field, REMOTE_BIT))
		respell(
			field,
			DatumGetCString(DirectFunctionCall1(
				bit_out,
				DirectFunctionCall2(
					bitfromint8, Int64GetDatum((int64) strtou64(field->text, NULL, 10)),
					Int32GetDatum((int32) field->form->source->remote.length)))));
	return read_any(field);
}

static Datum
read_uuid(Field *field)
{
	if (field->length == UUID_LEN)
		return PointerGetDatum(memcpy(palloc(UUID_LEN), field->text, UUID_LEN));

	/* Pushed comparisons look for these two spellings only. */
	if (field->length != 2 * UUID_LEN &&
		!(field->length == 2 * UUID_LEN + 4 && field->text[8] == '-' &&
		  field->text[13] == '-' && field->text[18] == '-' && field->text[23] == '-'))
		raise_unreadable(field, ERRCODE_INVALID_TEXT_REPRESENTATION,
						 "not 16 bytes, 32 hex digits or the 8-4-4-4-12 form",
						 "Declare the column as text or bytea.");
	return read_any(field);
}

/* Reads exactly count digits; -1 if they are none. */
static inline int
parse_digits(const char *text, int count)
{
	int value = 0;

	for (int i = 0; i < count; i++)
	{
		if (unlikely((unsigned char) (text[i] - '0') > 9))
			return -1;
		value = value * 10 + (text[i] - '0');
	}
	return value;
}

/* Parses h..h:mm:ss[.f..f] into microseconds. */
static inline bool
parse_clock(const char *text, int length, int64 *usecs)
{
	static const int usecs_per_unit[] = {0, 100000, 10000, 1000, 100, 10, 1};
	int hour_digits = length > 8 && text[3] == ':' ? 3 : 2;
	const char *rest = text + hour_digits;
	int fraction_digits = length - hour_digits - 7;
	int hours;
	int minutes;
	int seconds;
	int fraction = 0;

	if (fraction_digits < -1 || fraction_digits > 6 || rest[0] != ':' || rest[3] != ':')
		return false;
	hours = parse_digits(text, hour_digits);
	minutes = parse_digits(rest + 1, 2);
	seconds = parse_digits(rest + 4, 2);
	if (fraction_digits >= 0)
		fraction = rest[6] != '.' ? -1 :
									parse_digits(rest + 7, fraction_digits) *
										usecs_per_unit[fraction_digits];
	*usecs = hours * USECS_PER_HOUR + minutes * USECS_PER_MINUTE +
			 seconds * USECS_PER_SEC + fraction;
	return (hours | minutes | seconds | fraction) >= 0 && minutes < 60 && seconds < 60;
}

/* Parses yyyy-mm-dd[ clock].  A date that is not in the calendar is NULL. */
static inline bool
parse_datetime(Field *field, Timestamp *value)
{
	const char *text = field->text;
	int64 clock = 0;
	int year;
	int month;
	int day;

	if (field->length < 10 || text[4] != '-' || text[7] != '-' ||
		(field->length > 10 &&
		 (text[10] != ' ' || !parse_clock(text + 11, field->length - 11, &clock) ||
		  clock >= USECS_PER_DAY)))
		return false;
	year = parse_digits(text, 4);
	month = parse_digits(text + 5, 2);
	day = parse_digits(text + 8, 2);
	if ((year | month | day) < 0 || month > MONTHS_PER_YEAR)
		return false;

	if (unlikely(year == 0 || month == 0 || day == 0 ||
				 day > day_tab[isleap(year)][month - 1]))
	{
		if (field->form->zero_dates_raise)
			raise_unreadable(field, ERRCODE_DATETIME_FIELD_OVERFLOW,
							 psprintf("\"%s\" is not a valid date", text),
							 "Set the option zero_dates to 'null' to read it as NULL.");
		field->isnull = true;
		*value = 0;
	}
	else
		*value =
			(date2j(year, month, day) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY + clock;
	return true;
}

/* date, timestamp and timestamptz; the last is read as UTC. */
static Datum
read_moment(Field *field)
{
	Reader *reader = field->reader;
	Timestamp value;

	if (field->form->ticks)
		value = strtoi64(field->text, NULL, 10) - TICKS_AT_POSTGRES_EPOCH;
	else if (!parse_datetime(field, &value))
		return read_any(field);

	if (reader->type == DATEOID)
		return DateADTGetDatum(
			(DateADT) ((value + TICKS_AT_POSTGRES_EPOCH) / USECS_PER_DAY -
					   POSTGRES_EPOCH_JDATE));
	if (reader->typmod >= 0)
		return DirectFunctionCall2(timestamp_scale, TimestampGetDatum(value),
								   Int32GetDatum(reader->typmod));
	return TimestampGetDatum(value);
}

static Datum
read_interval(Field *field)
{
	bool negative = field->text[0] == '-';
	Interval *value = palloc0(sizeof(Interval));

	if (field->form->ticks)
	{
		value->time = strtoi64(field->text, NULL, 10);
		return DirectFunctionCall1(interval_justify_hours, IntervalPGetDatum(value));
	}
	if (field->reader->typmod >= 0 ||
		!parse_clock(field->text + negative, field->length - negative, &value->time))
		return read_any(field);
	if (negative)
		value->time = -value->time;
	return IntervalPGetDatum(value);
}

void
ms_reader_init(Reader *reader, Oid type, int32 typmod)
{
	static const struct
	{
		Oid type;
		Datum (*read)(Field *field);
	} readers[] = {
		{INT8OID, read_integer},	   {INT4OID, read_integer},
		{INT2OID, read_integer},	   {NUMERICOID, read_numeric},
		{TEXTOID, read_text},		   {VARCHAROID, read_text},
		{BPCHAROID, read_text},		   {TIMESTAMPOID, read_moment},
		{TIMESTAMPTZOID, read_moment}, {DATEOID, read_moment},
		{BOOLOID, read_bool},		   {FLOAT8OID, read_float},
		{FLOAT4OID, read_float},	   {BYTEAOID, read_bytea},
		{UUIDOID, read_uuid},		   {INTERVALOID, read_interval},
		{BITOID, read_bits},		   {VARBITOID, read_bits},
	};

	*reader = (Reader){.read = read_any,
					   .declared_type = type,
					   .declared_typmod = typmod,
					   .typmod = typmod,
					   .memory = CurrentMemoryContext};
	reader->type = getBaseTypeAndTypmod(type, &reader->typmod);
	for (int i = 0; i < lengthof(readers); i++)
	{
		if (readers[i].type == reader->type)
			reader->read = readers[i].read;
	}
}

Datum
ms_read_value(Reader *reader, const OutputForm *form, const RemoteResult *result,
			  int column, bool *isnull)
{
	Field field = {.reader = reader,
				   .form = form,
				   .result = result,
				   .text = result->values[column],
				   .length = (int) result->lengths[column],
				   .isnull = result->values[column] == NULL};
	Datum value = field.isnull ? 0 : reader->read(&field);

	/* An outer join or an aggregate may give NULL for any domain. */
	if (unlikely(reader->type != reader->declared_type) &&
		(!field.isnull || (form->source != NULL && !form->outer_joined)))
		naming_the_column(check_domain, &field, value);
	*isnull = field.isnull;
	return value;
}

double
ms_round_double(double number, int scale)
{
	char spelt[16];
	double unit;

	snprintf(spelt, sizeof(spelt), "1e%d", scale); /* pow() may be off */
	unit = strtod(spelt, NULL);
	return isinf(number * unit) ? number : rint(number * unit) / unit;
}
