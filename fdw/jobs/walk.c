/*
 * walk.c
 *		Finds the keys of a shard's next rows.
 *
 * Each step goes on from the last key seen, so it costs the same however far
 * the walk has come, and however sparse the keys are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "fdw/jobs/selection.h"
#include "fdw/jobs/walk.h"
#include "fdw/modify/modify.h"
#include "routing/access.h"
#include "routing/match.h"
#include "routing/move.h"

PG_FUNCTION_INFO_V1(ms_key_columns);
PG_FUNCTION_INFO_V1(ms_sharding_columns);
PG_FUNCTION_INFO_V1(ms_select_next);
PG_FUNCTION_INFO_V1(ms_select_misplaced);
PG_FUNCTION_INFO_V1(ms_share_walked);

/* A stride whose statement is under way. */
typedef struct Leg
{
	Stride *stride;
	const Layout *layout;
	KeyReader *keys; /* for the test, if there is one */
	RemoteResult *result;
} Leg;

KeyReader *
ms_key_reader(LogicalTable *table, int shard, const Bitmapset *attnums)
{
	Filter *filter = ms_read_filter(table, NULL);
	KeyReader *keys = palloc(sizeof(KeyReader));
	int n = 0;

	*keys = (KeyReader){attnums,
						"",
						palloc(bms_num_members(attnums) * sizeof(Reader)),
						palloc(bms_num_members(attnums) * sizeof(OutputForm)),
						palloc0(table->ncolumns * sizeof(Datum)),
						palloc0(table->ncolumns * sizeof(bool))};
	foreach_member(attnum, attnums)
	{
		const LogicalColumn *column = &table->columns[attnum - 1];

		keys->sql = psprintf(
			"%s, %s", keys->sql,
			ms_column_sql(filter, shard, (AttrNumber) attnum, &keys->forms[n]));
		ms_reader_init(&keys->readers[n++], column->type, column->typmod);
	}
	return keys;
}

void
ms_read_keys(KeyReader *keys, const RemoteResult *result)
{
	int first = result->ncolumns - bms_num_members(keys->attnums);
	int n = 0;

	foreach_member(attnum, keys->attnums)
	{
		keys->values[attnum - 1] =
			ms_read_value(&keys->readers[n], &keys->forms[n], result, first + n,
						  &keys->isnull[attnum - 1]);
		n++;
	}
}

static char *
leg_sql(Filter *filter, const Leg *leg, int most)
{
	const Stride *stride = leg->stride;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s%s FROM %s WHERE %s",
					 ms_fetch_list(leg->layout->key),
					 leg->keys != NULL ? leg->keys->sql : "",
					 ms_shard_sql(filter->writer.tables[0].table, stride->shard),
					 ms_filter_sql(filter, stride->shard));
	if (stride->position != NULL)
		appendStringInfo(&sql, " AND %s", ms_after_key(leg->layout, stride->position));
	if (most > 0)
		appendStringInfo(&sql, " ORDER BY %s LIMIT %d", ms_key_order(leg->layout),
						 most);
	return sql.data;
}

static void
take_row(Leg *leg, int most, const RowTest *test, MemoryContext row_memory)
{
	Stride *stride = leg->stride;
	bool wanted = true;

	if (test != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_memory);

		ms_read_keys(leg->keys, leg->result);
		wanted = test->passes(test->arg, stride->shard, leg->keys->values,
							  leg->keys->isnull);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
	}
	if (wanted)
		stride->keys =
			lappend(stride->keys, ms_row_literals(leg->layout->key, leg->result, 0));
	if (++stride->examined == most)
	{
		stride->position = ms_row_literals(leg->layout->key, leg->result, 0);
		stride->finished = false;
	}
}

void
ms_walk(RemoteSession *session, Filter *filter, List *strides, int most,
		const RowTest *test)
{
	LogicalTable *table = filter->writer.tables[0].table;
	MemoryContext row_memory;
	Bitmapset *shards = NULL;
	RemoteResult *result;
	RemoteBatch *batch;

	foreach_ptr(Stride, stride, strides)
	{
		stride->finished = true;
		if (bms_is_member(stride->shard, filter->shards))
			shards = bms_add_member(shards, stride->shard);
	}
	if (shards == NULL)
		return;
	ms_open_shards(session, table, shards);

	batch = ms_batch_create(session);
	foreach_ptr(Stride, stride, strides)
	{
		Leg *leg;

		if (!bms_is_member(stride->shard, shards))
			continue;
		leg = palloc0(sizeof(Leg));
		leg->stride = stride;
		leg->layout = ms_keyed_layout(table, stride->shard);
		if (test != NULL)
			leg->keys = ms_key_reader(table, stride->shard, test->attnums);
		leg->result =
			ms_ask_shard(batch, table, stride->shard, leg_sql(filter, leg, most));
		leg->result->owner = leg;
	}
	ms_batch_send(batch, BATCH_WRITE);

	row_memory = AllocSetContextCreate(CurrentMemoryContext, "mysql_shard_fdw row",
									   ALLOCSET_SMALL_SIZES);
	while ((result = ms_batch_next(batch)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		take_row(result->owner, most, test, row_memory);
	}
	MemoryContextDelete(row_memory);
	ms_batch_close(batch);
}

/* The first shard's key, as far as the foreign table has its columns. */
Datum
ms_key_columns(PG_FUNCTION_ARGS)
{
	RemoteSession *session;
	LogicalTable *table = ms_open_table(PG_GETARG_OID(0), &session);
	List *attnums = NIL;

	ms_open_shards(session, table, bms_make_singleton(0));
	foreach_ptr(StoredColumn, column, ms_layout(table, 0)->key)
	{
		if (column->attnum != InvalidAttrNumber)
			attnums = lappend_int(attnums, column->attnum);
	}
	ms_session_close(session);
	return ms_column_names(PG_GETARG_OID(0), attnums);
}

Datum
ms_sharding_columns(PG_FUNCTION_ARGS)
{
	List *attnums = NIL;

	ms_lock_for_reading(PG_GETARG_OID(0));
	foreach_member(attnum, ms_sharding_keys(ms_routing_get(PG_GETARG_OID(0))))
		attnums = lappend_int(attnums, attnum);
	return ms_column_names(PG_GETARG_OID(0), attnums);
}

static List *
read_strides(const Routing *routing, FunctionCallInfo fcinfo)
{
	ArrayIterator databases = array_create_iterator(PG_GETARG_ARRAYTYPE_P(2), 0, NULL);
	ArrayIterator names = array_create_iterator(PG_GETARG_ARRAYTYPE_P(3), 0, NULL);
	ArrayIterator positions = array_create_iterator(PG_GETARG_ARRAYTYPE_P(4), 0, NULL);
	NullableDatum database;
	NullableDatum name;
	NullableDatum position;
	List *strides = NIL;

	while (array_iterate(databases, &database.value, &database.isnull) &&
		   array_iterate(names, &name.value, &name.isnull) &&
		   array_iterate(positions, &position.value, &position.isnull))
	{
		const char *table_name = name.isnull ? "" : TextDatumGetCString(name.value);
		Stride *stride = palloc0(sizeof(Stride));

		stride->shard =
			ms_require_shard(routing, DatumGetInt32(database.value), table_name);
		stride->position = position.isnull ? NULL : TextDatumGetCString(position.value);
		strides = lappend(strides, stride);
	}
	return strides;
}

/* Selects the next rows that may pass the filter, and returns a row for each shard. */
Datum
ms_select_next(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	RemoteSession *session;
	LogicalTable *table = ms_open_table(PG_GETARG_OID(0), &session);
	Filter *filter = ms_read_filter(table, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	List *strides = read_strides(table->routing, fcinfo);

	InitMaterializedSRF(fcinfo, 0);
	if (table->routing->broadcast)
		filter->shards = bms_make_singleton(0);
	ms_walk(session, filter, strides, Max(PG_GETARG_INT32(5), 1), NULL);
	ms_select(table, strides, PG_GETARG_BOOL(6));
	ms_session_close(session);

	foreach_ptr(Stride, stride, strides)
	{
		Datum values[] = {Int32GetDatum(list_length(stride->keys)),
						  CStringGetTextDatum(stride->position ? stride->position : ""),
						  BoolGetDatum(stride->finished)};
		bool nulls[] = {false, stride->position == NULL, false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

static bool
is_misplaced(const void *routing, int shard, const Datum *values, const bool *isnull)
{
	return !ms_row_fits(routing, shard, values, isnull);
}

/* Selects the rows on a wrong shard that may pass the filter, and counts them. */
Datum
ms_select_misplaced(PG_FUNCTION_ARGS)
{
	RemoteSession *session;
	LogicalTable *table = ms_open_table(PG_GETARG_OID(0), &session);
	Filter *filter = ms_read_filter(table, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	List *strides = NIL;
	int64 count = 0;

	filter->shards = bms_add_range(NULL, 0, table->routing->nshards - 1);
	ms_open_shards(session, table, filter->shards);
	foreach_member(shard, filter->shards)
	{
		Stride *stride = palloc0(sizeof(Stride));

		stride->shard = shard;
		if (ms_layout(table, shard)->key != NIL)
			strides = lappend(strides, stride);
	}
	ms_walk(session, filter, strides, 0,
			&(RowTest){ms_sharding_keys(table->routing), is_misplaced, table->routing});
	ms_select(table, strides, false);
	ms_session_close(session);

	foreach_ptr(Stride, stride, strides)
		count += list_length(stride->keys);
	PG_RETURN_INT64(count);
}

/* About what part of a shard lies before a position. */
Datum
ms_share_walked(PG_FUNCTION_ARGS)
{
	RemoteSession *session;
	LogicalTable *table = ms_open_table(PG_GETARG_OID(0), &session);
	double share = 0;
	const char *sql;
	int shard;

	if (table->routing->move != NULL)
		table = ms_moving_table(table);
	shard = ms_require_shard(table->routing, PG_GETARG_INT32(1),
							 text_to_cstring(PG_GETARG_TEXT_PP(2)));
	ms_open_shards(session, table, bms_make_singleton(shard));
	sql = ms_share_before_key(ms_keyed_layout(table, shard),
							  text_to_cstring(PG_GETARG_TEXT_PP(3)));
	if (sql != NULL)
	{
		RemoteBatch *batch = ms_batch_create(session);
		RemoteResult *result = ms_ask_shard(
			batch, table, shard,
			psprintf("SELECT %s FROM %s", sql, ms_shard_sql(table, shard)));

		ms_batch_send(batch, BATCH_WRITE);
		if (ms_result_next(result) && result->values[0] != NULL)
			share = strtod(result->values[0], NULL);
		ms_batch_finish(batch);
		ms_batch_close(batch);
	}
	ms_session_close(session);
	PG_RETURN_FLOAT8(Min(Max(share, 0), 1));
}
