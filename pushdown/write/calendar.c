/*
 * calendar.c
 *		Finds the days, months and years of moments.
 *
 * A moment is a date, timestamp or timestamptz.  Once it is shifted or
 * truncated it is held in ticks: MySQL's own date arithmetic gives NULL outside
 * the years 1 to 9999, and integers are exact everywhere.
 *
 * These work on a fragment's SQL as if every date were valid, and hand its
 * test of validity on to the result, so that the test is written once.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "pushdown/write/writer.h"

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

Fragment *
ms_ticks_fragment(const Fragment *from, ValueClass class, const char *sql)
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
		return ms_ticks_fragment(
			moment, moment->class,
			psprintf("(UNIX_TIMESTAMP(%s) * 1000000 + " INT64_FORMAT ")", sql,
					 TICKS_AT_UNIX_EPOCH));
	return ms_ticks_fragment(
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

const char *
ms_rough_day(const Fragment *moment)
{
	return moment->rough_day != NULL ? moment->rough_day : julian_day(moment);
}

/* A DATE that agrees with the moment in everything but the year. */
const char *
ms_calendar_date(const Fragment *moment)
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
		return year_of_date(ms_calendar_date(moment), unit);

	/* Any number of cycles will do that brings the date near the year 2000. */
	cycles = psprintf("(%s DIV %d - %d)", ms_rough_day(moment), CYCLE_DAYS,
					  CYCLES_BEFORE_2000);
	date = psprintf("FROM_DAYS(%s - %s * %d - %d)", julian_day(moment), cycles,
					CYCLE_DAYS, JULIAN_AT_MYSQL_EPOCH);

	/* There is no year 0, and halves are rounded away from it. */
	return psprintf("CAST(ROUND(%s + %s * 400 - 0.5) AS SIGNED)",
					year_of_date(date, unit), cycles);
}

/* Truncates a date or timestamp. */
Fragment *
ms_truncate_moment(Writer *writer, Fragment *moment, int unit)
{
	const char *date = ms_calendar_date(moment);
	const char *days_past;

	if (unit == DTK_DAY)
		return ms_ticks_fragment(
			moment, moment->class,
			psprintf("(%s * " INT64_FORMAT ")", julian_day(moment), USECS_PER_DAY));
	if (ms_usecs_per_unit(unit) > 0)
		return ms_ticks_fragment(moment, moment->class,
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
	return ms_ticks_fragment(moment, moment->class,
							 psprintf("((%s - %s) * " INT64_FORMAT ")",
									  julian_day(moment), days_past, USECS_PER_DAY));
}

/*
 * A number that no two periods share.  Unlike their start it computes the moment
 * only once, which counts if that takes a look at a zone's offsets.
 */
Fragment *
ms_period_label(Writer *writer, Fragment *local, int unit)
{
	const char *sql;

	if (!local->ticks || (unit != DTK_MONTH && unit != DTK_QUARTER && unit != DTK_YEAR))
		return ms_truncate_moment(writer, local, unit);
	sql = psprintf("EXTRACT(%s FROM %s)", unit == DTK_YEAR ? "YEAR" : "YEAR_MONTH",
				   ms_calendar_date(local));
	if (unit == DTK_QUARTER)
		sql = psprintf("PERIOD_DIFF(%s, 100001) DIV 3", sql);

	/* This tells one cycle of the calendar from the next. */
	if (!local->recent)
		sql = psprintf("%s + %s DIV %d * 1000000", sql, ms_rough_day(local),
					   CYCLE_DAYS / 2);
	sql = psprintf("(%s)", sql);
	return ms_derive(local, CLASS_INTEGER, sql);
}

/* A field that is a whole number, or NULL. */
const char *
ms_whole_field(const Fragment *local, int unit)
{
	const char *date = ms_calendar_date(local);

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
