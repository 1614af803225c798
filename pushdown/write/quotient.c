/*
 * quotient.c
 *		Divides a numeric by a constant, to PostgreSQL's digits.
 *
 * PostgreSQL rounds a quotient to a scale that it picks from the leading
 * base-10000 digits of both operands.  For a fixed divisor that scale is a step
 * function of the dividend's size, which is written out band by band.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "pushdown/write/writer.h"

#define BASE 10000
#define BASE_DIGITS 4

/* Beyond these the divisor would not fit an int64, or a bound a DECIMAL. */
#define MAX_DIVISOR_LENGTH 15
#define MAX_DIVIDEND_SCALE 20

/* Dividends below the limit, and in no earlier band, give this scale. */
typedef struct Band
{
	const char *limit; /* NULL in the last band */
	int scale;
} Band;

static Datum
to_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), InvalidOid,
							   Int32GetDatum(-1));
}

static const char *
numeric_literal(Datum value)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, value));
}

static const char *
times_power_of_ten(int factor, int exponent)
{
	return numeric_literal(to_numeric(psprintf("%de%d", factor, exponent)));
}

/* The first base-10000 digit, and the power of 10000 that it counts. */
static int
leading_digit(const Fragment *divisor, int *weight)
{
	int64 digits = 0;

	for (const char *c = divisor->sql; *c != '\0'; c++)
	{
		if (*c >= '0' && *c <= '9')
			digits = digits * 10 + (*c - '0');
	}
	*weight = -((divisor->scale + BASE_DIGITS - 1) / BASE_DIGITS);
	for (int scale = divisor->scale; scale % BASE_DIGITS != 0; scale++)
		digits *= 10;
	for (; digits >= BASE; digits /= BASE)
		++*weight;
	return (int) digits;
}

/* Follows select_div_scale(); a quotient of this weight keeps 16 digits. */
static int
scale_at_weight(int weight, int least)
{
	return Max(NUMERIC_MIN_SIG_DIGITS - weight * BASE_DIGITS, least);
}

/* From the smallest dividends to the largest; zero has a rule of its own. */
static List *
find_bands(const Fragment *dividend, const Fragment *divisor, int *scale_of_zero)
{
	int least = Max(dividend->scale_sql == NULL ? dividend->scale : 0, divisor->scale);
	int divisor_weight;
	int next_digit = leading_digit(divisor, &divisor_weight) + 1;
	List *bands = NIL;

	*scale_of_zero = scale_at_weight(-1 - divisor_weight, least);
	for (int weight = -MAX_DIVIDEND_SCALE / BASE_DIGITS - 1;; weight++)
	{
		const char *limit = times_power_of_ten(next_digit, (weight + 1) * BASE_DIGITS);
		Band *band;

		if (strtod(limit, NULL) <= pow(10, -dividend->scale))
			continue;
		band = palloc(sizeof(Band));
		*band = (Band){limit, scale_at_weight(weight - divisor_weight, least)};
		bands = lappend(bands, band);
		if (band->scale == least || strtod(limit, NULL) > dividend->size)
		{
			band->limit = NULL;
			return bands;
		}
	}
}

/* Takes the nth of the results for a dividend in the nth band. */
static const char *
by_band(const char *dividend, List *bands, List *results)
{
	StringInfoData sql;

	if (list_length(bands) == 1)
		return linitial(results);
	initStringInfo(&sql);
	appendStringInfoString(&sql, "(CASE");
	foreach_ptr(Band, band, bands)
	{
		const char *result = list_nth(results, foreach_current_index(band));

		if (band->limit != NULL)
			appendStringInfo(&sql, " WHEN %1$s < %2$s AND %1$s > -%2$s THEN %3$s",
							 dividend, band->limit, result);
		else
			appendStringInfo(&sql, " ELSE %s END)", result);
	}
	return sql.data;
}

static const char *
write_scale(const Fragment *dividend, const char *sql, List *bands, int scale_of_zero)
{
	List *scales = NIL;
	const char *scale;

	foreach_ptr(Band, band, bands)
		scales = lappend(scales, psprintf("%d", band->scale));
	scale =
		psprintf("IF(%s = 0, %d, %s)", sql, scale_of_zero, by_band(sql, bands, scales));
	return dividend->scale_sql == NULL ?
			   scale :
			   psprintf("GREATEST(%s, %s)", scale, dividend->scale_sql);
}

/* 1 / divisor, or NULL if its digits do not end. */
static Fragment *
exact_reciprocal(const Const *divisor)
{
	Datum one = NumericGetDatum(int64_to_numeric(1));
	Const *reciprocal = copyObject(unconstify(Const *, divisor));
	Datum product;

	reciprocal->constvalue = DirectFunctionCall1(
		numeric_trim_scale, DirectFunctionCall2(numeric_div, one, divisor->constvalue));
	product =
		DirectFunctionCall2(numeric_mul, reciprocal->constvalue, divisor->constvalue);
	return DatumGetBool(DirectFunctionCall2(numeric_eq, product, one)) ?
			   ms_write_constant(reciprocal) :
			   NULL;
}

/*
 * Shifts the last digit wanted to the point.  The quotient then gets more decimals
 * than the divisor has digits, so that MySQL's own rounding cannot make a tie.
 */
static char *
rounded_quotient(const char *dividend, const Fragment *divisor, int scale)
{
	return psprintf("(ROUND(CAST(%s * %s.0 AS DECIMAL(%d, %d)) / %s) * %s)", dividend,
					times_power_of_ten(1, scale), DECIMAL_MAX_DIGITS,
					MAX_DIVIDEND_SCALE, divisor->sql, times_power_of_ten(1, -scale));
}

Fragment *
ms_write_quotient(Writer *writer, const Call *call)
{
	Fragment *dividend = call->arg[0];
	const Fragment *divisor = call->arg[1];
	const char *sql = ms_sql(writer, dividend);
	const Fragment *reciprocal;
	Fragment *result = ms_fragment(CLASS_NUMERIC, NULL);
	List *quotients = NIL;
	List *bands;
	int scale_of_zero;

	if (divisor->constant == NULL || divisor->sql == NULL || divisor->size == 0 ||
		strlen(divisor->sql) > MAX_DIVISOR_LENGTH)
		return ms_refuse(writer, "a numeric is divided by other than a short constant");
	if (dividend->scale > MAX_DIVIDEND_SCALE || !(dividend->size < 1e24))
		return ms_refuse(writer, "a result might not fit MySQL's DECIMAL");

	bands = find_bands(dividend, divisor, &scale_of_zero);
	result->not_null = dividend->not_null;
	result->size = dividend->size / divisor->size + 1;
	result->scale_sql = write_scale(dividend, sql, bands, scale_of_zero);

	/* Most often the divisor is a power of ten, and nothing is rounded. */
	reciprocal = exact_reciprocal(divisor->constant);
	if (reciprocal != NULL &&
		dividend->scale + reciprocal->scale <= ((Band *) llast(bands))->scale)
	{
		result->sql = psprintf(reciprocal->scale > 0 ? "(%s * %s)" : "(%s * %s.0)", sql,
							   reciprocal->sql);
		result->scale = dividend->scale + reciprocal->scale;
		return ms_checked_decimal(writer, result);
	}

	result->scale = ((Band *) linitial(bands))->scale;
	if (dividend->scale_sql != NULL)
		return ms_refuse(writer, "a numeric's scale differs from row to row");
	foreach_ptr(Band, band, bands)
		quotients = lappend(quotients, rounded_quotient(sql, divisor, band->scale));
	result->sql = by_band(sql, bands, quotients);
	writer->laborious = true;
	return ms_checked_decimal(writer, result);
}
