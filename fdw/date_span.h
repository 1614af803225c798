/*
 * date_span.h
 *		Which months a shard's date column mostly lies in.
 *
 * This is a hint for pushdown/write/invalid_dates.c.  A wrong one costs time
 * but no rows.
 */
#ifndef MS_DATE_SPAN_H
#define MS_DATE_SPAN_H

#include "datatype/timestamp.h"

#include "fdw/table.h"

typedef struct DateSpan
{
	int shard; /* this and attnum are the hash key */
	int attnum;
	LogicalTable *table;
	TimestampTz expires;
	int first_month; /* counted from January of year 0 */
	int last_month;	 /* 0 if the column has no usual dates */
} DateSpan;

/* Unless it is fresh, pass it to ms_learn_date_spans(). */
extern DateSpan *ms_date_span(LogicalTable *table, int shard, AttrNumber attnum);
extern bool ms_date_span_is_fresh(const DateSpan *span);
extern void ms_learn_date_spans(RemoteSession *session, List *spans);

#endif
