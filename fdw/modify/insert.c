/*
 * insert.c
 *		Routes new rows, and writes them into multi-row INSERTs.
 *
 * A row can be written only once its shard is open.  To open shards many at a
 * time, rows for those that are not wait until enough have gathered.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/copy.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "fdw/modify/modify.h"
#include "fdw/modify/value.h"

#define MOST_WAITING_BYTES ((Size) 256 * 1024)

/* MySQL lists up to 1024 warnings, and each row that it skips has one. */
#define MOST_SKIPPABLE_ROWS 1000

typedef struct WaitingRow
{
	int shard;
	HeapTuple tuple;
} WaitingRow;

static const char *
insert_head(Modify *modify, int shard)
{
	const char *loose_index = ms_layout(modify->table, shard)->loose_index;
	const char *separator = "";
	StringInfoData sql;

	if (modify->skips_duplicates && loose_index != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("ON CONFLICT DO NOTHING is not supported on shard %s",
				   ms_shard_name(modify->table, shard)),
			errdetail("Its unique index \"%s\" takes different strings for equal, so "
					  "rows that are no duplicates would be dropped.",
					  loose_index),
			errhint("Use WHERE NOT EXISTS, or index whole columns of a collation "
					"such as utf8mb4_0900_bin or utf8mb4_nopad_bin."));

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT %sINTO %s (",
					 modify->skips_duplicates ? "IGNORE " : "",
					 ms_shard_sql(modify->table, shard));
	foreach_member(attnum, ms_stored_attnums(modify->table))
	{
		appendStringInfo(&sql, "%s%s", separator,
						 modify->table->columns[attnum - 1].quoted);
		separator = ", ";
	}
	appendStringInfoString(&sql, ") VALUES ");
	return MemoryContextStrdup(modify->estate->es_query_cxt, sql.data);
}

/* Where NULL could only be an error, MySQL may have a value of its own to give. */
static bool
takes_default(const Modify *modify, const StoredColumn *column, AttrNumber attnum)
{
	TupleDesc declared = RelationGetDescr(modify->relation->ri_RelationDesc);

	if (column->generated)
		return true;

	/* Each copy would come up with another. */
	if (modify->table->routing->broadcast)
		return false;
	return column->auto_increment ||
		   (column->has_default && !bms_is_member(attnum, modify->assigned) &&
			(column->not_null || TupleDescAttr(declared, attnum - 1)->attnotnull));
}

/* Unless literals is NULL, it gets those that are known, by their columns' position. */
static void
write_row(Modify *modify, int shard, const Datum *values, const bool *isnull,
		  char **literals)
{
	const Layout *layout = ms_layout(modify->table, shard);
	const Bitmapset *attnums = ms_stored_attnums(modify->table);
	StringInfo row = &modify->row;
	Frame frame = {modify->heads[shard], ",", "", INT_MAX, TALLY_EACH};

	resetStringInfo(row);
	appendStringInfoCharMacro(row, '(');
	foreach_member(attnum, attnums)
	{
		const StoredColumn *column = layout->by_attnum[attnum - 1];
		int start;

		if (row->len > 1)
			appendStringInfoCharMacro(row, ',');
		start = row->len;
		if (isnull[attnum - 1] && takes_default(modify, column, (AttrNumber) attnum))
		{
			appendStringInfoString(row, column->auto_increment ? "NULL" : "DEFAULT");
			continue;
		}
		if (isnull[attnum - 1])
			ms_check_not_null(modify->relation->ri_RelationDesc, (AttrNumber) attnum);
		ms_append_value(row, modify->table, shard, (AttrNumber) attnum,
						values[attnum - 1], isnull[attnum - 1]);
		if (literals != NULL)
			literals[column->position] = pstrdup(row->data + start);
	}
	appendStringInfoCharMacro(row, ')');

	if (frame.head == NULL)
		frame.head = modify->heads[shard] = insert_head(modify, shard);
	if (modify->skips_duplicates)
	{
		frame.max_items = MOST_SKIPPABLE_ROWS;
		frame.tally = TALLY_BUT_DUPLICATES;
	}
	ms_outbox_add(modify->outbox, shard, &frame, row->data, row->len);
}

void
ms_admit_waiting_rows(Modify *modify)
{
	TupleDesc columns = RelationGetDescr(modify->relation->ri_RelationDesc);
	Bitmapset *shards = NULL;
	MemoryContext caller;
	Datum *values;
	bool *isnull;

	if (modify->waiting == NIL)
		return;
	caller = MemoryContextSwitchTo(modify->waiting_memory);
	values = palloc(columns->natts * sizeof(Datum));
	isnull = palloc(columns->natts * sizeof(bool));
	foreach_ptr(WaitingRow, row, modify->waiting)
		shards = bms_add_member(shards, row->shard);
	ms_open_shards(modify->session, modify->table, shards);

	MemoryContextSwitchTo(modify->row_memory);
	foreach_ptr(WaitingRow, row, modify->waiting)
	{
		heap_deform_tuple(row->tuple, columns, values, isnull);
		write_row(modify, row->shard, values, isnull, NULL);
		MemoryContextReset(modify->row_memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(modify->waiting_memory);
	modify->waiting = NIL;
	modify->waiting_bytes = 0;
}

static void
make_wait(Modify *modify, int shard, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(modify->waiting_memory);
	WaitingRow *row = palloc(sizeof(WaitingRow));

	*row = (WaitingRow){shard, ExecCopySlotHeapTuple(slot)};
	modify->waiting = lappend(modify->waiting, row);
	modify->waiting_bytes += HEAPTUPLESIZE + row->tuple->t_len;
	MemoryContextSwitchTo(caller);
}

static char **
no_literals(const Modify *modify, int shard)
{
	return palloc0(list_length(ms_layout(modify->table, shard)->columns) *
				   sizeof(char *));
}

static bool
insert_now(Modify *modify, const Bitmapset *shards, TupleTableSlot *slot,
		   char **literals)
{
	int first = bms_next_member(shards, -1);
	uint64 skipped = modify->outbox->skipped;

	foreach_member(shard, shards)
		write_row(modify, shard, slot->tts_values, slot->tts_isnull,
				  shard == first ? literals : NULL);

	if (modify->reads_back)
		ms_return_row(modify, first, literals, slot);
	else
		ms_outbox_flush(modify->outbox);
	return modify->outbox->skipped == skipped;
}

static bool
lacks_key(const Layout *layout, const TupleTableSlot *slot)
{
	foreach_ptr(StoredColumn, column, layout->key)
	{
		if (column->attnum == InvalidAttrNumber || slot->tts_isnull[column->attnum - 1])
			return true;
	}
	return false;
}

static bool
insert_with_twin(Modify *modify, int shard, TupleTableSlot *slot)
{
	bool inserted = true;
	char **literals;
	bool alone;

	ms_admit_waiting_rows(modify);
	ms_open_shards(modify->session, modify->table, bms_make_singleton(shard));
	literals = no_literals(modify, shard);

	/* MySQL tells only the first id that its last INSERT has generated. */
	alone = lacks_key(ms_layout(modify->table, shard), slot);
	if (alone)
		ms_outbox_flush(modify->outbox);

	if (modify->immediate)
		inserted = insert_now(modify, bms_make_singleton(shard), slot, literals);
	else
		write_row(modify, shard, slot->tts_values, slot->tts_isnull, literals);
	if (!ms_complete_key(ms_layout(modify->table, shard), literals))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot write a row to both of its shards without its key"),
				errdetail("The table is being resharded."),
				errhint("Give every column of the primary key a value."));
	ms_mirror_row(modify, shard, literals);
	if (alone)
		ms_flush_mirror(modify);
	ms_outbox_send_if_full(modify->outbox);
	return inserted;
}

/* An error here is not about the line that COPY is at, so COPY is not to name it. */
static void
send_earlier_rows(Modify *modify)
{
	ErrorContextCallback *context = error_context_stack;

	if (context != NULL && context->callback == CopyFromErrorCallback)
		error_context_stack = context->previous;
	if (modify->waiting_bytes >= MOST_WAITING_BYTES)
		ms_admit_waiting_rows(modify);
	ms_outbox_send_if_full(modify->outbox);
	error_context_stack = context;
}

bool
ms_insert_row(Modify *modify, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Routing *routing = modify->table->routing;
	int shard = 0;

	slot_getallattrs(slot);
	ms_check_row(modify, slot);
	if (!routing->broadcast)
		shard = ms_route_row(routing, slot->tts_values, slot->tts_isnull);
	if (ms_needs_twin(modify, shard, slot))
		return insert_with_twin(modify, shard, slot);

	if (modify->immediate || routing->broadcast)
	{
		Bitmapset *shards = ms_copies(routing, shard);

		ms_open_shards(modify->session, modify->table, shards);
		if (modify->immediate)
			return insert_now(modify, shards, slot, no_literals(modify, shard));
		foreach_member(copy, shards)
			write_row(modify, copy, slot->tts_values, slot->tts_isnull, NULL);
	}
	else if (modify->waiting == NIL && ms_layout(modify->table, shard) != NULL)
		write_row(modify, shard, slot->tts_values, slot->tts_isnull, NULL);
	else
		make_wait(modify, shard, slot);

	send_earlier_rows(modify);
	return true;
}
