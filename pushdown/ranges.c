/*
 * ranges.c
 *		Turns conditions on a function of a date or time column into ranges.
 *
 * created::date = '2024-03-01' can neither prune nor use an index, but the
 * range of that day on the bare column can.  The range that the comparison
 * allows is carried inwards through each function in turn.  Near a change of
 * offset it can only be widened, and then the comparison is kept beside it.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "pushdown/ranges.h"
#include "pushdown/write/writer.h"

#define NO_LOW PG_INT64_MIN
#define NO_HIGH PG_INT64_MAX

/* Bounds far from these years are left alone, so that nothing can overflow. */
#define FIRST_YEAR 100
#define LAST_YEAR 20000

/* In ticks; both ends are included. */
typedef struct Range
{
	int64 low;
	int64 high;
	bool exact;
} Range;

static int64
start_of_year(int year)
{
	return date2j(year, 1, 1) * USECS_PER_DAY;
}

static bool
is_ordinary(int64 ticks)
{
	return ticks >= start_of_year(FIRST_YEAR) && ticks <= start_of_year(LAST_YEAR);
}

static void
shift(Range *range, int64 low_by, int64 high_by)
{
	if (range->low != NO_LOW)
		range->low += low_by;
	if (range->high != NO_HIGH)
		range->high += high_by;
}

/* From instants to the wall clock if sign is 1, and the other way if it is -1. */
static void
change_zone(Range *range, const pg_tz *zone, int sign)
{
	int64 least[2] = {};
	int64 greatest[2] = {};

	if (range->low != NO_LOW)
		ms_zone_offsets_near(zone, range->low, &least[0], &greatest[0]);
	if (range->high != NO_HIGH)
		ms_zone_offsets_near(zone, range->high, &least[1], &greatest[1]);
	range->exact &= least[0] == greatest[0] && least[1] == greatest[1];
	if (sign > 0)
		shift(range, least[0], greatest[1]);
	else
		shift(range, -greatest[0], -least[1]);
}

/* The start of the unit that follows the one in which ticks lies. */
static int64
next_unit(int64 ticks, int unit)
{
	int months = unit == DTK_MONTH ? 1 : unit == DTK_QUARTER ? 3 : MONTHS_PER_YEAR;
	int64 step = ms_usecs_per_unit(unit);
	int year;
	int month;
	int day;

	if (step > 0)
		return (ticks / step + 1) * step;
	j2date((int) (ticks / USECS_PER_DAY), &year, &month, &day);
	month = ((month - 1) / months + 1) * months;
	return date2j(year + month / MONTHS_PER_YEAR, month % MONTHS_PER_YEAR + 1, 1) *
		   USECS_PER_DAY;
}

/* To the times that, truncated to the unit, lie in the range. */
static bool
undo_truncation(Range *range, int unit)
{
	if (ms_usecs_per_unit(unit) == 0 && unit != DTK_MONTH && unit != DTK_QUARTER &&
		unit != DTK_YEAR)
		return false;
	if (range->low != NO_LOW)
		range->low = next_unit(range->low - 1, unit);
	if (range->high != NO_HIGH)
		range->high = next_unit(range->high, unit) - 1;
	return true;
}

static Const *
known_value(List *args, int n)
{
	Const *constant = list_nth(args, n);

	return IsA(constant, Const) && !constant->constisnull ? constant : NULL;
}

static ValueClass
class_of(const void *expr)
{
	return ms_value_class(exprType(expr));
}

static bool
undo_shift(Range *range, int sign, ValueClass class, const Const *amount)
{
	const Interval *span;
	int64 usecs;

	if (amount == NULL || amount->consttype != INTERVALOID)
		return false;
	span = DatumGetIntervalP(amount->constvalue);
	if (span->month != 0 || (span->day != 0 && class == CLASS_INSTANT) ||
		fabs((double) span->day) + fabs((double) span->time / USECS_PER_DAY) >
			DAYS_PER_YEAR)
		return false;
	usecs = sign * (span->day * USECS_PER_DAY + span->time);
	shift(range, -usecs, -usecs);
	return true;
}

/* Carries the range through a call, and returns the argument that it is now of. */
static Expr *
undo_call(Range *range, Expr *expr)
{
	List *args = NIL;
	const char *name = ms_builtin_call(expr, &args);
	const pg_tz *zone = session_timezone;
	bool to_instant = class_of(expr) == CLASS_INSTANT;
	Expr *argument;
	int unit = DTK_MICROSEC;

	if (name == NULL || args == NIL || list_length(args) > 2)
		return NULL;
	if (strcmp(name, "+") == 0 || strcmp(name, "-") == 0)
		return undo_shift(range, name[0] == '+' ? 1 : -1, class_of(expr),
						  known_value(args, 1)) ?
				   linitial(args) :
				   NULL;

	argument = llast(args);
	if (!IS_MOMENT_CLASS(class_of(argument)))
		return NULL;
	if (strcmp(name, "date_trunc") == 0 && known_value(args, 0) != NULL)
		unit = ms_time_unit(linitial(args));
	else if (strcmp(name, "timezone") == 0 && known_value(args, 0) != NULL)
		zone = ms_named_zone(linitial(args));
	else if (strcmp(name, "date") == 0)
		unit = DTK_DAY;
	else if (list_length(args) > 1 ||
			 strncmp(name, "timestamp", strlen("timestamp")) != 0)
		return NULL;
	if (zone == NULL)
		return NULL;

	if (to_instant)
		change_zone(range, zone, 1);
	if (!undo_truncation(range, unit))
		return NULL;
	if (class_of(argument) == CLASS_INSTANT)
		change_zone(range, zone, -1);
	return argument;
}

/* The range of what a comparison allows, given the first and last ticks that equal. */
static Range
allowed(Comparison comparison, int64 first, int64 last)
{
	return (Range){.low = comparison == CMP_GT ? last + 1 :
						  comparison >= CMP_EQ ? first :
												 NO_LOW,
				   .high = comparison == CMP_LT ? first - 1 :
						   comparison <= CMP_EQ ? last :
												  NO_HIGH,
				   .exact = true};
}

/* extract(year FROM moment) compared with a whole number. */
static Expr *
range_of_year(Range *range, Comparison comparison, List *args, const Const *constant)
{
	const char *digits;
	double year;

	if (known_value(args, 0) == NULL || ms_time_unit(linitial(args)) != DTK_YEAR ||
		!IS_MOMENT_CLASS(class_of(lsecond(args))))
		return NULL;
	digits = ms_write_constant(constant)->sql;
	year = digits != NULL && strlen(digits) < DBL_DIG ? strtod(digits, NULL) : 0;
	if (year != floor(year) || year < FIRST_YEAR || year > LAST_YEAR)
		return NULL;

	*range = allowed(comparison, start_of_year((int) year),
					 start_of_year((int) year + 1) - 1);
	if (class_of(lsecond(args)) == CLASS_INSTANT)
		change_zone(range, session_timezone, -1);
	return lsecond(args);
}

static Expr *
range_of_moment(Range *range, Comparison comparison, Expr *expr, const Const *constant)
{
	int64 ticks = ms_constant_ticks(
		class_of(expr) == CLASS_INSTANT ? ms_constant_instant(constant) : constant);

	if (!is_ordinary(ticks))
		return NULL;
	*range = allowed(comparison, ticks, ticks);
	if (class_of(expr) != CLASS_INSTANT && class_of(constant) == CLASS_INSTANT)
		change_zone(range, session_timezone, 1);
	return expr;
}

/* now() - moment, or the reverse, compared with an interval or a number of days. */
static Expr *
range_of_difference(Range *range, Comparison comparison, List *ends,
					const Const *length)
{
	int side = known_value(ends, 0) != NULL ? 1 : 0;
	const Const *fixed = known_value(ends, 1 - side);
	Interval span = {};
	double days;
	int64 ticks;

	if (fixed == NULL || !IS_MOMENT_CLASS(class_of(linitial(ends))) ||
		class_of(linitial(ends)) != class_of(lsecond(ends)))
		return NULL;
	if (length->consttype == INTERVALOID)
		span = *DatumGetIntervalP(length->constvalue);
	else if (length->consttype == INT4OID)
		span.day = DatumGetInt32(length->constvalue);
	else
		return NULL;

	days = (double) span.month * DAYS_PER_MONTH + span.day;
	ticks = ms_constant_ticks(fixed);
	if (!is_ordinary(ticks) || fabs(days) + fabs((double) span.time / USECS_PER_DAY) >
								   LAST_YEAR * DAYS_PER_YEAR)
		return NULL;
	ticks += (side == 1 ? -1 : 1) * ((int64) days * USECS_PER_DAY + span.time);
	if (!is_ordinary(ticks))
		return NULL;
	*range = allowed(side == 1 ? ms_commute(comparison) : comparison, ticks, ticks);
	return list_nth(ends, side);
}

static Expr *
range_of_call(Range *range, Comparison comparison, Expr *expr, const Const *constant)
{
	List *args = NIL;
	const char *name = ms_builtin_call(expr, &args);

	if (name == NULL || list_length(args) != 2)
		return NULL;
	if (strcmp(name, "-") == 0)
		return range_of_difference(range, comparison, args, constant);
	if (strcmp(name, "extract") == 0 || strcmp(name, "date_part") == 0)
		return range_of_year(range, comparison, args, constant);
	return NULL;
}

static Expr *
bound(Expr *column, StrategyNumber strategy, int64 ticks)
{
	Oid type = getBaseType(exprType((Node *) column));
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	Const *constant;

	if (type == DATEOID)
	{
		if (strategy == BTGreaterEqualStrategyNumber)
			ticks += USECS_PER_DAY - 1;
		constant = makeConst(
			type, -1, InvalidOid, sizeof(DateADT),
			DateADTGetDatum((DateADT) (ticks / USECS_PER_DAY - POSTGRES_EPOCH_JDATE)),
			false, true);
	}
	else
		constant = makeConst(type, -1, InvalidOid, sizeof(Timestamp),
							 TimestampGetDatum(ticks - TICKS_AT_POSTGRES_EPOCH), false,
							 FLOAT8PASSBYVAL);
	return make_opclause(get_opfamily_member(family, type, type, (int16) strategy),
						 BOOLOID, false, column, (Expr *) constant, InvalidOid,
						 InvalidOid);
}

static Node *
as_range(OpExpr *op)
{
	int side = IsA(linitial(op->args), Const) ? 1 : 0;
	Expr *expr = list_nth(op->args, side);
	const Const *constant = known_value(op->args, 1 - side);
	List *conditions = NIL;
	Comparison comparison;
	Range range;

	if (constant == NULL || (IsA(expr, Var) && (!IS_MOMENT_CLASS(class_of(expr)) ||
												class_of(expr) == class_of(constant))))
		return NULL;
	comparison = ms_comparison(op->opno);
	if (comparison == CMP_NONE || comparison == CMP_NE)
		return NULL;
	if (side == 1)
		comparison = ms_commute(comparison);

	expr = IS_MOMENT_CLASS(class_of(expr)) ?
			   range_of_moment(&range, comparison, expr, constant) :
			   range_of_call(&range, comparison, expr, constant);
	while (expr != NULL && !IsA(expr, Var))
	{
		if ((range.low != NO_LOW && !is_ordinary(range.low)) ||
			(range.high != NO_HIGH && !is_ordinary(range.high)))
			return NULL;
		expr = IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg :
										undo_call(&range, expr);
	}
	if (expr == NULL)
		return NULL;

	if (range.low != NO_LOW)
		conditions =
			lappend(conditions, bound(expr, BTGreaterEqualStrategyNumber, range.low));
	if (range.high != NO_HIGH)
		conditions =
			lappend(conditions, bound(expr, BTLessEqualStrategyNumber, range.high));
	return (Node *) make_ands_explicit(range.exact ? conditions :
													 lappend(conditions, op));
}

Node *
ms_time_ranges(Node *node, void *)
{
	Node *range = NULL;

	if (node == NULL || IsA(node, Const) || IsA(node, Var))
		return node;
	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
		range = as_range((OpExpr *) node);
	return range != NULL ? range : expression_tree_mutator(node, ms_time_ranges, NULL);
}
