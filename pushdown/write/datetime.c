/*
 * datetime.c
 *		Rewrites of date_trunc, extract, time zones and arithmetic on moments.
 *
 * A moment is a date, timestamp or timestamptz.  Once it is shifted or
 * truncated it is held in ticks: MySQL's own date arithmetic gives NULL outside
 * the years 1 to 9999, and integers are exact everywhere.
 *
 * These work on a fragment's SQL as if every date were valid, and hand its
 * test of validity on to the result, so that the test is written once.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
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

/* The Julian day is this much more than TO_DAYS(). */
#define JULIAN_AT_MYSQL_EPOCH 1'721'060

/* The calendar repeats after this many days, which are 400 years. */
#define CYCLE_DAYS 146'097

/* So many of them reach back beyond Julian day 0. */
#define CYCLES_BEFORE_2000 17

/* A unit of date_trunc or extract as one of DTK_*, or -1. */
int
ms_time_unit(const Const *name)
{
	text *string = DatumGetTextPP(name->constvalue);
	char *lower = downcase_truncate_identifier(VARDATA_ANY(string),
											   VARSIZE_ANY_EXHDR(string), false);
	int unit;
	int type = DecodeUnits(0, lower, &unit);

	if (type == UNKNOWN_FIELD)
		type = DecodeSpecial(0, lower, &unit);
	return type == UNITS || (type == RESERV && unit == DTK_EPOCH) ? unit : -1;
}

static Fragment *
ticks_fragment(const Fragment *from, ValueClass class, const char *sql)
{
	Fragment *fragment = ms_derive(from, class, sql);

	fragment->ticks = true;
	return fragment;
}

Fragment *
ms_in_ticks(Writer *writer, Fragment *moment)
{
	const char *sql = moment->valid != NULL ? moment->sql : ms_sql(writer, moment);

	if (moment->ticks)
		return moment;
	if (moment->class == CLASS_INTERVAL)
		return ms_refuse(writer, "a TIME is mixed with a difference of timestamps");

	/* This is how a TIMESTAMP is stored, so MySQL need not find its date. */
	if (moment->column != NULL && strcmp(sql, moment->column) == 0 &&
		moment->source->remote.kind == REMOTE_TIMESTAMP &&
		moment->source->remote.scale == 0)
		return ticks_fragment(moment, moment->class,
							  psprintf("(UNIX_TIMESTAMP(%s) * 1000000 + " INT64_FORMAT
									   ")",
									   sql, TICKS_AT_UNIX_EPOCH));
	return ticks_fragment(
		moment, moment->class,
		psprintf("(TIMESTAMPDIFF(MICROSECOND, DATE'2000-01-01', %s) + " INT64_FORMAT
				 ")",
				 sql, TICKS_AT_POSTGRES_EPOCH));
}

static const char *
julian_day(const Fragment *moment)
{
	if (moment->ticks)
		return psprintf("(%s DIV " INT64_FORMAT ")", moment->sql, USECS_PER_DAY);
	return psprintf("(TO_DAYS(%s) + %d)", moment->sql, JULIAN_AT_MYSQL_EPOCH);
}

static const char *
rough_day(const Fragment *moment)
{
	return moment->rough_day != NULL ? moment->rough_day : julian_day(moment);
}

/* A DATE that agrees with the moment in everything but the year. */
static const char *
calendar_date(const Fragment *moment)
{
	if (!moment->ticks)
		return moment->sql;
	if (moment->recent)
		return psprintf("FROM_DAYS(%s - %d)", julian_day(moment),
						JULIAN_AT_MYSQL_EPOCH);
	return psprintf("FROM_DAYS((%s + %d) %% %d + %d)", julian_day(moment),
					CYCLES_BEFORE_2000 * CYCLE_DAYS - POSTGRES_EPOCH_JDATE, CYCLE_DAYS,
					POSTGRES_EPOCH_JDATE - JULIAN_AT_MYSQL_EPOCH);
}

static const char *
year_of_date(const char *date, int unit)
{
	return psprintf(unit == DTK_ISOYEAR ? "(YEARWEEK(%s, 3) DIV 100)" :
										  "EXTRACT(YEAR FROM %s)",
					date);
}

static const char *
year_of_moment(const Fragment *moment, int unit)
{
	const char *cycles;
	const char *date;

	if (!moment->ticks || moment->recent)
		return year_of_date(calendar_date(moment), unit);

	/* Any number of cycles will do that brings the date near the year 2000. */
	cycles =
		psprintf("(%s DIV %d - %d)", rough_day(moment), CYCLE_DAYS, CYCLES_BEFORE_2000);
	date = psprintf("FROM_DAYS(%s - %s * %d - %d)", julian_day(moment), cycles,
					CYCLE_DAYS, JULIAN_AT_MYSQL_EPOCH);

	/* There is no year 0, and halves are rounded away from it. */
	return psprintf("CAST(ROUND(%s + %s * 400 - 0.5) AS SIGNED)",
					year_of_date(date, unit), cycles);
}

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
	result->rough_day = rough_day(moment);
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

/* 0 for units whose length varies. */
int64
ms_usecs_per_unit(int unit)
{
	switch (unit)
	{
		case DTK_MICROSEC:
			return 1;
		case DTK_MILLISEC:
			return 1000;
		case DTK_SECOND:
			return USECS_PER_SEC;
		case DTK_MINUTE:
			return USECS_PER_MINUTE;
		case DTK_HOUR:
			return USECS_PER_HOUR;
		case DTK_DAY:
			return USECS_PER_DAY;
		case DTK_WEEK:
			return 7 * USECS_PER_DAY; /* Julian day 0 is a Monday */
		default:
			return 0;
	}
}

/* Truncates a date or timestamp. */
Fragment *
ms_truncate_moment(Writer *writer, Fragment *moment, int unit)
{
	const char *date = calendar_date(moment);
	const char *days_past;

	if (unit == DTK_DAY)
		return ticks_fragment(
			moment, moment->class,
			psprintf("(%s * " INT64_FORMAT ")", julian_day(moment), USECS_PER_DAY));
	if (ms_usecs_per_unit(unit) > 0)
		return ticks_fragment(moment, moment->class,
							  psprintf("(%1$s DIV %2$lld * %2$lld)",
									   ms_in_ticks(writer, moment)->sql,
									   (long long) ms_usecs_per_unit(unit)));

	if (unit == DTK_MONTH)
		days_past = psprintf("(DAYOFMONTH(%s) - 1)", date);
	else if (unit == DTK_YEAR)
		days_past = psprintf("(DAYOFYEAR(%s) - 1)", date);
	else if (unit == DTK_QUARTER)
		days_past = psprintf("DATEDIFF(%1$s, %1$s - INTERVAL DAYOFYEAR(%1$s) - 1 DAY"
							 " + INTERVAL QUARTER(%1$s) - 1 QUARTER)",
							 date);
	else
		return ms_refuse(writer, "date_trunc by this unit has no exact equivalent");
	return ticks_fragment(moment, moment->class,
						  psprintf("((%s - %s) * " INT64_FORMAT ")", julian_day(moment),
								   days_past, USECS_PER_DAY));
}

/*
 * A number that no two periods of the session's wall clock share.  Unlike their
 * start, it takes only one look at the zone's offsets.
 */
Fragment *
ms_period_label(Writer *writer, Fragment *moment, int unit)
{
	Fragment *local = ms_wall_clock(writer, moment, session_timezone);
	const char *sql;

	if (!local->ticks || (unit != DTK_MONTH && unit != DTK_QUARTER && unit != DTK_YEAR))
		return ms_truncate_moment(writer, local, unit);
	sql = psprintf("EXTRACT(%s FROM %s)", unit == DTK_YEAR ? "YEAR" : "YEAR_MONTH",
				   calendar_date(local));
	if (unit == DTK_QUARTER)
		sql = psprintf("PERIOD_DIFF(%s, 100001) DIV 3", sql);

	/* This tells one cycle of the calendar from the next. */
	if (!local->recent)
		sql =
			psprintf("%s + %s DIV %d * 1000000", sql, rough_day(local), CYCLE_DAYS / 2);
	sql = psprintf("(%s)", sql);
	return ms_derive(local, CLASS_INTEGER, sql);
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
	return ticks_fragment(local, CLASS_INSTANT,
						  psprintf("(%s - %s %% " INT64_FORMAT ")",
								   ms_in_ticks(writer, moment)->sql,
								   ms_in_ticks(writer, local)->sql, step));
}

/* A field that is a whole number, or NULL. */
const char *
ms_whole_field(const Fragment *local, int unit)
{
	const char *date = calendar_date(local);

	if (unit == DTK_HOUR || unit == DTK_MINUTE)
	{
		if (local->class == CLASS_DATE)
			return NULL;
		if (!local->ticks)
			return psprintf("EXTRACT(%s FROM %s)", unit == DTK_HOUR ? "HOUR" : "MINUTE",
							date);
		return psprintf("(%s DIV " INT64_FORMAT " %% %d)", local->sql,
						ms_usecs_per_unit(unit),
						unit == DTK_HOUR ? HOURS_PER_DAY : MINS_PER_HOUR);
	}

	switch (unit)
	{
		case DTK_DAY:
			return psprintf("EXTRACT(DAY FROM %s)", date);
		case DTK_MONTH:
			return psprintf("EXTRACT(MONTH FROM %s)", date);
		case DTK_QUARTER:
			return psprintf("EXTRACT(QUARTER FROM %s)", date);
		case DTK_YEAR:
		case DTK_ISOYEAR:
			return year_of_moment(local, unit);
		case DTK_WEEK:
			return psprintf("WEEK(%s, 3)", date);
		case DTK_DOY:
			return psprintf("DAYOFYEAR(%s)", date);
		case DTK_DOW:
			return psprintf("((%s + 1) %% 7)", julian_day(local));
		case DTK_ISODOW:
			return psprintf("(%s %% 7 + 1)", julian_day(local));
		default:
			return NULL;
	}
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
	Fragment *result = ticks_fragment(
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
	Fragment *result = ticks_fragment(
		start, CLASS_TIMESTAMP,
		psprintf("(%1$s + DATEDIFF(%2$s + INTERVAL %3$d MONTH, %2$s) * %4$lld)",
				 start->sql, calendar_date(start), months, (long long) USECS_PER_DAY));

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
	result = ticks_fragment(call->arg[1], call->arg[1]->class,
							psprintf("((%1$s - %2$lld) DIV %3$lld * %3$lld + %2$lld)",
									 ms_in_ticks(writer, call->arg[1])->sql,
									 (long long) (ms_constant_ticks(origin) % step),
									 (long long) step));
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
	result = ticks_fragment(count, class, sql);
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
