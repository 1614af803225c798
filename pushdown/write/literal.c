/*
 * literal.c
 *		Writes constants.
 *
 * MySQL compares a column with a constant that the column could not hold in
 * one way when it scans and in another when it uses an index.  So a constant
 * is first fitted to its operand, and the comparison adjusted to match.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"
#include "utils/varbit.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

#define FIRST_DATETIME_TICKS ((int64) date2j(1, 1, 1) * USECS_PER_DAY)
#define END_DATETIME_TICKS ((int64) date2j(10000, 1, 1) * USECS_PER_DAY)
#define MAX_TIME_USECS (839 * USECS_PER_HOUR - USECS_PER_SEC)

static int64
integer_value(const Const *constant)
{
	if (constant->constlen == sizeof(int64))
		return DatumGetInt64(constant->constvalue);
	return constant->constlen == sizeof(int32) ? DatumGetInt32(constant->constvalue) :
												 DatumGetInt16(constant->constvalue);
}

static double
float_value(const Const *constant)
{
	return constant->constlen == sizeof(float4) ? DatumGetFloat4(constant->constvalue) :
												  DatumGetFloat8(constant->constvalue);
}

/* Saturates beyond about the year 287,000, and at the infinities. */
int64
ms_constant_ticks(const Const *constant)
{
	int64 limit = PG_INT64_MAX - TICKS_AT_POSTGRES_EPOCH - 1000 * USECS_PER_DAY;
	int64 usecs;

	if (constant->constlen == sizeof(DateADT))
	{
		int64 days = DatumGetDateADT(constant->constvalue);

		usecs = Max(Min(days, limit / USECS_PER_DAY + 1), -POSTGRES_EPOCH_JDATE - 1) *
				USECS_PER_DAY;
	}
	else
		usecs = DatumGetTimestamp(constant->constvalue);

	if (usecs >= limit)
		return PG_INT64_MAX;
	return usecs < -TICKS_AT_POSTGRES_EPOCH ? PG_INT64_MIN :
											  usecs + TICKS_AT_POSTGRES_EPOCH;
}

/* A date or timestamp as a timestamptz, in the session's zone. */
const Const *
ms_constant_instant(const Const *constant)
{
	ValueClass class = ms_value_class(constant->consttype);
	TimestampTz instant = 0;
	int overflow;

	if (class == CLASS_INSTANT)
		return constant;
	if (!constant->constisnull && class == CLASS_DATE)
		instant = date2timestamptz_opt_overflow(DatumGetDateADT(constant->constvalue),
												&overflow);
	else if (!constant->constisnull)
		instant = timestamp2timestamptz_opt_overflow(
			DatumGetTimestamp(constant->constvalue), &overflow);
	return makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
					 TimestampTzGetDatum(instant), constant->constisnull,
					 FLOAT8PASSBYVAL);
}

/* A bulk load would spend much of its time in printf(). */
static char *
put_field(char *end, char separator, int64 number, int width)
{
	*end++ = separator;
	return pg_ultostr_zeropad(end, (uint32) number, width);
}

static char *
put_clock(char *end, char separator, int64 usecs)
{
	end = put_field(end, separator, usecs / USECS_PER_HOUR, 2);
	end = put_field(end, ':', usecs / USECS_PER_MINUTE % MINS_PER_HOUR, 2);
	end = put_field(end, ':', usecs / USECS_PER_SEC % SECS_PER_MINUTE, 2);
	if (usecs % USECS_PER_SEC != 0)
		end = put_field(end, '.', usecs % USECS_PER_SEC, MAX_TIMESTAMP_PRECISION);
	return end;
}

static const char *
moment_literal(int64 ticks, bool date_only)
{
	char *sql = palloc(MAXDATELEN);
	char *end = stpcpy(sql, date_only ? "DATE" : "TIMESTAMP");
	int year;
	int month;
	int day;

	j2date((int) (ticks / USECS_PER_DAY), &year, &month, &day);
	end = put_field(end, '\'', year, 4);
	end = put_field(end, '-', month, 2);
	end = put_field(end, '-', day, 2);
	if (!date_only)
		end = put_clock(end, ' ', ticks % USECS_PER_DAY);
	(void) stpcpy(end, "'");
	return sql;
}

static const char *
clock_literal(int64 usecs)
{
	char *sql = palloc(MAXDATELEN);
	char *end = stpcpy(sql, usecs < 0 ? "TIME'" : "TIME");

	end = usecs < 0 ? put_clock(end, '-', -usecs) : put_clock(end, '\'', usecs);
	(void) stpcpy(end, "'");
	return sql;
}

/* Without an exponent MySQL would read a decimal. */
static const char *
double_literal(double value)
{
	char *digits = double_to_shortest_decimal(value);

	return strchr(digits, 'e') != NULL ? digits : psprintf("%se0", digits);
}

static void
write_numeric(Fragment *fragment, Datum value)
{
	char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, value));
	const char *point = strchr(digits, '.');

	fragment->size = fabs(strtod(digits, NULL));
	fragment->scale = point != NULL ? (int) strlen(point + 1) : 0;
	if (isfinite(fragment->size) && fragment->scale <= DECIMAL_MAX_SCALE &&
		strlen(digits) <= DECIMAL_MAX_DIGITS)
		fragment->sql = digits;
}

static void
write_string(Fragment *fragment, Datum value)
{
	const char *data = DatumGetPointer(value);
	int length = UUID_LEN;
	StringInfoData sql;

	if (fragment->class != CLASS_UUID)
	{
		text *string = DatumGetTextPP(value);

		data = VARDATA_ANY(string);
		length = VARSIZE_ANY_EXHDR(string);
	}
	if (fragment->class == CLASS_PADDED)
		length = bpchartruelen(unconstify(char *, data), length);

	initStringInfo(&sql);
	if (IS_TEXT_CLASS(fragment->class))
		ms_append_text(&sql, data, length);
	else
		ms_append_bytes(&sql, data, length);

	/* An IN list makes many of these, and a StringInfo starts large. */
	fragment->sql = pstrdup(sql.data);
	fragment->size = length;
	pfree(sql.data);
}

Fragment *
ms_write_constant(const Const *constant)
{
	Fragment *fragment = ms_fragment(ms_value_class(constant->consttype), NULL);
	Datum value = constant->constvalue;

	fragment->constant = constant;
	fragment->not_null = !constant->constisnull;

	if (constant->constisnull)
		fragment->sql = IS_TEXT_CLASS(fragment->class) ? "NULLIF('', '')" : "NULL";
	else if (fragment->class == CLASS_BOOL)
		fragment->sql = DatumGetBool(value) ? "TRUE" : "FALSE";
	else if (fragment->class == CLASS_INTEGER)
	{
		char *digits = palloc(MAXINT8LEN + 1);

		pg_lltoa(integer_value(constant), digits);
		fragment->sql = digits;
		fragment->size = fabs((double) integer_value(constant));
	}
	else if (fragment->class == CLASS_NUMERIC)
		write_numeric(fragment, value);
	else if (IS_FLOAT_CLASS(fragment->class))
	{
		if (isfinite(float_value(constant)))
			fragment->sql = double_literal(float_value(constant));
	}
	else if (IS_TEXT_CLASS(fragment->class) || fragment->class == CLASS_BYTES ||
			 fragment->class == CLASS_UUID)
		write_string(fragment, value);
	else if (IS_MOMENT_CLASS(fragment->class))
	{
		int64 ticks = ms_constant_ticks(constant);

		fragment->scale = ticks % USECS_PER_SEC != 0 ? MAX_TIMESTAMP_PRECISION : 0;
		if (ticks >= FIRST_DATETIME_TICKS && ticks < END_DATETIME_TICKS)
			fragment->sql = moment_literal(ticks, fragment->class == CLASS_DATE);
	}
	return fragment;
}

static Fit
fit_numeric(const Fragment *operand, Datum value, const char **literal)
{
	int scale =
		operand->column != NULL ? operand->source->remote.scale : operand->scale;
	double estimate =
		DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
	Datum fitted;
	int order;

	if (isnan(estimate) || estimate > 2 * operand->size + 1)
		return FIT_ABOVE_ALL;
	if (estimate < -2 * operand->size - 1)
		return FIT_BELOW_ALL;

	fitted = DirectFunctionCall2(numeric_trunc, value, Int32GetDatum(scale));
	order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, fitted, value));
	if (order > 0)
		fitted = DirectFunctionCall2(
			numeric_sub, fitted, NumericGetDatum(int64_div_fast_to_numeric(1, scale)));
	*literal = DatumGetCString(DirectFunctionCall1(numeric_out, fitted));
	return order == 0 ? FIT_EXACT : FIT_ROUNDED_DOWN;
}

static Fit
fit_float(const Fragment *operand, double value, const char **literal)
{
	bool narrow =
		operand->column != NULL && operand->source->remote.kind == REMOTE_FLOAT;
	double limit = narrow ? FLT_MAX : DBL_MAX;
	double fitted = value;

	if (isnan(value) || value > limit)
		return FIT_ABOVE_ALL;
	if (value < -limit)
		return FIT_BELOW_ALL;
	if (narrow)
		fitted = (float) value > value ? nextafterf((float) value, -INFINITY) :
										 (float) value;
	*literal = double_literal(fitted);
	return fitted == value ? FIT_EXACT : FIT_ROUNDED_DOWN;
}

/* Rounds down to a time with the operand's number of fractional digits. */
static int64
round_usecs_down(const Fragment *operand, int64 usecs)
{
	static const int steps[] = {1000000, 100000, 10000, 1000, 100, 10, 1};
	int64 step = steps[Min(operand->scale, MAX_TIMESTAMP_PRECISION)];

	return usecs - (usecs % step + step) % step;
}

static Fit
fit_moment(const Fragment *operand, int64 ticks, const char **literal)
{
	RemoteKind kind =
		operand->column != NULL ? operand->source->remote.kind : REMOTE_NULL;
	bool date_only = operand->class == CLASS_DATE || kind == REMOTE_DATE;
	int64 fitted;

	if (operand->ticks)
	{
		*literal = psprintf(INT64_FORMAT, ticks);
		return FIT_EXACT;
	}
	if (ticks >= END_DATETIME_TICKS)
		return FIT_ABOVE_ALL;
	if (ticks < FIRST_DATETIME_TICKS ||
		(kind == REMOTE_TIMESTAMP && ticks <= TICKS_AT_UNIX_EPOCH))
		return FIT_BELOW_ALL;
	fitted =
		date_only ? ticks - ticks % USECS_PER_DAY : round_usecs_down(operand, ticks);
	*literal = moment_literal(fitted, date_only);
	return fitted == ticks ? FIT_EXACT : FIT_ROUNDED_DOWN;
}

static Fit
fit_clock(const Fragment *operand, const Const *constant, const char **literal)
{
	long double usecs;
	int64 fitted;

	if (operand->class == CLASS_TIME)
		usecs = DatumGetTimeADT(constant->constvalue);
	else
	{
		const Interval *span = DatumGetIntervalP(constant->constvalue);

		usecs =
			((long double) span->month * DAYS_PER_MONTH + span->day) * USECS_PER_DAY +
			span->time;
	}

	if (operand->ticks)
	{
		if (fabsl(usecs) >= PG_INT64_MAX)
			return usecs > 0 ? FIT_ABOVE_ALL : FIT_BELOW_ALL;
		*literal = psprintf(INT64_FORMAT, (int64) usecs);
		return FIT_EXACT;
	}

	/* MariaDB's TIME goes a fraction of a second further than MySQL's. */
	if (fabsl(usecs) >
		MAX_TIME_USECS +
			(operand->source == NULL || operand->source->flavor == FLAVOR_MYSQL ?
				 0 :
				 USECS_PER_SEC - 1))
		return usecs > 0 ? FIT_ABOVE_ALL : FIT_BELOW_ALL;
	fitted = round_usecs_down(operand, (int64) usecs);
	if (fitted <= -MAX_TIME_USECS - USECS_PER_SEC)
		return FIT_BELOW_ALL;
	*literal = clock_literal(fitted);
	return fitted == usecs ? FIT_EXACT : FIT_ROUNDED_DOWN;
}

/* Only for equality: bit strings of different lengths are never equal. */
static Fit
fit_bits(const Fragment *operand, Datum value, const char **literal)
{
	if (VARBITLEN(DatumGetVarBitP(value)) != operand->size)
		return FIT_ABOVE_ALL;
	*literal = psprintf(UINT64_FORMAT,
						(uint64) DatumGetInt64(DirectFunctionCall1(bittoint8, value)));
	return FIT_EXACT;
}

/* Finds the greatest value that the operand could have, up to a non-null constant. */
Fit
ms_fit_constant(const Fragment *operand, const Const *constant, const char **literal)
{
	if (operand->class == CLASS_NUMERIC)
		return fit_numeric(operand, constant->constvalue, literal);
	if (IS_FLOAT_CLASS(operand->class))
		return fit_float(operand, float_value(constant), literal);
	if (IS_MOMENT_CLASS(operand->class))
		return fit_moment(operand, ms_constant_ticks(constant), literal);
	if (operand->class == CLASS_TIME || operand->class == CLASS_INTERVAL)
		return fit_clock(operand, constant, literal);
	if (operand->class == CLASS_BITS)
		return fit_bits(operand, constant->constvalue, literal);

	*literal = ms_write_constant(constant)->sql;
	return FIT_EXACT;
}
