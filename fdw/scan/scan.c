/*
 * scan.c
 *		Executes a Foreign Scan: binds, sends, converts and merges.
 *
 * Nothing is pruned or sent until the first row is wanted, as only then are all
 * parameters known, and a scan under LIMIT 0 or a false filter never gets there.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fdw/modify/lock.h"
#include "fdw/scan/scan.h"

/* Under a bare LIMIT, each wave of shards is this many times the one before. */
#define WAVE_GROWTH 4

void
ms_begin_scan(ForeignScanState *node, int eflags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	EState *estate = node->ss.ps.state;
	ShardScan *scan = palloc0(sizeof(ShardScan));
	ShardQuery *query = ms_query_unpack(plan->fdw_private);
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	scan->node = node;
	scan->query = query;
	scan->parameters = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	scan->run_memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw scan", ALLOCSET_DEFAULT_SIZES);
	scan->session = ms_session_open(
		plan->fs_server, OidIsValid(query->userid) ? query->userid : GetUserId(),
		estate->es_snapshot);
	if (eflags & (EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD))
		query->runs_once = false;

	scan->readers = palloc(list_length(query->outputs) * sizeof(Reader));
	scan->destinations = palloc(query->nreturned * sizeof(int));
	foreach_ptr(Node, output, query->outputs)
	{
		int n = foreach_current_index(output);

		ms_reader_init(&scan->readers[n], exprType(output), exprTypmod(output));
		if (n < query->nreturned)
			scan->destinations[n] =
				plan->scan.scanrelid > 0 ? castNode(Var, output)->varattno - 1 : n;
	}

	/* Columns that are not fetched stay NULL throughout. */
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	node->fdw_state = scan;
}

Const *
ms_parameter_value(ShardScan *scan, ExprState *parameter)
{
	Node *expr = (Node *) parameter->expr;
	Const *value = makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
	Datum datum = ExecEvalExprSwitchContext(parameter, scan->node->ss.ps.ps_ExprContext,
											&value->constisnull);

	if (!value->constisnull)
		value->constvalue = value->constlen == -1 ?
								PointerGetDatum(PG_DETOAST_DATUM_COPY(datum)) :
								datumCopy(datum, value->constbyval, value->constlen);
	return value;
}

ShardQuery *
ms_bind_parameters(ShardScan *scan)
{
	List *values = NIL;

	foreach_ptr(ExprState, parameter, scan->parameters)
		values = lappend(values, ms_parameter_value(scan, parameter));
	return ms_query_bind(scan->query, values);
}

int64
ms_rows_wanted(const ShardQuery *query)
{
	const Const *limit = (const Const *) query->limit;
	const Const *offset = (const Const *) query->offset;
	int64 total;

	if (limit == NULL || !IsA(limit, Const) || limit->constisnull ||
		(offset != NULL && !IsA(offset, Const)))
		return NO_LIMIT;
	if (pg_add_s64_overflow(DatumGetInt64(limit->constvalue),
							offset == NULL || offset->constisnull ?
								0 :
								DatumGetInt64(offset->constvalue),
							&total))
		return NO_LIMIT;
	return Max(total, NO_LIMIT);
}

static void
add_to_totals(ShardScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->node->ss.ps.state->es_query_cxt);
	ScanTotals *totals = &scan->totals;
	const RemoteResult *previous = NULL;
	double elapsed_ms = 0;

	foreach_ptr(Statement, statement, scan->fanout->statements)
	{
		const RemoteResult *result = statement->result;

		/* A database runs its statements one after the other. */
		double own_ms =
			result->elapsed_ms - (previous != NULL && previous->db == result->db &&
										  previous->elapsed_ms <= result->elapsed_ms ?
									  previous->elapsed_ms :
									  0);

		if (totals->slowest == NULL || own_ms > totals->slowest_ms)
		{
			totals->slowest = ms_shard_label(result->db, result->table_name);
			totals->slowest_ms = own_ms;
		}
		totals->shards = bms_add_members(totals->shards, statement->unit->shards[0]);
		totals->rows += result->rows;
		totals->bytes += result->bytes;
		elapsed_ms = Max(elapsed_ms, result->elapsed_ms);
		previous = result;
	}
	totals->elapsed_ms += elapsed_ms;
	totals->round_trips++;

	MemoryContextSwitchTo(scan->run_memory);
	totals->statements = list_concat(totals->statements, scan->fanout->statements);
	MemoryContextSwitchTo(outer);
}

void
ms_finish_batch(ShardScan *scan)
{
	if (scan->fanout == NULL || scan->fanout->batch == NULL)
		return;
	if (scan->node->ss.ps.instrument != NULL)
		add_to_totals(scan);
	ms_fanout_close(scan->fanout);
}

/* Moves on to the next batch of keys that leaves a shard to read. */
static bool
find_more_units(ShardScan *scan)
{
	while (scan->fanout == NULL || scan->next_unit == list_length(scan->fanout->units))
	{
		const ShardQuery *query;

		if (scan->batches == NIL)
			return false;
		query = linitial(scan->batches);
		scan->batches = list_delete_first(scan->batches);
		scan->fanout = ms_fanout_create(scan->session, query);
		scan->fanout->modify = ms_modify_of_scan(scan->node);
		ms_prepare_hiding(scan);

		/* Another plan can take over until a row has been returned. */
		scan->fanout->may_be_overtaken = !scan->running && query->lock == LCS_NONE;
		if (query->skips_offset)
			ms_skip_offset(scan);
		scan->next_unit = 0;
		scan->wave_size = list_length(scan->fanout->units);

		/* Any rows will do for a bare LIMIT: ask no more shards than need be. */
		if (scan->rows_wanted != NO_LIMIT && query->order == NIL)
			scan->wave_size =
				(int) Min(scan->wave_size, ceil(((double) scan->rows_wanted + 1) /
												query->rows_per_shard));
	}
	return true;
}

/* Sends the next units' statements, if any are left and rows are still wanted. */
static bool
send_wave(ShardScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->run_memory);
	bool more;

	ms_finish_batch(scan);
	more = scan->rows_wanted != 0 && find_more_units(scan);
	if (more && !scan->fanout->overtaken)
	{
		List *units = list_truncate(
			list_copy_tail(scan->fanout->units, scan->next_unit), scan->wave_size);
		int flags = scan->node->ss.ps.instrument != NULL ? BATCH_TIMED : 0;

		scan->next_unit += list_length(units);
		scan->wave_size = list_length(units) * WAVE_GROWTH;
		if (scan->query->runs_once &&
			scan->next_unit == list_length(scan->fanout->units))
			flags |= BATCH_LAST;
		ms_fanout_send(scan->fanout, units, scan->rows_wanted, flags);
		scan->fanout->may_be_overtaken = false;
	}
	MemoryContextSwitchTo(outer);
	return more;
}

static inline bool
is_hidden(ShardScan *scan, const RemoteResult *result)
{
	return unlikely(scan->twin_memory != NULL) &&
		   ms_hides_current_row(scan, result->owner);
}

static bool
next_of_stream(void *stream, MergeRow *row, void *arg)
{
	const Statement *statement = stream;
	ShardScan *scan = arg;

	do
	{
		if (!ms_result_next(statement->result))
			return false;
	} while (is_hidden(scan, statement->result));
	for (int i = 0; i < list_length(scan->query->outputs); i++)
		row->values[i] = ms_read_value(&scan->readers[i], &statement->select->forms[i],
									   statement->result, i, &row->isnull[i]);
	return true;
}

static char *
name_of_stream(void *stream)
{
	const Shard *shard = ((Statement *) stream)->unit->driver;

	return ms_shard_label(shard->db, shard->table_name);
}

SortSupport
ms_sort_keys(const ShardScan *scan)
{
	SortSupport keys =
		palloc0(list_length(scan->query->order) * sizeof(SortSupportData));

	foreach_ptr(SortKey, key, scan->query->order)
	{
		SortSupport support = &keys[foreach_current_index(key)];
		TypeCacheEntry *type = lookup_type_cache(scan->readers[key->output].type,
												 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		support->ssup_cxt = CurrentMemoryContext;
		support->ssup_attno = (AttrNumber) key->output;
		support->ssup_nulls_first = key->nulls_first;

		/* Text is ordered on the shards only where its collation agrees with C. */
		support->ssup_collation = C_COLLATION_OID;
		PrepareSortSupportFromOrderingOp(key->descending ? type->gt_opr : type->lt_opr,
										 support);
	}
	return keys;
}

static OrderedMerge *
begin_merge(ShardScan *scan)
{
	MergeSource source = {.ncolumns = list_length(scan->query->outputs),
						  .nkeys = list_length(scan->query->order),
						  .keys = ms_sort_keys(scan),
						  .next = next_of_stream,
						  .name = name_of_stream,
						  .arg = scan};

	return ms_merge_begin(&source, scan->fanout->statements);
}

static bool
returns_distinct_integers(const ShardQuery *query)
{
	return query->grouped && query->order == NIL && query->limit == NULL &&
		   list_length(query->outputs) == 1 && !IsA(linitial(query->outputs), Aggref) &&
		   ms_value_class(exprType(linitial(query->outputs))) == CLASS_INTEGER;
}

static void
replan(ShardScan *scan, const ShardQuery *query)
{
	const EState *estate = scan->node->ss.ps.state;

	if (estate->es_plannedstmt->commandType == CMD_SELECT ||
		estate->es_plannedstmt->commandType == CMD_INSERT)
		scan->replanned = ms_replan(query, scan->rows_wanted, estate->es_snapshot);
	if (scan->replanned == NULL)
		ms_fanout_raise_overtaken(scan->fanout);
}

static void
begin_run(ShardScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->run_memory);
	ShardQuery *query = ms_bind_parameters(scan);

	scan->seen = returns_distinct_integers(query) ? ms_seen_create() : NULL;
	scan->rows_to_discard = 0;
	scan->batches =
		query->key_tests != NIL ? ms_key_batches(scan, query) : list_make1(query);
	scan->rows_wanted = ms_rows_wanted(query);

	if (send_wave(scan) && scan->fanout->overtaken)
		replan(scan, query);
	else if (scan->fanout != NULL && scan->fanout->batch != NULL && query->order != NIL)
		scan->merge = begin_merge(scan);
	scan->running = true;
	while (scan->merge != NULL && scan->rows_to_discard-- > 0 &&
		   ms_merge_next(scan->merge) != NULL)
		CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(outer);
}

static bool
fill_tuple(const ShardScan *scan, TupleTableSlot *slot, const Datum *values,
		   const bool *isnull)
{
	for (int i = 0; i < scan->query->nreturned; i++)
	{
		slot->tts_values[scan->destinations[i]] = values[i];
		slot->tts_isnull[scan->destinations[i]] = isnull[i];
	}
	return true;
}

static bool
next_merged(ShardScan *scan, TupleTableSlot *slot)
{
	const MergeRow *row = ms_merge_next(scan->merge);

	return row != NULL && fill_tuple(scan, slot, row->values, row->isnull);
}

static bool
next_replanned(ShardScan *scan, TupleTableSlot *slot)
{
	const TupleTableSlot *row = ms_replanned_row(scan->replanned);

	return row != NULL && fill_tuple(scan, slot, row->tts_values, row->tts_isnull);
}

static bool
next_to_arrive(ShardScan *scan, TupleTableSlot *slot)
{
	const RemoteResult *result;
	const OutputForm *forms;

	do
	{
		while (scan->fanout == NULL || scan->fanout->batch == NULL ||
			   (result = ms_batch_next(scan->fanout->batch)) == NULL)
		{
			if (!send_wave(scan))
				return false;
		}
	} while (is_hidden(scan, result));
	if (scan->rows_wanted > 0)
		scan->rows_wanted--;

	if (unlikely(scan->fanout->modify != NULL))
		ms_identify_row(scan->fanout, result, &slot->tts_tid);
	forms = ((Statement *) result->owner)->select->forms;
	for (int i = 0; i < scan->query->nreturned; i++)
		slot->tts_values[scan->destinations[i]] =
			ms_read_value(&scan->readers[i], &forms[i], result, i,
						  &slot->tts_isnull[scan->destinations[i]]);
	return true;
}

static bool
next_unseen(ShardScan *scan, TupleTableSlot *slot)
{
	while (next_to_arrive(scan, slot))
	{
		if (slot->tts_isnull[0] || !ms_seen_before(scan->seen, slot->tts_values[0]))
			return true;
		ResetExprContext(scan->node->ss.ps.ps_ExprContext);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

static bool
next_row(ShardScan *scan, TupleTableSlot *slot)
{
	if (scan->merge != NULL)
		return next_merged(scan, slot);
	if (unlikely(scan->replanned != NULL))
		return next_replanned(scan, slot);
	return scan->seen != NULL ? next_unseen(scan, slot) : next_to_arrive(scan, slot);
}

TupleTableSlot *
ms_iterate_scan(ForeignScanState *node)
{
	ShardScan *scan = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	/* A slot that was materialized points into a tuple that is about to be freed. */
	if (unlikely(TTS_SHOULDFREE(slot)))
		memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	ExecClearTuple(slot);

	if (unlikely(!scan->running))
		begin_run(scan);
	if (next_row(scan, slot))
		ExecStoreVirtualTuple(slot);
	return slot;
}

void
ms_rescan(ForeignScanState *node)
{
	ShardScan *scan = node->fdw_state;

	ms_finish_batch(scan);
	if (scan->replanned != NULL)
		ms_replan_end(scan->replanned);
	scan->replanned = NULL;
	scan->running = false;
	scan->fanout = NULL;
	scan->merge = NULL;
	scan->totals.statements = NIL;
	MemoryContextReset(scan->run_memory);
}

void
ms_end_scan(ForeignScanState *node)
{
	ShardScan *scan = node->fdw_state;

	ms_rescan(node);
	ms_session_close(scan->session);
}
