/*
 * twins.c
 *		Passes over the second copies of rows that are being moved.
 *
 * Only PostgreSQL can apply every algorithm, so the planner has the scan fetch
 * the sharding keys, and leaves the shards no joining, grouping or limiting.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fdw/scan/scan.h"
#include "routing/move.h"

void
ms_prepare_hiding(ShardScan *scan)
{
	const ShardQuery *query = scan->query;

	for (int i = 0; i < scan->fanout->writer.ntables; i++)
	{
		const Routing *routing = scan->fanout->writer.tables[i].table->routing;

		if (ms_hides_rows(routing) != query->hides_rows)
			ms_raise_stale_plan(routing->relid, "a resharding has begun or ended");
	}
	if (!query->hides_rows || scan->twin_memory != NULL)
		return;
	if (query->grouped || query->limit != NULL || query->skips_offset ||
		list_length(query->tables) > 1)
		elog(ERROR, "the shards would count the twins of moving rows");
	scan->twin_memory = AllocSetContextCreate(
		GetMemoryChunkContext(scan), "mysql_shard_fdw keys", ALLOCSET_SMALL_SIZES);
}

bool
ms_hides_current_row(ShardScan *scan, const Statement *statement)
{
	const LogicalTable *table = scan->fanout->writer.tables[0].table;
	MemoryContext caller = MemoryContextSwitchTo(scan->twin_memory);
	Datum *values = palloc(table->ncolumns * sizeof(Datum));
	bool *isnull = palloc(table->ncolumns * sizeof(bool));
	bool hides;

	foreach_ptr(Var, output, scan->query->outputs)
	{
		int n = foreach_current_index(output);

		if (IsA(output, Var) &&
			bms_is_member(output->varattno, table->routing->move->keys))
			values[output->varattno - 1] =
				ms_read_value(&scan->readers[n], &statement->select->forms[n],
							  statement->result, n, &isnull[output->varattno - 1]);
	}
	hides = ms_is_twin(table->routing, bms_singleton_member(statement->unit->shards[0]),
					   values, isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->twin_memory);
	CHECK_FOR_INTERRUPTS();
	return hides;
}
