/*
 * date_span.c
 *		Learns which months a shard's date column mostly lies in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"

#include "fdw/compat.h"
#include "fdw/date_span.h"
#include "fdw/remote/quote.h"

#define LIFETIME_USECS USECS_PER_HOUR

/* Each month costs MySQL a look into the index. */
#define MAX_MONTHS 360

DateSpan *
ms_date_span(LogicalTable *table, int shard, AttrNumber attnum)
{
	DateSpan key = {.shard = shard, .attnum = attnum, .table = table};
	DateSpan *span;
	bool found;

	if (table->date_spans == NULL)
	{
		HASHCTL control = {.keysize = offsetof(DateSpan, table),
						   .entrysize = sizeof(DateSpan),
						   .hcxt = table->memory};

		table->date_spans = hash_create("mysql_shard_fdw date spans", 16, &control,
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	span = hash_search(table->date_spans, &key, HASH_ENTER, &found);
	if (!found)
		*span = key;
	return span;
}

bool
ms_date_span_is_fresh(const DateSpan *span)
{
	return span->expires > GetCurrentStatementStartTimestamp();
}

/* Dates that stand for "unknown" or "never" are left out. */
static char *
span_statement(const DateSpan *span, const Shard *shard)
{
	const char *column = span->table->columns[span->attnum - 1].quoted;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT MIN(%1$s), MAX(%1$s) FROM ", column);
	ms_append_table(&sql, shard->db, shard->table_name);
	appendStringInfo(
		&sql, " WHERE %s BETWEEN DATE'1971-01-01' AND CURRENT_DATE + INTERVAL 5 YEAR",
		column);
	return sql.data;
}

static int
month_of(const char *date)
{
	if (date == NULL || strlen(date) < strlen("yyyy-mm"))
		return 0;
	return (int) (strtol(date, NULL, 10) * MONTHS_PER_YEAR +
				  strtol(date + strlen("yyyy-"), NULL, 10) - 1);
}

void
ms_learn_date_spans(RemoteSession *session, List *spans)
{
	RemoteBatch *batch = ms_batch_create(session);
	RemoteResult *result;

	foreach_ptr(DateSpan, span, spans)
	{
		const Shard *shard = &span->table->routing->shards[span->shard];

		ms_batch_add(batch, shard->db, NULL, span_statement(span, shard))->owner = span;
	}
	ms_batch_send(batch, BATCH_METADATA);
	while ((result = ms_batch_next(batch)) != NULL)
	{
		DateSpan *span = result->owner;

		span->last_month = month_of(result->values[1]);
		span->first_month =
			Max(month_of(result->values[0]), span->last_month - MAX_MONTHS);
		span->expires = GetCurrentStatementStartTimestamp() + LIFETIME_USECS;
	}
	ms_batch_close(batch);
}
