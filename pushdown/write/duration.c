/*
 * duration.c
 *		Rewrites of the time between two moments.
 *
 * Such an interval is held in ticks, here a plain count of microseconds.  It has
 * no months, and PostgreSQL puts each whole 24 hours into its days.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "pushdown/write/writer.h"

static Fragment *
write_difference(Writer *writer, const Call *call)
{
	Fragment *end = call->arg[0];
	Fragment *start = call->arg[1];
	Fragment *result =
		ms_fragment(CLASS_INTERVAL,
					end->ticks || start->ticks ?
						psprintf("(%s - %s)", ms_sql(writer, ms_in_ticks(writer, end)),
								 ms_sql(writer, ms_in_ticks(writer, start))) :
						ms_expand(writer, "TIMESTAMPDIFF(MICROSECOND, $2, $1)", call));

	result->ticks = true;
	return result;
}

static Fragment *
write_days_between(Writer *writer, const Call *call)
{
	Fragment *result = ms_fragment(
		CLASS_INTEGER, psprintf("(%s DIV " INT64_FORMAT ")",
								write_difference(writer, call)->sql, USECS_PER_DAY));

	result->size = MAX_SECONDS / SECS_PER_DAY;
	return result;
}

/* extract gives a numeric, and date_part a double. */
static Fragment *
write_extract(Writer *writer, const Call *call)
{
	const Const *name = ms_fixed_argument(writer, call, 0);
	int unit = name != NULL && call->arg[1]->ticks ? ms_time_unit(name) : -1;
	Fragment *result = ms_fragment(ms_value_class(call->type), NULL);
	const char *usecs = call->arg[1]->sql;

	if (unit == DTK_EPOCH && result->class == CLASS_NUMERIC)
	{
		result->sql = psprintf("(%s * 0.000001)", usecs);
		result->scale = MAX_INTERVAL_PRECISION;
		result->size = MAX_SECONDS;
	}
	else if (unit == DTK_EPOCH)
		result->sql = psprintf("(%1$s %% %2$lld / 1e6 + %1$s DIV %2$lld * %3$de0)",
							   usecs, (long long) USECS_PER_DAY, SECS_PER_DAY);
	else if (unit == DTK_DAY || unit == DTK_HOUR || unit == DTK_MINUTE)
	{
		result->sql =
			psprintf("(%s DIV " INT64_FORMAT "%s%s)", usecs, ms_usecs_per_unit(unit),
					 unit == DTK_DAY  ? "" :
					 unit == DTK_HOUR ? " % 24" :
										" % 60",
					 result->class == CLASS_DOUBLE ? " + 0e0" : "");
		result->size = MAX_SECONDS / SECS_PER_DAY;
	}
	else
		return ms_refuse(writer, "this %s of an interval has no exact equivalent",
						 call->rewrite->name);
	return result;
}

const Rewrite ms_duration_rewrites[] = {
	{"-", "ss", write_difference},		{"-", "zz", write_difference},
	{"-", "dd", write_days_between},	{"extract", "tv", write_extract},
	{"date_part", "tv", write_extract}, {NULL}};
