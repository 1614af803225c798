/*
 * bucket.c
 *		Groups by expressions that MySQL cannot compute, but can tell apart.
 *
 * to_char(t, 'YYYY-MM') has one value for each month.  So the shards group by
 * month and return any one t of each group, from which PostgreSQL computes the
 * expression itself.  All that must hold is that the shards never put rows
 * together that PostgreSQL would keep apart.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "pushdown/write/writer.h"

/* numeric division keeps at least this many digits. */
#define QUOTIENT_DIGITS 16

typedef struct Bucket
{
	Expr *argument;
	const char *(*write)(Writer *writer, const struct Bucket *bucket,
						 Fragment *argument);
	bool ignores_sign; /* what it writes is the same for -x as for x */
	const char *function;
	List *constants;
} Bucket;

/* to_char; and date_trunc or extract of a day or more, which the wall clock decides. */
static const char *
write_time_bucket(Writer *writer, const Bucket *bucket, Fragment *moment)
{
	const Const *constant = linitial(bucket->constants);
	bool formats = strcmp(bucket->function, "to_char") == 0;
	int unit = formats ? ms_format_unit(TextDatumGetCString(constant->constvalue)) :
						 ms_time_unit(constant);

	if (unit == DTK_DECADE || unit == DTK_CENTURY || unit == DTK_MILLENNIUM)
		unit = DTK_YEAR;

	/* A shorter date_trunc depends on the offset as well. */
	if (!IS_MOMENT_CLASS(moment->class) ||
		(!formats && unit != DTK_DAY && unit != DTK_WEEK && unit != DTK_MONTH &&
		 unit != DTK_QUARTER && unit != DTK_YEAR))
		return ms_refuse(writer, "this %s has no exact equivalent", bucket->function)
			->sql;
	moment = ms_wall_clock(writer, moment, session_timezone);
	return ms_sql(writer, ms_period_label(writer, moment, unit));
}

/*
 * Tells values apart by floor(value / step).  PostgreSQL rounds the quotient
 * first, which can carry a value of very many digits into the next step; each
 * of those gets a group of its own.
 */
static const char *
floor_steps(Writer *writer, Fragment *value, const Fragment *step)
{
	const char *sql = ms_sql(writer, value);
	const char *steps;
	double limit;

	value->scale = Max(value->scale, step->scale);
	value->size += 2 * step->size;
	if (step->sql == NULL || strtod(step->sql, NULL) <= 0)
		return ms_refuse(writer, "a step is not positive")->sql;
	ms_checked_decimal(writer, value);

	limit = pow(10, QUOTIENT_DIGITS - value->scale);
	if (value->size >= 9e18)
		sql = psprintf("CAST(%s AS DECIMAL(%d, %d))", sql, DECIMAL_MAX_DIGITS,
					   value->scale);
	steps = psprintf("(%1$s - (%1$s %% %2$s + %2$s) %% %2$s)", sql, step->sql);
	if (value->size < limit)
		return steps;
	return psprintf("IF(ABS(%1$s) < %2$.0f, %3$s, %1$s)", sql, floor(limit), steps);
}

static Fragment *
number_like(const Fragment *value, const char *sql)
{
	return ms_derive(value, CLASS_NUMERIC, sql);
}

/* floor, ceil, trunc or round of a quotient. */
static const char *
write_quotient_bucket(Writer *writer, const Bucket *bucket, Fragment *value)
{
	const Fragment *step = ms_write_constant(linitial(bucket->constants));
	Fragment *size = number_like(value, psprintf("ABS(%s + 0.0)", value->sql));

	if (strcmp(bucket->function, "floor") == 0)
		return floor_steps(writer, number_like(value, value->sql), step);
	if (!bucket->ignores_sign)
		return floor_steps(
			writer, number_like(value, psprintf("(0.0 - %s)", value->sql)), step);

	/* The others are symmetric about zero; rounding changes at each half step. */
	if (strcmp(bucket->function, "trunc") != 0)
	{
		size->sql = psprintf("(%s * 2)", size->sql);
		size->size *= 2;
	}
	return floor_steps(writer, size, step);
}

/* The step of floor(extract(epoch FROM moment) / step) in microseconds, or 0. */
static int64
epoch_step(const Const *step)
{
	const char *digits = ms_write_constant(step)->sql;
	char *end;
	long seconds = digits != NULL ? strtol(digits, &end, 10) : 0;

	return seconds > 0 && seconds <= PG_INT32_MAX && *end == '\0' ?
			   seconds * USECS_PER_SEC :
			   0;
}

/* As floor_steps(), but in integers, which MySQL is much quicker with. */
static const char *
write_epoch_bucket(Writer *writer, const Bucket *bucket, Fragment *moment)
{
	long long step = epoch_step(linitial(bucket->constants));
	const char *ticks = ms_in_ticks(writer, moment)->sql;
	const char *sql =
		psprintf("((%s - %lld) DIV %lld)", ticks, TICKS_AT_UNIX_EPOCH % step, step);

	if (!moment->recent)
		sql = psprintf("IF(ABS(%1$s - %2$lld) < %3$.0f, %4$s, -%1$s)", ticks,
					   (long long) TICKS_AT_UNIX_EPOCH, pow(10, QUOTIENT_DIGITS), sql);
	return ms_sql(writer, ms_derive(moment, CLASS_INTEGER, sql));
}

/* Inside the bounds the bucket is floor((value - low) * count / (high - low)). */
static const char *
write_width_bucket(Writer *writer, const Bucket *bucket, Fragment *value)
{
	const Const *low_bound = linitial(bucket->constants);
	Const *width = copyObject(lsecond_node(Const, bucket->constants));
	const Fragment *low = ms_write_constant(low_bound);
	const Fragment *high = ms_write_constant(lsecond(bucket->constants));
	const Fragment *count = ms_write_constant(lthird(bucket->constants));
	Fragment *scaled = number_like(
		value,
		psprintf("((LEAST(GREATEST(%1$s, %2$s - 1.0), %3$s) - %2$s) * %4$s)",
				 value->sql, ms_sql(writer, low), ms_sql(writer, high), count->sql));

	width->constvalue =
		DirectFunctionCall2(numeric_sub, width->constvalue, low_bound->constvalue);
	scaled->size = (high->size + low->size + 1) * count->size;
	scaled->scale = Max(scaled->scale, 1);
	return floor_steps(writer, scaled, ms_write_constant(width));
}

static bool
all_constants(List *args)
{
	foreach_ptr(Node, arg, args)
	{
		if (!IsA(arg, Const) || ((Const *) arg)->constisnull)
			return false;
	}
	return true;
}

/* The moment under any casts, changes of zone and shifts by a constant. */
static Expr *
unconverted(Expr *expr)
{
	static const char *const conversions[] = {
		"date", "timestamp", "timestamptz", "timezone", "+", "-", NULL};
	List *args;
	const char *name = ms_builtin_call(expr, &args);

	if (name == NULL || !ms_is_one_of(name, conversions) ||
		!IS_MOMENT_CLASS(ms_value_class(exprType((Node *) expr))))
		return expr;
	foreach_ptr(Expr, arg, args)
	{
		if (IS_MOMENT_CLASS(ms_value_class(exprType((Node *) arg))) &&
			all_constants(list_delete_ptr(list_copy(args), arg)))
			return unconverted(arg);
	}
	return expr;
}

/* Gives a quotient's bucket a quicker form if the dividend is a moment's epoch. */
static void
recognise_epoch(Bucket *bucket)
{
	List *args;
	const char *name = ms_builtin_call(bucket->argument, &args);

	if (name != NULL && strcmp(name, "extract") == 0 &&
		strcmp(bucket->function, "floor") == 0 &&
		all_constants(lcons(linitial(args), list_copy(bucket->constants))) &&
		ms_time_unit(linitial(args)) == DTK_EPOCH &&
		IS_MOMENT_CLASS(ms_value_class(exprType(lsecond(args)))) &&
		epoch_step(linitial(bucket->constants)) > 0)
	{
		bucket->argument = lsecond(args);
		bucket->write = write_epoch_bucket;
	}
}

static bool
recognise(Expr *expr, Bucket *bucket)
{
	static const char *const rounders[] = {"floor", "ceil", "ceiling", "trunc", "round",
										   "int2",	"int4", "int8",	   NULL};
	List *args;
	const char *name = ms_builtin_call(unconverted(expr), &args);

	if (name == NULL || args == NIL)
		return false;
	*bucket = (Bucket){.argument = linitial(args),
					   .function = name,
					   .constants = list_copy_tail(args, 1)};

	if (strcmp(name, "to_char") == 0)
		bucket->write = write_time_bucket;
	else if ((strcmp(name, "date_trunc") == 0 || strcmp(name, "extract") == 0 ||
			  strcmp(name, "date_part") == 0) &&
			 list_length(args) == 2)
		*bucket = (Bucket){.argument = lsecond(args),
						   .write = write_time_bucket,
						   .function = name,
						   .constants = list_make1(linitial(args))};
	else if (ms_value_class(exprType(linitial(args))) != CLASS_NUMERIC)
		return false;
	else if (strcmp(name, "width_bucket") == 0 && list_length(args) == 4)
		bucket->write = write_width_bucket;

	/* round(x) is round(x, 0) by now. */
	if (ms_is_one_of(name, rounders) && all_constants(bucket->constants) &&
		(bucket->constants == NIL || lsecond_node(Const, args)->constvalue == 0))
	{
		const char *inner = ms_builtin_call(bucket->argument, &args);

		if (inner != NULL && strcmp(inner, "/") == 0)
		{
			*bucket = (Bucket){.argument = linitial(args),
							   .write = write_quotient_bucket,
							   .ignores_sign = strcmp(name, "floor") != 0 &&
											   strncmp(name, "ceil", 4) != 0,
							   .function = name,
							   .constants = list_make1(lsecond(args))};
			recognise_epoch(bucket);
		}
	}
	return bucket->write != NULL && all_constants(bucket->constants);
}

/* What PostgreSQL computes a bucket from; NULL if the expression is no bucket. */
Expr *
ms_bucket_argument(Expr *expr)
{
	Bucket bucket;

	if (IsA(expr, Var))
		return expr;
	return recognise(expr, &bucket) ? unconverted(bucket.argument) : NULL;
}

/*
 * MySQL finds the month of each row much sooner than it prints it, or than it
 * finds the instant at which that month starts in a time zone.
 */
bool
ms_bucket_is_quicker(Expr *expr)
{
	Oid type = exprType((Node *) unconverted(expr));
	Bucket bucket;

	return (type == TEXTOID || type == TIMESTAMPTZOID) && recognise(expr, &bucket);
}

/* One or more items for GROUP BY. */
List *
ms_write_bucket(Writer *writer, Expr *expr)
{
	Fragment *argument;
	Bucket bucket;
	List *items;

	if (IsA(expr, Var))
		return list_make1(
			pstrdup(ms_grouping_sql(writer, ms_column_identity(writer, (Var *) expr))));
	if (!recognise(expr, &bucket))
		elog(ERROR, "expression is not a bucket");
	argument = ms_write(writer, bucket.argument);
	if (writer->refusal != NULL)
		return NIL;
	items = list_make1(pstrdup(bucket.write(writer, &bucket, argument)));
	if (bucket.ignores_sign)
		items = lappend(items, psprintf("%s < 0", ms_sql(writer, argument)));
	return items;
}
