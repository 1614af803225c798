/*
 * invalid_dates.c
 *		Lets an index find the dates that read as NULL.
 *
 * ORDER BY created DESC puts NULLs first, so even its first row depends on
 * whether the table holds a 2024-02-31 or 2024-05-00 anywhere.  In an index,
 * every such date lies between the end of one month and the start of the next.
 * Naming those gaps, for the months that the column is known to span, turns a
 * scan of the whole index into one look for each month.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "fdw/date_span.h"
#include "pushdown/write/writer.h"

static void
append_gap(StringInfo sql, const Fragment *date, int month)
{
	int year = month / MONTHS_PER_YEAR;
	int next = month + 1;
	int scale = date->source->remote.scale;

	appendStringInfo(sql, " OR %s > '%04d-%02d-%02d", date->column, year,
					 month % MONTHS_PER_YEAR + 1,
					 day_tab[isleap(year)][month % MONTHS_PER_YEAR]);
	if (date->source->remote.kind == REMOTE_DATETIME)
		appendStringInfo(sql, " 23:59:59%.*s", scale > 0 ? scale + 1 : 0, ".999999");
	appendStringInfo(sql, "' AND %s < '%04d-%02d-01'", date->column,
					 next / MONTHS_PER_YEAR, next % MONTHS_PER_YEAR + 1);
}

/* Ranges that hold every invalid date of the column; NULL if there is no hint. */
static const char *
ranges_of_invalid_dates(Writer *writer, const Fragment *date)
{
	const WriterTable *table = ms_writer_table(writer, date->var->varno);
	DateSpan *span = ms_date_span(table->table, table->shard, date->var->varattno);
	int end = span->last_month + 1;
	StringInfoData sql;

	writer->shard_specific = true;
	if (!ms_date_span_is_fresh(span))
		writer->stale_spans = lappend(writer->stale_spans, span);
	if (span->last_month == 0)
		return NULL;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s < '%04d-%02d-01'", date->column,
					 span->first_month / MONTHS_PER_YEAR,
					 span->first_month % MONTHS_PER_YEAR + 1);
	for (int month = span->first_month; month < end; month++)
		append_gap(&sql, date, month);
	appendStringInfo(&sql, " OR %s >= '%04d-%02d-01'", date->column,
					 end / MONTHS_PER_YEAR, end % MONTHS_PER_YEAR + 1);
	return sql.data;
}

/* Like ms_null_test(), for a condition by which MySQL is to find rows. */
const char *
ms_null_search(Writer *writer, const Fragment *value)
{
	const char *ranges;

	if (value->valid == NULL || value->column == NULL || !value->source->indexed ||
		writer->planning || !writer->examines_many)
		return ms_null_test(value);

	/* A TIMESTAMP is valid or zero. */
	ranges = value->source->remote.kind == REMOTE_TIMESTAMP ?
				 psprintf("%s < '1970-01-02'", value->column) :
				 ranges_of_invalid_dates(writer, value);
	if (ranges == NULL)
		return ms_null_test(value);
	return psprintf("(%s AND (%s IS NULL OR %s))", ms_null_test(value), value->column,
					ranges);
}
