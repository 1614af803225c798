/*
 * key.c
 *		Reads PostgreSQL's values as values of a sharding key.
 *
 * Comparisons across types follow PostgreSQL's own operators.  Where that
 * cannot be done to the microsecond, the answer errs on the wide side.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "routing/key.h"

/* Where a constant falls among the ordinals of a key. */
typedef struct Position
{
	int128 first_not_below;
	int128 first_above;
	int128 last_below;
	int128 last_not_above;
} Position;

KeyClass
ms_key_class(Oid type)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
			return KEY_NUMBER;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return KEY_TIME;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case UUIDOID:
			return KEY_TEXT;
		case BYTEAOID:
			return KEY_BYTES;
		default:
			return KEY_UNSUPPORTED;
	}
}

bool
ms_has_scale(Oid type, int32 typmod)
{
	/* The low bits of a numeric's modifier are its scale. */
	return type == NUMERICOID && typmod >= (int32) VARHDRSZ &&
		   ((typmod - VARHDRSZ) & 0xFFFF) != 0;
}

Span
ms_number_span(Datum datum, Oid type)
{
	int64 number;

	if (type == NUMERICOID)
		return ms_wide_from_numeric(datum);
	number = type == INT8OID ? DatumGetInt64(datum) :
			 type == INT4OID ? DatumGetInt32(datum) :
							   DatumGetInt16(datum);
	return (Span){number, number};
}

static void
read_bytes(Datum datum, Oid type, KeyValue *value)
{
	value->ordinal = 0;
	if (type == UUIDOID)
	{
		value->bytes = DatumGetCString(DirectFunctionCall1(uuid_out, datum));
		value->length = (int) strlen(value->bytes);
	}
	else
	{
		struct varlena *bytes = PG_DETOAST_DATUM_PACKED(datum);

		value->bytes = VARDATA_ANY(bytes);
		value->length = (int) VARSIZE_ANY_EXHDR(bytes);
		if (type == BPCHAROID)
			value->length = bpchartruelen(VARDATA_ANY(bytes), value->length);
	}
}

bool
ms_key_value(const RoutingKey *key, Datum datum, KeyValue *value)
{
	Span number;

	*value = (KeyValue){};
	switch (key->algorithm->key_class)
	{
		case KEY_NUMBER:
			number = ms_number_span(datum, key->type);
			value->ordinal = number.low;
			return number.low == number.high || key->algorithm->method->ordered;
		case KEY_TIME:
			value->ordinal = key->type == DATEOID ? DatumGetDateADT(datum) :
													DatumGetTimestamp(datum);
			return ms_spans_overlap(ms_key_domain(key),
									(Span){value->ordinal, value->ordinal});
		default:
			read_bytes(datum, key->type, value);
			return true;
	}
}

Datum
ms_key_datum(const KeyValue *value, Oid type)
{
	switch (type)
	{
		case INT2OID:
			return Int16GetDatum((int16) value->ordinal);
		case INT4OID:
		case DATEOID:
			return Int32GetDatum((int32) value->ordinal);
		case INT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return Int64GetDatum((int64) value->ordinal);
		case NUMERICOID:
			return ms_wide_to_numeric(value->ordinal);
		case UUIDOID:
			return DirectFunctionCall1(uuid_in, CStringGetDatum(value->bytes));
		default:
			if (value->bytes == NULL)
				return CStringGetTextDatum(ms_wide_text(value->ordinal));
			return PointerGetDatum(
				cstring_to_text_with_len(value->bytes, value->length));
	}
}

Span
ms_key_domain(const RoutingKey *key)
{
	/* MySQL's years, and a day to spare for time zones. */
	int128 first_day = date2j(0, 1, 1) - POSTGRES_EPOCH_JDATE - 1;
	int128 last_day = date2j(9999, 12, 31) - POSTGRES_EPOCH_JDATE + 1;

	switch (key->type)
	{
		case INT2OID:
			return (Span){PG_INT16_MIN, PG_INT16_MAX};
		case INT4OID:
			return (Span){PG_INT32_MIN, PG_INT32_MAX};
		case INT8OID:
			return (Span){PG_INT64_MIN, PG_INT64_MAX};
		case DATEOID:
			return (Span){first_day, last_day};
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (Span){first_day * USECS_PER_DAY, (last_day + 1) * USECS_PER_DAY};
		default:
			return SPAN_ALL;
	}
}

/* A constant that lies between two neighbouring ordinals, or on one. */
static Position
between(int128 floor, int128 ceiling)
{
	return (Position){ceiling, floor + 1, ceiling - 1, floor};
}

/* A constant that is only known to lie somewhere within these ordinals. */
static Position
somewhere(int128 low, int128 high)
{
	return (Position){low, low, high, high};
}

static Position
number_position(const RoutingKey *key, Datum constant, Oid type)
{
	Span number = ms_number_span(constant, type);

	/* Each of these ordinals stands for many values, on both sides of the constant. */
	if (key->algorithm->fractional || !ms_wide_is_finite(number.low))
		return somewhere(Max(number.low, -WIDE_MAX), Max(number.low, -WIDE_MAX));
	return between(number.low, number.high);
}

/*
 * Moves an instant to the session's clock, or back.  Near a change of offset
 * some readings of the clock are missing or repeat, so both offsets count.
 */
static Position
shifted_position(int128 time, int direction)
{
	int128 low = WIDE_MAX;
	int128 high = -WIDE_MAX;

	for (int days = -2; days <= 2; days++)
	{
		int64 offset = ms_zone_offset(session_timezone, time + days * USECS_PER_DAY);

		low = Min(low, time + (int128) direction * offset);
		high = Max(high, time + (int128) direction * offset);
	}
	return low == high ? between(low, low) : somewhere(low, high);
}

/* From microseconds to the days that begin at or after, at or before, them. */
static Position
position_in_days(Position time)
{
	return (Position){-ms_floor_div(-time.first_not_below, USECS_PER_DAY),
					  -ms_floor_div(-time.first_above, USECS_PER_DAY),
					  ms_floor_div(time.last_below, USECS_PER_DAY),
					  ms_floor_div(time.last_not_above, USECS_PER_DAY)};
}

static Position
time_position(Oid key_type, Datum constant, Oid type)
{
	int128 time = type == DATEOID ? (int128) DatumGetDateADT(constant) * USECS_PER_DAY :
									DatumGetTimestamp(constant);
	Position position = between(time, time);

	if ((key_type == TIMESTAMPTZOID) != (type == TIMESTAMPTZOID) &&
		IS_VALID_TIMESTAMP(time))
		position = shifted_position(time, type == TIMESTAMPTZOID ? 1 : -1);
	return key_type == DATEOID ? position_in_days(position) : position;
}

static Span
satisfying(Position position, StrategyNumber strategy)
{
	switch (strategy)
	{
		case BTLessStrategyNumber:
			return (Span){-WIDE_MAX, position.last_below};
		case BTLessEqualStrategyNumber:
			return (Span){-WIDE_MAX, position.last_not_above};
		case BTGreaterEqualStrategyNumber:
			return (Span){position.first_not_below, WIDE_MAX};
		case BTGreaterStrategyNumber:
			return (Span){position.first_above, WIDE_MAX};
		default:
			return (Span){position.first_not_below, position.last_not_above};
	}
}

/* The times that fall on some days; for timestamptz, on the session's clock. */
static Span
times_of_days(const RoutingKey *key, Span days)
{
	Span times = SPAN_ALL;
	bool shift = key->type == TIMESTAMPTZOID;

	if (IS_VALID_DATE(days.low))
	{
		times.low = days.low * USECS_PER_DAY;
		if (shift)
			times.low = shifted_position(times.low, -1).first_not_below;
	}
	if (IS_VALID_DATE(days.high))
	{
		times.high = (days.high + 1) * USECS_PER_DAY - 1;
		if (shift)
			times.high = shifted_position(times.high, -1).last_not_above;
	}
	return times;
}

void
ms_key_restrict(const RoutingKey *key, bool by_day, StrategyNumber strategy,
				Datum constant, Oid type, Span *ordinals)
{
	const Algorithm *algorithm = key->algorithm;
	Span allowed;

	if (ms_key_class(type) != algorithm->key_class)
		return;
	if (algorithm->fractional && !algorithm->method->ordered)
	{
		/* Only whole values have a hash, so only they can be looked for. */
		allowed = ms_number_span(constant, type);
		if (strategy != BTEqualStrategyNumber || allowed.low != allowed.high)
			return;
	}
	else if (algorithm->key_class == KEY_NUMBER)
		allowed = satisfying(number_position(key, constant, type), strategy);
	else if (by_day)
		allowed = times_of_days(
			key, satisfying(time_position(DATEOID, constant, type), strategy));
	else
		allowed = satisfying(time_position(key->type, constant, type), strategy);

	ordinals->low = Max(ordinals->low, allowed.low);
	ordinals->high = Min(ordinals->high, allowed.high);
}

bool
ms_key_equality_is_exact(const RoutingKey *key, Oid type, Oid collation)
{
	return (type == VARCHAROID ? TEXTOID : type) ==
			   (key->type == VARCHAROID ? TEXTOID : key->type) &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

bool
ms_key_equal_value(const RoutingKey *key, Datum constant, Oid type, Oid collation,
				   KeyValue *value)
{
	if (!ms_key_equality_is_exact(key, type, collation))
		return false;
	read_bytes(constant, type, value);

	/* A shorter char(n) equals itself with spaces added, which hash elsewhere. */
	return type != BPCHAROID || pg_mbstrlen_with_len(value->bytes, value->length) ==
									key->algorithm->typmod - VARHDRSZ;
}
