/*
 * zone.c
 *		Writes a time zone's offsets as a lookup that needs no tables on MySQL.
 *
 * The transitions come from PostgreSQL's own zone data.  MySQL's INTERVAL()
 * finds the period by binary search, and ELT() picks its offset.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "pushdown/write/writer.h"

/* The calendar repeats after 400 years, and by 2100 so do the rules of all zones. */
#define CYCLE_SECONDS ((int64) 146097 * SECS_PER_DAY)
#define CYCLE_START_YEAR 2100

/* No zone has a transition before the first; a TIMESTAMP lies within the others. */
#define EARLIEST_YEAR 1800
#define FIRST_RECENT_YEAR 1960
#define LAST_RECENT_YEAR 2116

/* Further than any offset, or any two that follow each other, can reach. */
#define NEARBY_SECONDS (2 * SECS_PER_DAY)

typedef struct Transition
{
	pg_time_t time;
	long before; /* seconds east of UTC */
	long after;
} Transition;

static pg_time_t
start_of_year(int year)
{
	return (pg_time_t) (date2j(year, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
}

/* Finds the first transition after a time; if there is none, only sets before. */
static bool
next_transition(const pg_tz *zone, pg_time_t time, Transition *transition)
{
	int before_isdst;
	int after_isdst;
	int found =
		pg_next_dst_boundary(&time, &transition->before, &before_isdst,
							 &transition->time, &transition->after, &after_isdst, zone);

	if (found < 0)
		elog(ERROR, "could not find the transitions of a time zone");
	return found > 0;
}

/* The zone of AT TIME ZONE, looked for in the same order; NULL if it is no plain zone.
 */
const pg_tz *
ms_named_zone(const Const *name)
{
	char *spelling;
	pg_tz *zone;
	int offset;
	int type = DYNTZ;

	if (name->consttype == INTERVALOID)
	{
		const Interval *span = DatumGetIntervalP(name->constvalue);

		if (span->month != 0 || span->day != 0 || span->time <= -USECS_PER_DAY ||
			span->time >= USECS_PER_DAY)
			return NULL;
		return pg_tzset_offset(-(long) (span->time / USECS_PER_SEC));
	}

	spelling = TextDatumGetCString(name->constvalue);
	ms_decode_zone_abbreviation(
		downcase_truncate_identifier(spelling, (int) strlen(spelling), false), &type,
		&offset, &zone);
	switch (type)
	{
		case TZ:
		case DTZ:
			return pg_tzset_offset(-offset);
		case DYNTZ:
			return NULL;
		default:
			return pg_tzset(spelling);
	}
}

/* The extremes of the offsets, in microseconds, within two days of a time. */
void
ms_zone_offsets_near(const pg_tz *zone, int64 ticks, int64 *least, int64 *greatest)
{
	pg_time_t time = (ticks - TICKS_AT_UNIX_EPOCH) / USECS_PER_SEC;
	Transition transition;
	bool found = next_transition(zone, time - NEARBY_SECONDS, &transition);

	*least = *greatest = transition.before * USECS_PER_SEC;
	while (found && transition.time <= time + NEARBY_SECONDS)
	{
		*least = Min(*least, transition.after * USECS_PER_SEC);
		*greatest = Max(*greatest, transition.after * USECS_PER_SEC);
		found = next_transition(zone, transition.time, &transition);
	}
}

static bool
skips_midnight(const Transition *transition)
{
	pg_time_t gap_start = transition->time + transition->before;
	pg_time_t until_midnight = (SECS_PER_DAY - gap_start % SECS_PER_DAY) % SECS_PER_DAY;

	return until_midnight < transition->after - transition->before;
}

static void
add_period(StringInfo starts, StringInfo values, pg_time_t start, long value)
{
	appendStringInfo(starts, "," INT64_FORMAT, (int64) start);
	appendStringInfo(values, ",%ld", value);
}

/*
 * An expression for the microseconds that the lookup gives at these ticks.
 * Like PostgreSQL, it reads a skipped wall-clock time with the offset before
 * the transition, and a repeated one with the offset after it.  Without a zone
 * it is a stand-in for the planner.
 */
const char *
ms_zone_lookup(const pg_tz *zone, ZoneLookup lookup, const char *ticks, bool recent)
{
	pg_time_t cycle_start = start_of_year(CYCLE_START_YEAR);
	pg_time_t end = recent ? start_of_year(LAST_RECENT_YEAR) :
							 cycle_start + CYCLE_SECONDS + NEARBY_SECONDS;
	const char *seconds;
	StringInfoData starts;
	StringInfoData values;
	Transition transition;
	bool found;
	long first;

	if (zone == NULL)
		return psprintf("%c%s%s", ZONE_MARK, ticks, recent ? "" : ticks);

	found = next_transition(
		zone, start_of_year(recent ? FIRST_RECENT_YEAR : EARLIEST_YEAR), &transition);
	first = lookup == GAP_AT_WALL_CLOCK || lookup == GAP_AT_MIDNIGHT ?
				0 :
				transition.before;

	initStringInfo(&starts);
	initStringInfo(&values);
	for (; found && transition.time < end;
		 found = next_transition(zone, transition.time, &transition))
	{
		if (lookup == OFFSET_AT_INSTANT)
			add_period(&starts, &values, transition.time, transition.after);
		else if (lookup == OFFSET_AT_WALL_CLOCK)
			add_period(&starts, &values, transition.time + transition.after,
					   transition.after);
		else if (lookup == GAP_AT_MIDNIGHT ? skips_midnight(&transition) :
											 transition.after > transition.before)
		{
			add_period(&starts, &values, transition.time + transition.before,
					   transition.after - transition.before);
			add_period(&starts, &values, transition.time + transition.after, 0);
		}
	}
	if (starts.len == 0)
		return psprintf(INT64_FORMAT, first * USECS_PER_SEC);

	seconds = psprintf("(%s DIV 1000000 - " INT64_FORMAT ")", ticks,
					   TICKS_AT_UNIX_EPOCH / USECS_PER_SEC);
	if (found && !recent)
		seconds = psprintf("LEAST(%1$s, %2$lld + (%1$s - %2$lld) %% %3$lld)", seconds,
						   (long long) cycle_start, (long long) CYCLE_SECONDS);
	return psprintf("CAST(ELT(INTERVAL(%s%s) + 1,%ld%s) AS SIGNED) * 1000000", seconds,
					starts.data, first, values.data);
}
