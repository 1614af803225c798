/*
 * measure.c
 *		Reads row counts and index cardinalities from information_schema.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "utils/timestamp.h"

#include "fdw/compat.h"
#include "fdw/remote/quote.h"
#include "fdw/statistics/measure.h"

/* A query measures at most this many shards, and the figures last this long. */
#define MAX_MEASURED 16
#define LIFETIME_MS 60000

#define DEFAULT_ROWS_PER_SHARD 100'000.0

/*
 * InnoDB's figures can stay near 0 for a while after a load.  So a table that
 * seems to have few rows is counted, up to a limit.
 */
#define FEW_ROWS 1000
#define MAX_COUNTED 100'000

typedef struct MeasuredShard
{
	bool asked;
	bool known;
	float4 rows;
} MeasuredShard;

/* Sums over the shards that have an index starting with the column. */
typedef struct MeasuredColumn
{
	int nshards;
	double rows;
	double distinct;
} MeasuredColumn;

typedef struct Measurements
{
	TimestampTz since;
	int ndatabases;
	int nasked;
	int nknown;
	double known_rows;
	MeasuredShard *shards;
	MeasuredColumn *columns; /* by attnum - 1 */
} Measurements;

static Measurements *
measurements_of(LogicalTable *table)
{
	const Routing *routing = table->routing;
	Measurements *all = table->measurements;

	if (all != NULL)
		return all;
	all = MemoryContextAllocZero(table->memory, sizeof(Measurements));
	all->shards =
		MemoryContextAllocZero(table->memory, routing->nshards * sizeof(MeasuredShard));
	all->columns =
		MemoryContextAllocZero(table->memory, table->ncolumns * sizeof(MeasuredColumn));
	for (int i = 0; i < routing->nshards; i++)
		all->ndatabases += i == 0 || routing->shards[i].db != routing->shards[i - 1].db;
	return table->measurements = all;
}

static bool
is_old(const Measurements *all)
{
	return TimestampDifferenceExceeds(all->since, GetCurrentStatementStartTimestamp(),
									  LIFETIME_MS);
}

Bitmapset *
ms_unmeasured_shards(LogicalTable *table, const Bitmapset *shards, Urgency urgency)
{
	const Measurements *all = measurements_of(table);
	Bitmapset *chosen = NULL;
	bool old = is_old(all);
	int nasked = 0;
	int64 count;
	int64 n = 0;

	if (urgency == MEASURE_IF_NONE && (all->nknown > 0 || (all->nasked > 0 && !old)))
		return NULL;

	/* Evenly spread, as tables tend to grow or shrink with their periods. */
	count = bms_num_members(shards);
	foreach_member(shard, shards)
	{
		if (all->shards[shard].asked && !old)
			nasked++;
		else if ((n * MAX_MEASURED + count / 2) % count < MAX_MEASURED)
			chosen = bms_add_member(chosen, shard);
		if (nasked == MAX_MEASURED)
			return NULL;
		n++;
	}
	return chosen;
}

static RemoteResult *
ask_about(RemoteBatch *batch, const Shard *shard, StringInfo sql, const char *view,
		  const char *rest)
{
	appendStringInfo(sql, " FROM information_schema.%s WHERE table_schema = ", view);
	ms_append_text(sql, shard->db->dbname, (int) strlen(shard->db->dbname));
	appendStringInfoString(sql, " AND table_name = ");
	ms_append_text(sql, shard->table_name, (int) strlen(shard->table_name));
	appendStringInfoString(sql, rest);
	return ms_batch_add(batch, shard->db, NULL, sql->data);
}

/* One row; NULL for a view. */
static RemoteResult *
ask_for_rows(RemoteBatch *batch, const Shard *shard)
{
	StringInfo sql = makeStringInfo();

	appendStringInfo(sql,
					 "SELECT IF(table_rows < %d, (SELECT COUNT(*) FROM (SELECT 1 FROM ",
					 FEW_ROWS);
	ms_append_table(sql, shard->db, shard->table_name);
	appendStringInfo(sql, " LIMIT %d) t), table_rows)", MAX_COUNTED);
	return ask_about(batch, shard, sql, "tables", "");
}

/* For each index: the attnum of its first column, its cardinality, and if unique. */
static RemoteResult *
ask_for_indexes(RemoteBatch *batch, const LogicalTable *table, const Shard *shard)
{
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql,
						   "SELECT MAX(IF(seq_in_index = 1, FIELD(column_name, ''");
	for (int i = 0; i < table->ncolumns; i++)
	{
		const char *name =
			table->columns[i].name == NULL ?
				"" :
				ms_remote_column_name(table->routing->relid, (AttrNumber) (i + 1));

		appendStringInfoString(sql, ", ");
		ms_append_text(sql, name, (int) strlen(name));
	}
	appendStringInfoString(sql,
						   ") - 1, 0)), MAX(IF(seq_in_index = 1, cardinality, 0)), "
						   "MAX(non_unique) = 0 AND COUNT(*) = 1");
	return ask_about(batch, shard, sql, "statistics", " GROUP BY index_name");
}

static double
number_in(const RemoteResult *result, int column)
{
	return result->values[column] != NULL ? strtod(result->values[column], NULL) : 0;
}

static void
read_answers(LogicalTable *table, int shard, RemoteResult *size, RemoteResult *indexes)
{
	Measurements *all = table->measurements;
	double rows;

	all->shards[shard].asked = true;
	all->nasked++;
	if (!ms_result_next(size) || size->values[0] == NULL)
		return;
	rows = Max(number_in(size, 0), 1);
	all->shards[shard].known = true;
	all->shards[shard].rows = (float4) rows;
	all->known_rows += rows;
	all->nknown++;

	while (ms_result_next(indexes))
	{
		int attnum = (int) number_in(indexes, 0);
		bool unique = number_in(indexes, 2) != 0;
		double distinct = unique ? rows : Min(number_in(indexes, 1), rows);

		/* An index that has yet to be measured shows a cardinality of up to 2. */
		if (attnum < 1 || attnum > table->ncolumns ||
			(!unique && (rows < FEW_ROWS || distinct <= 2)))
			continue;
		all->columns[attnum - 1].nshards++;
		all->columns[attnum - 1].rows += rows;
		all->columns[attnum - 1].distinct += distinct;
	}
}

void
ms_measure_shards(RemoteSession *session, LogicalTable *table, const Bitmapset *shards)
{
	Measurements *all = measurements_of(table);
	List *results = NIL;
	RemoteBatch *batch;
	int n = 0;

	if (bms_is_empty(shards))
		return;
	batch = ms_batch_create(session);
	foreach_member(shard, shards)
	{
		results = lappend(results, ask_for_rows(batch, &table->routing->shards[shard]));
		results = lappend(
			results, ask_for_indexes(batch, table, &table->routing->shards[shard]));
	}
	Assert(results != NIL);
	ms_batch_send(batch, BATCH_METADATA | BATCH_MAY_FAIL);
	ms_batch_finish(batch);

	if (is_old(all))
	{
		memset(all->shards, 0, table->routing->nshards * sizeof(MeasuredShard));
		memset(all->columns, 0, table->ncolumns * sizeof(MeasuredColumn));
		all->since = GetCurrentStatementStartTimestamp();
		all->nasked = all->nknown = 0;
		all->known_rows = 0;
	}
	foreach_member(shard, shards)
	{
		read_answers(table, shard, list_nth(results, n), list_nth(results, n + 1));
		n += 2;
	}
	ms_batch_close(batch);
}

static double
mean_rows(const Measurements *all)
{
	return all->nknown > 0 ? all->known_rows / all->nknown : DEFAULT_ROWS_PER_SHARD;
}

double
ms_table_rows(LogicalTable *table)
{
	const Routing *routing = table->routing;

	return mean_rows(measurements_of(table)) *
		   (routing->broadcast ? 1 : routing->nshards);
}

double
ms_shard_rows(LogicalTable *table, const Bitmapset *shards)
{
	const Measurements *all = measurements_of(table);
	double mean = mean_rows(all);
	double rows = 0;

	foreach_member(shard, shards)
	{
		if (table->routing->broadcast)
			return mean;
		rows += all->shards[shard].known ? all->shards[shard].rows : mean;
	}
	return rows;
}

int
ms_count_databases(LogicalTable *table)
{
	return measurements_of(table)->ndatabases;
}

/*
 * Drawing n rows from D equally common values shows D * (1 - exp(-n / D)) of
 * them.  This solves for D, taking a shard to be such a draw.
 */
static double
values_drawn_from(double seen, double rows, double most)
{
	double low = seen;
	double high = most;

	while (high > low * 1.05)
	{
		double middle = sqrt(low * high);

		if (-middle * expm1(-rows / middle) < seen)
			low = middle;
		else
			high = middle;
	}
	return low;
}

double
ms_distinct_values(LogicalTable *table, AttrNumber attnum)
{
	const Routing *routing = table->routing;
	const Measurements *all = measurements_of(table);
	const MeasuredColumn *column = &all->columns[attnum - 1];
	double total = ms_table_rows(table);
	double per_shard;
	double apart = 1;

	if (column->nshards == 0)
		return 0;
	if (column->distinct >= column->rows)
		return total;

	/* A key's values are dealt out to the shards, and not drawn by them. */
	per_shard = column->distinct / column->nshards;
	if (attnum == routing->db_key.attnum)
		apart *= all->ndatabases;
	if (attnum == routing->table_key.attnum)
		apart *= routing->db_key.attnum == InvalidAttrNumber ?
					 routing->nshards :
					 (double) routing->nshards / all->ndatabases;
	return Min(total,
			   apart * values_drawn_from(per_shard, column->rows / column->nshards,
										 total / apart));
}
