/*
 * analyze.c
 *		Samples a logical table for ANALYZE.
 *
 * The shards count their rows, and then, in the same snapshot, each sends every
 * row with the same small probability.  Shards thus weigh as much as they hold.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "fdw/remote/quote.h"
#include "fdw/scan/fanout.h"
#include "fdw/setup/check.h"
#include "fdw/statistics/analyze.h"
#include "fdw/statistics/measure.h"
#include "routing/move.h"

#define VARNO 1

/* However wide the rows, this many are kept. */
#define LEAST_SAMPLE 100

/* An even sample of the rows offered so far, within maintenance_work_mem. */
typedef struct Reservoir
{
	HeapTuple *rows;
	int count;
	int capacity;
	uint64 offered;
	uint64 bytes;
} Reservoir;

static void
evict_any(Reservoir *reservoir)
{
	uint64 n = pg_prng_uint64_range(&pg_global_prng_state, 0, reservoir->count - 1);

	reservoir->bytes -= reservoir->rows[n]->t_len;
	heap_freetuple(reservoir->rows[n]);
	reservoir->rows[n] = reservoir->rows[--reservoir->count];
}

static void
offer_row(Reservoir *reservoir, TupleDesc descriptor, Datum *values, bool *isnull)
{
	HeapTuple row;

	if (pg_prng_uint64_range(&pg_global_prng_state, 0, reservoir->offered++) >=
		reservoir->capacity)
		return;
	if (reservoir->count == reservoir->capacity)
		evict_any(reservoir);
	row = heap_form_tuple(descriptor, values, isnull);
	reservoir->rows[reservoir->count++] = row;
	reservoir->bytes += row->t_len;

	while (reservoir->bytes / 1024 > maintenance_work_mem &&
		   reservoir->count > LEAST_SAMPLE)
	{
		evict_any(reservoir);
		reservoir->capacity = reservoir->count;
	}
}

static ShardQuery *
query_for_all_columns(Relation relation)
{
	ShardQuery *query = palloc0(sizeof(ShardQuery));
	QueryTable *table = palloc0(sizeof(QueryTable));
	RangeTblRef *from = makeNode(RangeTblRef);

	table->varno = from->rtindex = VARNO;
	table->relid = RelationGetRelid(relation);
	query->tables = list_make1(table);
	query->from = (Node *) from;
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (ms_is_stored(column))
			ms_query_output(query, (Expr *) makeVar(VARNO, column->attnum,
													column->atttypid, column->atttypmod,
													column->attcollation, 0));
	}
	return query;
}

static double
count_rows(const Fanout *fanout)
{
	RemoteBatch *batch = ms_batch_create(fanout->session);
	const RemoteResult *result;
	double total = 0;

	foreach_ptr(Unit, unit, fanout->units)
	{
		StringInfoData sql;

		initStringInfo(&sql);
		appendStringInfoString(&sql, "SELECT COUNT(*) FROM ");
		ms_append_table(&sql, unit->driver->db, unit->driver->table_name);
		ms_batch_add(batch, unit->driver->db, unit->driver->table_name,
					 pnstrdup(sql.data, sql.len));
		pfree(sql.data);
	}
	ms_batch_send(batch, 0);
	while ((result = ms_batch_next(batch)) != NULL)
		total += strtod(result->values[0], NULL);
	ms_batch_close(batch);
	return total;
}

/* Returns how many rows it has passed over, as twins of moving rows. */
static uint64
read_sample(Fanout *fanout, TupleDesc descriptor, Reservoir *reservoir)
{
	MemoryContext row_memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw sampled row", ALLOCSET_DEFAULT_SIZES);
	const Routing *routing = fanout->writer.tables[0].table->routing;
	List *columns = fanout->query->outputs;
	Reader *readers = palloc(list_length(columns) * sizeof(Reader));
	Datum *values = palloc0(descriptor->natts * sizeof(Datum));
	bool *isnull = memset(palloc(descriptor->natts), true, descriptor->natts);
	const RemoteResult *result;
	uint64 twins = 0;

	foreach_node(Var, column, columns)
		ms_reader_init(&readers[foreach_current_index(column)], column->vartype,
					   column->vartypmod);

	ms_fanout_send(fanout, fanout->units, NO_LIMIT, BATCH_LAST);
	while ((result = ms_batch_next(fanout->batch)) != NULL)
	{
		const Statement *statement = result->owner;
		int shard = (int) (statement->unit->driver - routing->shards);
		MemoryContext outer = MemoryContextSwitchTo(row_memory);
		bool is_twin;

		CHECK_FOR_INTERRUPTS();
		foreach_node(Var, column, columns)
		{
			int n = foreach_current_index(column);

			values[column->varattno - 1] =
				ms_read_value(&readers[n], &statement->select->forms[n], result, n,
							  &isnull[column->varattno - 1]);
		}
		is_twin = ms_is_twin(routing, shard, values, isnull);
		if (!is_twin)
			ms_refuse_misplaced(routing, shard, values, isnull);
		MemoryContextSwitchTo(outer);
		if (is_twin)
			twins++;
		else
			offer_row(reservoir, descriptor, values, isnull);
		MemoryContextReset(row_memory);
	}
	ms_fanout_close(fanout);
	MemoryContextDelete(row_memory);
	return twins;
}

static RemoteSession *
open_as_owner(Relation relation)
{
	return ms_session_open(ms_routing_get(RelationGetRelid(relation))->server,
						   relation->rd_rel->relowner, NULL);
}

static int
acquire_sample(Relation relation, int elevel, HeapTuple *rows, int wanted,
			   double *total, double *dead)
{
	RemoteSession *session = open_as_owner(relation);
	ShardQuery *query = query_for_all_columns(relation);
	Fanout *fanout = ms_fanout_create(session, query);
	Reservoir reservoir = {.rows = rows, .capacity = wanted};
	uint64 twins = 0;

	/* Three standard deviations more, so that the sample is seldom short. */
	double asked = wanted + 3 * sqrt(wanted);

	*dead = 0;
	*total = count_rows(fanout);
	if (*total > asked)
		query->sample = asked / *total;
	if (*total > 0)
		twins = read_sample(fanout, RelationGetDescr(relation), &reservoir);
	if (twins > 0)
		*total = rint(*total * (double) reservoir.offered /
					  (double) (reservoir.offered + twins));
	ms_session_close(session);

	ereport(elevel,
			errmsg("\"%s\": %.0f rows in %d shards, " UINT64_FORMAT
				   " rows fetched, %d rows in sample",
				   RelationGetRelationName(relation), *total,
				   list_length(fanout->units), reservoir.offered, reservoir.count));
	return reservoir.count;
}

bool
ms_analyze_table(Relation relation, AcquireSampleRowsFunc *acquire, BlockNumber *pages)
{
	const Routing *routing = ms_routing_get(RelationGetRelid(relation));
	LogicalTable *table = ms_logical_table(routing);
	RemoteSession *session = open_as_owner(relation);
	Bitmapset *all =
		bms_add_range(NULL, 0, routing->broadcast ? 0 : routing->nshards - 1);
	double bytes;

	/* The partitions of a partitioned table are sampled in proportion to their pages.
	 */
	ms_measure_shards(session, table, ms_unmeasured_shards(table, all, MEASURE_IF_FEW));
	ms_session_close(session);
	bytes = ms_table_rows(table) *
			(get_relation_data_width(routing->relid, NULL) + SizeofHeapTupleHeader);
	*pages = (BlockNumber) Min(ceil(bytes / BLCKSZ), PG_INT32_MAX);
	*acquire = acquire_sample;
	return true;
}
