/*
 * datetime.c
 *		Rewrites of date_trunc, extract, time zones and arithmetic on moments.
 *
 * They build on calendar.c, and like it leave the test of validity to the end.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "pushdown/write/writer.h"

/* With the limit on nesting, these keep ticks positive and "recent" true. */
#define MAX_SHIFT_DAYS 15000
#define MAX_RECENT_SHIFT_DAYS 31

/* From 2386 BC to the year 276,000, which leaves room for shifts at both ends. */
#define FIRST_UNIX_SECOND (-(1LL << 37))
#define UNIX_SECONDS_BITS 43
#define UNIX_SECONDS (1LL << UNIX_SECONDS_BITS)

/*
 * MariaDB copies conditions into a UNION's branches, and a copy of INTERVAL() reads
 * the wrong row.  It copies none that has RAND() in it.
 */
static const char *
kept_out_of_unions(const Writer *writer, const char *number)
{
	for (int i = 0; i < writer->ntables; i++)
	{
		if (!writer->tables[i].one_shard && writer->flavor == FLAVOR_MARIADB)
			return psprintf("(%s + (RAND() < 0))", number);
	}
	return number;
}

static Fragment *
shift_by_zone(Writer *writer, Fragment *moment, ValueClass class, const pg_tz *zone,
			  ZoneLookup lookup)
{
	const char *ticks = ms_in_ticks(writer, moment)->sql;
	const char *offset =
		ms_zone_lookup(writer->planning ? NULL : zone, lookup,
					   kept_out_of_unions(writer, ticks), moment->recent);
	Fragment *result = ms_derive(moment, class, moment->sql);

	result->ticks = moment->ticks;
	result->rough_day = ms_rough_day(moment);
	if (strcmp(offset, "0") != 0)
	{
		result->ticks = true;
		result->sql = psprintf("(%s %c %s)", ticks,
							   lookup == OFFSET_AT_WALL_CLOCK ? '-' : '+', offset);
	}
	return result;
}

/* The date and time that a zone's clocks show; others than instants are that. */
Fragment *
ms_wall_clock(Writer *writer, Fragment *moment, const pg_tz *zone)
{
	Fragment *result;

	if (moment->class != CLASS_INSTANT)
		return moment;
	if (moment->wall_clock == NULL || moment->zone != zone || writer->planning)
		return shift_by_zone(writer, moment, CLASS_TIMESTAMP, zone, OFFSET_AT_INSTANT);

	/* Going there and back changes only the times that the zone skips. */
	result = ms_derive(moment->wall_clock, CLASS_TIMESTAMP, moment->wall_clock->sql);
	result->ticks = moment->wall_clock->ticks;
	result->rough_day = moment->rough_day;
	return shift_by_zone(writer, result, CLASS_TIMESTAMP, zone,
						 moment->wall_clock->class == CLASS_DATE ? GAP_AT_MIDNIGHT :
																   GAP_AT_WALL_CLOCK);
}

Fragment *
ms_instant(Writer *writer, Fragment *moment, const pg_tz *zone)
{
	Fragment *result =
		shift_by_zone(writer, moment, CLASS_INSTANT, zone, OFFSET_AT_WALL_CLOCK);

	result->wall_clock = moment;
	result->zone = zone;
	return result;
}

/* The zone named by the nth argument; without one, the session's. */
static const pg_tz *
zone_argument(Writer *writer, const Call *call, int n)
{
	const Const *name =
		n < list_length(call->args) ? ms_fixed_argument(writer, call, n) : NULL;
	const pg_tz *zone = name != NULL ? ms_named_zone(name) : session_timezone;

	if (zone == NULL)
		ms_refuse(writer,
				  "a time zone is unknown, or an abbreviation whose meaning varies");
	return zone != NULL ? zone : session_timezone;
}

static int
unit_argument(Writer *writer, const Call *call)
{
	const Const *name = ms_fixed_argument(writer, call, 0);

	return name != NULL ? ms_time_unit(name) : -1;
}

static Fragment *
write_date_trunc(Writer *writer, const Call *call)
{
	int unit = unit_argument(writer, call);
	int64 step = ms_usecs_per_unit(unit);
	Fragment *moment = call->arg[1];
	const pg_tz *zone = zone_argument(writer, call, 2);
	Fragment *local;

	if (moment->class != CLASS_INSTANT)
		return ms_truncate_moment(writer, moment, unit);

	local = ms_wall_clock(writer, moment, zone);
	if (step == 0 || step >= USECS_PER_DAY)
		return ms_instant(writer, ms_truncate_moment(writer, local, unit), zone);

	/* Below a day the offset is kept, so that a repeated hour stays two hours. */
	return ms_ticks_fragment(local, CLASS_INSTANT,
							 psprintf("(%s - %s %% " INT64_FORMAT ")",
									  ms_in_ticks(writer, moment)->sql,
									  ms_in_ticks(writer, local)->sql, step));
}

/* extract gives a numeric, and date_part a double. */
static Fragment *
write_extract(Writer *writer, const Call *call)
{
	int unit = unit_argument(writer, call);
	ValueClass class = ms_value_class(call->type);
	Fragment *moment = call->arg[1];
	bool is_date = moment->class == CLASS_DATE;
	const char *sql;
	Fragment *result;

	if (unit == DTK_EPOCH || (unit == DTK_SECOND && !is_date && class == CLASS_NUMERIC))
	{
		if (unit == DTK_SECOND)
			moment = ms_wall_clock(writer, moment, session_timezone);
		sql = psprintf(
			unit == DTK_EPOCH ? "(%s - %lld)" : "(%s %% %lld)",
			ms_in_ticks(writer, moment)->sql,
			(long long) (unit == DTK_EPOCH ? TICKS_AT_UNIX_EPOCH : USECS_PER_MINUTE));
		result = ms_derive(moment, class,
						   psprintf(class == CLASS_DOUBLE ? "(%s / 1e6)" :
									is_date				  ? "(%s DIV 1000000)" :
															"(%s * 0.000001)",
									sql));
		result->size = MAX_SECONDS;
		result->scale = is_date ? 0 : MAX_TIMESTAMP_PRECISION;
		return result;
	}

	moment = ms_wall_clock(writer, moment, session_timezone);
	sql = ms_whole_field(moment, unit);
	if (sql == NULL)
		return ms_refuse(writer, "%s of this unit has no exact equivalent",
						 call->rewrite->name);
	result = ms_derive(moment, class,
					   class == CLASS_DOUBLE ? psprintf("(%s + 0e0)", sql) : sql);
	result->size = moment->ticks && !moment->recent ? JULIAN_MAXYEAR : 30000;
	result->scale = 0;
	return result;
}

static Fragment *
write_date_cast(Writer *writer, const Call *call)
{
	Fragment *result = ms_truncate_moment(
		writer, ms_wall_clock(writer, call->arg[0], session_timezone), DTK_DAY);

	result->class = CLASS_DATE;
	return result;
}

static Fragment *
write_time_cast(Writer *writer, const Call *call)
{
	const Fragment *local = ms_wall_clock(writer, call->arg[0], session_timezone);
	const char *sql =
		local->ticks ?
			psprintf("TIMESTAMP'2000-01-01 00:00:00' + INTERVAL %s %% " INT64_FORMAT
					 " MICROSECOND",
					 local->sql, USECS_PER_DAY) :
			local->sql;
	Fragment *result =
		ms_derive(local, CLASS_TIME, psprintf("CAST(%s AS TIME(6))", sql));

	result->scale = MAX_TIME_PRECISION;
	return result;
}

/* A cast between timestamp and timestamptz, or AT TIME ZONE. */
static Fragment *
write_zone_change(Writer *writer, const Call *call)
{
	Fragment *moment = call->arg[list_length(call->args) - 1];
	const pg_tz *zone =
		zone_argument(writer, call, list_length(call->args) == 2 ? 0 : 1);

	return moment->class == CLASS_INSTANT ? ms_wall_clock(writer, moment, zone) :
											ms_instant(writer, moment, zone);
}

static Fragment *
add_usecs(Writer *writer, Fragment *moment, ValueClass class, int64 usecs)
{
	Fragment *result = ms_ticks_fragment(
		moment, class,
		psprintf("(%s + " INT64_FORMAT ")", ms_in_ticks(writer, moment)->sql, usecs));

	result->recent &= llabs(usecs) <= MAX_RECENT_SHIFT_DAYS * USECS_PER_DAY;
	return result;
}

/* Both clamp to the end of a shorter month. */
static Fragment *
add_months(Writer *writer, Fragment *local, int months)
{
	const Fragment *start = ms_in_ticks(writer, local);
	Fragment *result = ms_ticks_fragment(
		start, CLASS_TIMESTAMP,
		psprintf("(%1$s + DATEDIFF(%2$s + INTERVAL %3$d MONTH, %2$s) * %4$lld)",
				 start->sql, ms_calendar_date(start), months,
				 (long long) USECS_PER_DAY));

	result->recent = false;
	return result;
}

/* A moment plus or minus a constant: an interval, or for a date a number of days. */
static Fragment *
write_shift(Writer *writer, const Call *call)
{
	const Const *amount = ms_fixed_argument(writer, call, 1);
	int sign = call->rewrite->name[0] == '-' ? -1 : 1;
	ValueClass class = ms_value_class(call->type);
	Fragment *moment = call->arg[0];
	Interval span = {};

	if (amount == NULL)
		return moment;
	if (class == CLASS_DATE)
		span.day = DatumGetInt32(amount->constvalue);
	else
		span = *DatumGetIntervalP(amount->constvalue);
	if (fabs((double) span.month) * DAYS_PER_MONTH + fabs((double) span.day) +
			fabs((double) span.time / USECS_PER_DAY) >
		MAX_SHIFT_DAYS)
		return ms_refuse(writer, "a time is shifted by over 40 years");

	if (span.month != 0)
	{
		moment = add_months(writer, ms_wall_clock(writer, moment, session_timezone),
							sign * span.month);
		if (class == CLASS_INSTANT)
			moment = ms_instant(writer, moment, session_timezone);
		if (span.day == 0 && span.time == 0)
			return moment;
	}

	/* The days of a timestamptz are those of the wall clock. */
	if (class == CLASS_INSTANT && span.day != 0)
	{
		moment = add_usecs(writer, ms_wall_clock(writer, moment, session_timezone),
						   CLASS_TIMESTAMP, (int64) sign * span.day * USECS_PER_DAY);
		moment = ms_instant(writer, moment, session_timezone);
		if (span.time == 0)
			return moment;
		span.day = 0;
	}
	return add_usecs(writer, moment, class,
					 sign * (span.day * USECS_PER_DAY + span.time));
}

static Fragment *
write_date_bin(Writer *writer, const Call *call)
{
	const Const *stride = ms_fixed_argument(writer, call, 0);
	const Const *origin = ms_fixed_argument(writer, call, 2);
	const Interval *span =
		stride != NULL ? DatumGetIntervalP(stride->constvalue) : NULL;
	Fragment *result;
	int64 step;

	if (span == NULL || origin == NULL || call->arg[2]->sql == NULL ||
		span->month != 0 || span->day < 0 || span->time < 0 ||
		span->day + span->time / USECS_PER_DAY > MAX_SHIFT_DAYS ||
		(step = span->day * USECS_PER_DAY + span->time) == 0)
		return ms_refuse(writer, "this date_bin has no exact equivalent");
	result = ms_ticks_fragment(
		call->arg[1], call->arg[1]->class,
		psprintf("((%1$s - %2$lld) DIV %3$lld * %3$lld + %2$lld)",
				 ms_in_ticks(writer, call->arg[1])->sql,
				 (long long) (ms_constant_ticks(origin) % step), (long long) step));
	result->recent &= step <= MAX_RECENT_SHIFT_DAYS * USECS_PER_DAY;
	return result;
}

/* Overflows unless the count is one of the Unix seconds that ticks have room for. */
static const char *
checked_seconds(const char *count)
{
	return psprintf("((%1$s - %2$lld) * %3$lld DIV %3$lld + %2$lld)", count,
					FIRST_UNIX_SECOND + UNIX_SECONDS / 2,
					1LL << (64 - UNIX_SECONDS_BITS));
}

/*
 * The moment that lies an integer's worth of seconds after 1970.  PostgreSQL
 * counts the microseconds from an origin in a double, which rounds distant ones.
 */
static Fragment *
from_unix_seconds(Writer *writer, ValueClass class, int origin_day, Expr *seconds)
{
	List *args;
	const char *cast = ms_builtin_call(seconds, &args);
	const char *sql;
	Fragment *count;
	Fragment *result;

	if (cast == NULL || strcmp(cast, "float8") != 0 ||
		ms_value_class(exprType(linitial(args))) != CLASS_INTEGER)
		return ms_refuse(writer, "a number of seconds is not an integer");
	count = ms_write(writer, linitial(args));
	if (count->size <= -FIRST_UNIX_SECOND)
		sql = psprintf("(%s * 1000000 + " INT64_FORMAT ")", count->sql,
					   TICKS_AT_UNIX_EPOCH);
	else
	{
		sql = psprintf("(CAST((%s - %d) * 1e6 AS SIGNED) + " INT64_FORMAT ")",
					   checked_seconds(count->sql),
					   (origin_day - UNIX_EPOCH_JDATE) * SECS_PER_DAY,
					   origin_day * USECS_PER_DAY);
		writer->may_raise = true;
	}
	result = ms_ticks_fragment(count, class, sql);
	result->recent = false;
	return result;
}

static Fragment *
write_to_timestamp(Writer *writer, const Call *call)
{
	return from_unix_seconds(writer, CLASS_INSTANT, POSTGRES_EPOCH_JDATE,
							 linitial(call->args));
}

/* n * interval '1 second' has no SQL of its own; only write_addition() uses it. */
static Fragment *
write_seconds(Writer *writer, const Call *call)
{
	const Const *unit = ms_fixed_argument(writer, call, 1);
	const Interval *span = unit != NULL ? DatumGetIntervalP(unit->constvalue) : NULL;

	if (span == NULL || span->month != 0 || span->day != 0 ||
		span->time != USECS_PER_SEC)
		return ms_refuse(writer, "an interval is multiplied");
	return ms_fragment(CLASS_OTHER, NULL);
}

/* Also timestamp 'epoch' + n * interval '1 second'. */
static Fragment *
write_addition(Writer *writer, const Call *call)
{
	const Fragment *start = call->arg[0];

	if (call->arg[1]->class != CLASS_OTHER)
		return write_shift(writer, call);
	if (start->constant == NULL ||
		ms_constant_ticks(start->constant) != TICKS_AT_UNIX_EPOCH)
		return ms_refuse(writer, "seconds are added to another time than the epoch");
	return from_unix_seconds(writer, start->class, UNIX_EPOCH_JDATE,
							 linitial(lsecond_node(OpExpr, call->args)->args));
}

const Rewrite ms_datetime_rewrites[] = {{"date_trunc", "ts", write_date_trunc},
										{"date_trunc", "tz", write_date_trunc},
										{"date_trunc", "tzt", write_date_trunc},
										{"date_bin", "vss", write_date_bin},
										{"date_bin", "vzz", write_date_bin},
										{"to_char", "st", ms_write_to_char},
										{"to_char", "zt", ms_write_to_char},
										{"extract", "td", write_extract},
										{"extract", "ts", write_extract},
										{"extract", "tz", write_extract},
										{"date_part", "ts", write_extract},
										{"date_part", "tz", write_extract},
										{"date", "s", write_date_cast},
										{"date", "z", write_date_cast},
										{"time", "s", write_time_cast},
										{"time", "z", write_time_cast},
										{"timestamp", "d", ms_write_relabel},
										{"timestamp", "z", write_zone_change},
										{"timestamptz", "d", write_zone_change},
										{"timestamptz", "s", write_zone_change},
										{"timezone", "ts", write_zone_change},
										{"timezone", "tz", write_zone_change},
										{"timezone", "vs", write_zone_change},
										{"timezone", "vz", write_zone_change},
										{"to_timestamp", "f", write_to_timestamp},
										{"*", "fv", write_seconds},
										{"+", "sv", write_addition},
										{"+", "zv", write_addition},
										{"+", "dv", write_shift},
										{"+", "di", write_shift},
										{"-", "sv", write_shift},
										{"-", "zv", write_shift},
										{"-", "dv", write_shift},
										{"-", "di", write_shift},

										{NULL}};
