/*
 * number.c
 *		Rewrites of arithmetic, rounding and casts between numbers.
 *
 * MySQL computes integers in 64 bits, decimals in at most 65 digits, and gives
 * NULL for a division by zero.  Each fragment carries a bound on its value, so
 * that a guard is written, or the expression refused, only where these could
 * make a difference.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

/* Below this, arithmetic on whole numbers fits a BIGINT. */
#define SAFE_BIGINT 9e18

const char *
ms_scale_sql(const Fragment *fragment)
{
	return fragment->scale_sql != NULL ? fragment->scale_sql :
										 psprintf("%d", fragment->scale);
}

Fragment *
ms_checked_decimal(Writer *writer, Fragment *fragment)
{
	if (fragment->scale > DECIMAL_MAX_SCALE ||
		log10(fragment->size + 1) + fragment->scale >= DECIMAL_MAX_DIGITS - 1)
		return ms_refuse(writer, "a result might not fit MySQL's DECIMAL");
	return fragment;
}

/*
 * Makes MySQL raise an error where the value overflows its type in PostgreSQL, by
 * moving that type's range to each end of BIGINT's.  A product would be shorter,
 * but MySQL refuses one that is exactly the most negative BIGINT.
 */
static Fragment *
checked_integer(Writer *writer, Fragment *fragment, Oid type)
{
	int bits = get_typlen(type) * BITS_PER_BYTE;
	double limit = ldexp(1, bits - 1);

	writer->may_raise |= fragment->size >= limit;
	if (fragment->size >= limit && bits < 64)
		fragment->sql =
			psprintf("(%1$s + %2$lld - %2$lld - %2$lld + %2$lld)", fragment->sql,
					 (long long) (PG_INT64_MAX - (int64) limit + 1));
	fragment->size = Min(fragment->size, limit);
	return fragment;
}

static Fragment *
write_pattern(Writer *writer, const Call *call)
{
	Fragment *result = ms_fragment(ms_value_class(call->type),
								   ms_expand(writer, call->rewrite->text, call));

	result->size = call->arg[0]->size;
	result->not_null = true;
	for (int i = 0; i < list_length(call->args); i++)
		result->not_null &= call->arg[i]->not_null;
	return result;
}

/* PostgreSQL raises an error unless the dividend is NULL. */
static const char *
nonzero_divisor(Writer *writer, const Call *call)
{
	const Fragment *divisor = call->arg[1];

	if (divisor->constant != NULL && divisor->sql != NULL &&
		strtod(divisor->sql, NULL) != 0)
		return divisor->sql;
	writer->may_raise = true;
	return ms_expand(
		writer, "IF($2 = 0 AND $1 IS NOT NULL, " RAISE_DIVISION_BY_ZERO ", $2)", call);
}

static double
quotient_size(char symbol, const Fragment *dividend, const Fragment *divisor)
{
	if (divisor->constant == NULL || divisor->size < 1)
		return dividend->size;
	return symbol == '%' ? Min(dividend->size, divisor->size) :
						   dividend->size / divisor->size;
}

/* The size of a constant; NaN for anything else, so that no comparison holds. */
static double
known_size(const Fragment *number)
{
	return number->constant != NULL && number->sql != NULL ?
			   fabs(strtod(number->sql, NULL)) :
			   NAN;
}

/* A product or quotient too small for a double is 0 to MySQL, but an error here. */
static const char *
without_underflow(Writer *writer, const Call *call, const char *sql)
{
	double left = known_size(call->arg[0]);
	double right = known_size(call->arg[1]);
	bool divides = call->rewrite->text[0] == '/';

	if (divides ? right <= 1 : left >= 1 || right >= 1)
		return sql;
	writer->may_raise = true;
	return psprintf(
		"IF(%1$s = 0 AND %2$s, EXP(999 + SIGN(%3$s)), %1$s)", sql,
		ms_expand(writer, divides ? "$1 <> 0" : "$1 <> 0 AND $2 <> 0", call),
		ms_sql(writer, call->arg[call->arg[0]->constant != NULL]));
}

/* The rewrite's text is MySQL's operator. */
static Fragment *
write_arithmetic(Writer *writer, const Call *call)
{
	const Fragment *left = call->arg[0];
	const Fragment *right = call->arg[1];
	char symbol = call->rewrite->text[0];
	bool divides = strchr("+-*", symbol) == NULL;
	const char *left_sql = ms_sql(writer, left);
	Fragment *result = ms_fragment(ms_value_class(call->type), NULL);

	result->not_null = left->not_null && right->not_null;
	result->size = symbol == '*' ? left->size * right->size :
				   divides		 ? quotient_size(symbol, left, right) :
								   left->size + right->size;
	result->scale =
		symbol == '*' ? left->scale + right->scale : Max(left->scale, right->scale);
	if (left->scale_sql != NULL || right->scale_sql != NULL)
		result->scale_sql = psprintf(symbol == '*' ? "(%s + %s)" : "GREATEST(%s, %s)",
									 ms_scale_sql(left), ms_scale_sql(right));

	/* Either operand may be an integer to MySQL, whatever its scale is here. */
	if (result->class == CLASS_NUMERIC && Max(result->size, right->size) >= SAFE_BIGINT)
	{
		ms_checked_decimal(writer, call->arg[0]);
		left_sql = psprintf("CAST(%s AS DECIMAL(%d, %d))", left_sql,
							(int) log10(left->size + 1) + 1 + left->scale, left->scale);
	}

	/*
	 * In integers, MariaDB misses the overflow of 0 minus the most negative BIGINT,
	 * and MySQL refuses that number as a product.
	 */
	if (result->class == CLASS_INTEGER &&
		(symbol == '-' ? right->size >= SAFE_BIGINT :
						 symbol == '*' && result->size >= SAFE_BIGINT &&
							 writer->flavor == FLAVOR_MYSQL))
		result->sql = psprintf("(((%s + 0.0) %c %s) DIV 1)", left_sql, symbol,
							   ms_sql(writer, right));
	else
		result->sql =
			psprintf("(%s %s %s)", left_sql, call->rewrite->text,
					 divides ? nonzero_divisor(writer, call) : ms_sql(writer, right));

	/* MariaDB's remainder can be a negative zero, which it takes for less than 0. */
	if (result->class == CLASS_NUMERIC && symbol == '%')
		result->sql = psprintf("(%s + 0)", result->sql);
	if (result->class == CLASS_DOUBLE)
	{
		writer->may_raise |= !(divides && known_size(right) >= 1);
		if (symbol == '*' || divides)
			result->sql = without_underflow(writer, call, result->sql);
	}
	if (result->class == CLASS_NUMERIC)
		return ms_checked_decimal(writer, result);
	return result->class == CLASS_INTEGER ?
			   checked_integer(writer, result, call->type) :
			   result;
}

/* Keeps the scale, and the size except at the most negative integer. */
static Fragment *
write_unary(Writer *writer, const Call *call)
{
	Fragment *result = write_pattern(writer, call);

	result->scale = call->arg[0]->scale;
	result->scale_sql = call->arg[0]->scale_sql;
	if (result->class == CLASS_NUMERIC && result->size >= SAFE_BIGINT &&
		call->arg[0]->scale == 0)
		return ms_refuse(writer, "a result might not fit MySQL's BIGINT");
	return result->class == CLASS_INTEGER ?
			   checked_integer(writer, result, call->type) :
			   result;
}

/* To a whole number, of type numeric or of an integer type. */
static Fragment *
write_whole(Writer *writer, const Call *call)
{
	Fragment *result = write_pattern(writer, call);

	result->size = call->arg[0]->class == CLASS_DOUBLE ? INFINITY : result->size + 1;
	return result->class == CLASS_INTEGER ?
			   checked_integer(writer, result, call->type) :
			   result;
}

static Fragment *
write_rounded(Writer *writer, const Call *call)
{
	const Const *argument = ms_fixed_argument(writer, call, 1);
	int digits = argument != NULL ? DatumGetInt32(argument->constvalue) : 0;
	Fragment *result = write_pattern(writer, call);

	if (digits < 0 && (digits < -18 || result->size >= SAFE_BIGINT / 10))
		return ms_refuse(writer, "a result might not fit MySQL's BIGINT");
	result->size += pow(10, -digits);
	result->scale = Max(digits, 0);
	return ms_checked_decimal(writer, result);
}

static Fragment *
write_integer_cast(Writer *writer, const Call *call)
{
	const Fragment *value = call->arg[0];

	if (get_typlen(call->type) >= get_typlen(exprType(linitial(call->args))))
		return ms_write_relabel(writer, call);
	return checked_integer(writer, ms_derive(value, CLASS_INTEGER, value->sql),
						   call->type);
}

/* numeric(p,s), where that cannot overflow. */
static Fragment *
write_numeric_typmod(Writer *writer, const Call *call)
{
	const Const *argument = ms_fixed_argument(writer, call, 1);
	int typmod = argument != NULL ? DatumGetInt32(argument->constvalue) - VARHDRSZ : 0;
	int scale = typmod & 0x7ff;
	const Fragment *value = call->arg[0];
	Fragment *result =
		ms_derive(value, CLASS_NUMERIC, psprintf("ROUND(%s, %d)", value->sql, scale));

	if (scale > DECIMAL_MAX_SCALE ||
		value->size + (scale < value->scale) > pow(10, (typmod >> 16) - scale))
		return ms_refuse(writer, "a cast to numeric might overflow");
	result->scale = scale;
	result->scale_sql = NULL;
	return ms_checked_decimal(writer, result);
}

static Fragment *
write_scale(Writer *writer, const Call *call)
{
	const Fragment *value = call->arg[0];
	Fragment *result =
		ms_fragment(CLASS_INTEGER, psprintf("IF(%s, NULL, %s)", ms_null_test(value),
											ms_scale_sql(value)));

	result->size = DECIMAL_MAX_SCALE;
	return result;
}

/* The result is 0, 1 or -1. */
static Fragment *
write_small(Writer *writer, const Call *call)
{
	Fragment *result = write_pattern(writer, call);

	result->size = 1;
	return result;
}

static Fragment *
write_bitwise(Writer *writer, const Call *call)
{
	Fragment *result = write_pattern(writer, call);

	result->size = ldexp(1, get_typlen(call->type) * BITS_PER_BYTE - 1);
	return result;
}

/* Arithmetic in real is absent: MySQL has none. */
const Rewrite ms_number_rewrites[] = {
	{"+", "ii", write_arithmetic, "+"},
	{"-", "ii", write_arithmetic, "-"},
	{"*", "ii", write_arithmetic, "*"},
	{"/", "ii", write_arithmetic, "DIV"},
	{"%", "ii", write_arithmetic, "%"},
	{"mod", "ii", write_arithmetic, "%"},
	{"-", "i", write_unary, "($1 * -1)"},
	{"abs", "i", write_unary, "ABS($1)"},
	{"&", "ii", write_bitwise, "CAST($1 & $2 AS SIGNED)"},
	{"|", "ii", write_bitwise, "CAST($1 | $2 AS SIGNED)"},
	{"#", "ii", write_bitwise, "CAST($1 ^ $2 AS SIGNED)"},

	{"+", "nn", write_arithmetic, "+"},
	{"-", "nn", write_arithmetic, "-"},
	{"*", "nn", write_arithmetic, "*"},
	{"numeric_mul", "nn", write_arithmetic, "*"},
	{"/", "nn", ms_write_quotient},
	{"%", "nn", write_arithmetic, "%"},
	{"mod", "nn", write_arithmetic, "%"},
	{"-", "n", write_unary, "(0 - $1)"},
	{"abs", "n", write_unary, "ABS($1)"},
	{"sign", "n", write_small, "SIGN($1)"},
	{"floor", "n", write_whole, "FLOOR($1)"},
	{"ceil", "n", write_whole, "CEILING($1)"},
	{"ceiling", "n", write_whole, "CEILING($1)"},
	{"round", "ni", write_rounded, "ROUND($1, $2)"},
	{"trunc", "ni", write_rounded, "TRUNCATE($1, $2)"},
	{"scale", "n", write_scale},

	{"+", "ff", write_arithmetic, "+"},
	{"-", "ff", write_arithmetic, "-"},
	{"*", "ff", write_arithmetic, "*"},
	{"/", "ff", write_arithmetic, "/"},
	{"-", "f", write_pattern, "(-$1)"},
	{"abs", "f", write_pattern, "ABS($1)"},
	{"floor", "f", write_pattern, "(FLOOR($1) * 1e0)"},
	{"ceil", "f", write_pattern, "(CEILING($1) * 1e0)"},
	{"ceiling", "f", write_pattern, "(CEILING($1) * 1e0)"},
	{"round", "f", write_pattern, "(ROUND($1) * 1e0)"},
	{"trunc", "f", write_pattern, "(TRUNCATE($1, 0) * 1e0)"},

	{"int2", "i", write_integer_cast},
	{"int4", "i", write_integer_cast},
	{"int8", "i", write_integer_cast},
	{"int2", "n", write_whole, "(ROUND($1) DIV 1 - 0)"},
	{"int4", "n", write_whole, "(ROUND($1) DIV 1 - 0)"},
	{"int8", "n", write_whole, "(ROUND($1) DIV 1 - 0)"},
	{"int2", "f", write_whole, "(ROUND($1) DIV 1)"},
	{"int4", "f", write_whole, "(ROUND($1) DIV 1)"},
	{"int4", "b", write_small, "$1"},
	{"bool", "i", write_pattern, "($1 <> 0)"},
	{"numeric", "i", ms_write_relabel},
	{"numeric", "ni", write_numeric_typmod},
	{"float8", "i", write_pattern, "($1 + 0e0)"},
	{"float8", "n", write_pattern, "($1 + 0e0)"},
	{"float8", "r", ms_write_relabel},
	{NULL}};
