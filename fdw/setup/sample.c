/*
 * sample.c
 *		Reads possible keys from every shard, to see where rows really are.
 *
 * A sample must be cheap on a large table, and bad rules show at the edges.  So
 * it takes the rows that come first, and those at both ends of the primary key
 * and of each sampled column that an index starts with.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "fdw/compat.h"
#include "fdw/convert.h"
#include "fdw/remote/quote.h"
#include "fdw/setup/live.h"
#include "fdw/setup/sample.h"
#include "routing/move.h"

#define MIN_SAMPLE_ROWS 4
#define MAX_SAMPLE_ROWS 100'000
#define PROGRESS_INTERVAL_MS 5000
#define MAX_SHORT_BYTES 1024

/* Reading everything goes in this many waves, each with a snapshot of its own. */
#define WAVES 20

/* Columns of SHOW INDEX. */
enum
{
	INDEX_NAME = 2,
	INDEX_POSITION = 3,
	INDEX_COLUMN = 4,
	INDEX_PREFIX = 7,
	INDEX_TYPE = 10
};

typedef struct Column
{
	AttrNumber attnum;
	const char *name; /* in MySQL */
	int position;	  /* in the probe */
	Reader reader;
} Column;

/* What is known of one shard. */
typedef struct Source
{
	int shard;
	RemoteResult *probe;
	RemoteResult *indexes;
	List *ordered_by; /* names of columns */
	char *sql;		  /* NULL if the shard failed */
	int wave;
} Source;

typedef struct Reading
{
	Sampler *sampler;
	char *all_columns;
	List *columns;
	Source *sources;
	Datum *values;
	bool *isnull;
	MemoryContext row_memory;
	uint64 rows;
	int shards_done;
	TimestampTz reported_at;
} Reading;

int
ms_sample_size(const Routing *routing, int32 rows_per_shard, int total)
{
	if (rows_per_shard < 1 || rows_per_shard > MAX_SAMPLE_ROWS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample_rows must be from 1 to %d", MAX_SAMPLE_ROWS));
	return Max(Min(rows_per_shard, total / Max(routing->nshards, 1)), MIN_SAMPLE_ROWS);
}

static void
describe_columns(Reading *reading)
{
	Oid relid = reading->sampler->routing->relid;
	Relation table = table_open(relid, AccessShareLock);
	int natts = RelationGetNumberOfAttributes(table);
	StringInfo all = makeStringInfo();
	int position = 1;

	appendStringInfoChar(all, '1');
	for (int i = 0; i < natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);
		Column *column = palloc0(sizeof(Column));
		int32 typmod = attribute->atttypmod;
		Oid type;

		if (!ms_is_stored(attribute))
			continue;
		column->attnum = attribute->attnum;
		column->name = ms_remote_column_name(relid, column->attnum);
		column->position = position++;
		appendStringInfoString(all, ", ");
		ms_append_name(all, column->name);
		if (!list_member_int(reading->sampler->attnums, column->attnum))
			continue;
		type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);
		ms_reader_init(&column->reader, type, typmod);
		reading->columns = lappend(reading->columns, column);
	}
	table_close(table, NoLock);

	reading->all_columns = all->data;
	reading->values = palloc0(sizeof(Datum) * natts);
	reading->isnull = memset(palloc(sizeof(bool) * natts), true, sizeof(bool) * natts);
}

static RemoteResult *
add_statement(RemoteBatch *batch, const Reading *reading, Source *source,
			  const char *sql)
{
	const Shard *shard = &reading->sampler->routing->shards[source->shard];
	RemoteResult *result = ms_batch_add(batch, shard->db, shard->table_name, sql);

	result->owner = source;
	return result;
}

static char *
table_of(const Reading *reading, const Source *source)
{
	const Shard *shard = &reading->sampler->routing->shards[source->shard];
	StringInfo name = makeStringInfo();

	ms_append_table(name, shard->db, shard->table_name);
	return pstrdup(name->data);
}

static void
note_index(const Reading *reading, Source *source, const RemoteResult *index)
{
	char *name = ms_result_text(index, INDEX_COLUMN);
	bool wanted = strcmp(index->values[INDEX_NAME], "PRIMARY") == 0;

	if (name == NULL || strcmp(index->values[INDEX_POSITION], "1") != 0 ||
		index->values[INDEX_PREFIX] != NULL ||
		strcmp(index->values[INDEX_TYPE], "BTREE") != 0)
		return;
	foreach_ptr(Column, column, reading->columns)
		wanted |= pg_strcasecmp(column->name, name) == 0;
	if (wanted)
		source->ordered_by = list_append_unique(source->ordered_by, makeString(name));
}

static char *
select_from(const Reading *reading, const Source *source)
{
	StringInfo sql = makeStringInfo();

	foreach_ptr(Column, column, reading->columns)
	{
		const RemoteType *type = &source->probe->columns[column->position].type;
		bool convert = type->collation != 0 && column->reader.type != BYTEAOID;

		appendStringInfoString(sql, sql->len == 0 ? "SELECT " : ", ");
		if (reading->sampler->short_only && type->length > MAX_SHORT_BYTES)
		{
			appendStringInfoString(sql, "NULL");
			continue;
		}
		appendStringInfoString(sql, convert ? "CONVERT(" : "");
		ms_append_name(sql, column->name);
		appendStringInfoString(sql, convert ? " USING utf8mb4)" : "");
	}
	appendStringInfo(sql, " FROM %s", table_of(reading, source));
	return sql->data;
}

static char *
sample_query(const Reading *reading, const Source *source)
{
	char *select = select_from(reading, source);
	int rows = reading->sampler->rows;
	int per_end = Max(rows / 4 / Max(list_length(source->ordered_by), 1), 1);
	StringInfo sql = makeStringInfo();

	if (rows == 0)
		return select;
	appendStringInfo(sql, "(%s LIMIT %d)", select,
					 source->ordered_by ? rows / 2 : rows);
	foreach_node(String, column, source->ordered_by)
	{
		for (int descending = 0; descending <= 1; descending++)
		{
			appendStringInfo(sql, " UNION (%s ORDER BY ", select);
			ms_append_name(sql, column->sval);
			appendStringInfo(sql, "%s LIMIT %d)", descending ? " DESC" : "", per_end);
		}
	}
	return sql->data;
}

static int
failure_flag(const Sampler *sampler)
{
	return sampler->fail != NULL ? BATCH_MAY_FAIL : 0;
}

/* Finds each shard's types and indexes, and so the statement to read it with. */
static void
probe_shards(Reading *reading)
{
	Sampler *sampler = reading->sampler;
	RemoteBatch *batch = ms_batch_create(sampler->session);
	RemoteResult *result;

	for (int i = 0; i < sampler->routing->nshards; i++)
	{
		Source *source = &reading->sources[i];
		const char *table;

		source->shard = i;
		table = table_of(reading, source);
		source->probe = add_statement(
			batch, reading, source,
			psprintf("SELECT %s FROM %s LIMIT 0", reading->all_columns, table));
		if (sampler->rows > 0 && reading->columns != NIL)
			source->indexes = add_statement(batch, reading, source,
											psprintf("SHOW INDEX FROM %s", table));
	}
	ms_batch_send(batch, BATCH_METADATA | failure_flag(sampler));
	while ((result = ms_batch_next(batch)) != NULL)
		note_index(reading, result->owner, result);

	for (int i = 0; i < sampler->routing->nshards; i++)
	{
		Source *source = &reading->sources[i];

		if (source->probe->failed)
			sampler->fail(sampler, i, source->probe);
		else if (reading->columns != NIL)
			source->sql = sample_query(reading, source);
	}
	ms_batch_close(batch);
}

static void
visit_row(Reading *reading, const RemoteResult *result)
{
	const Routing *routing = reading->sampler->routing;
	int shard = ((const Source *) result->owner)->shard;
	MemoryContext caller = MemoryContextSwitchTo(reading->row_memory);

	foreach_ptr(Column, column, reading->columns)
	{
		int position = foreach_current_index(column);
		ColumnType type = {result->columns[position].type};
		OutputForm form = {.source = &type, .column_name = column->name};

		reading->values[column->attnum - 1] =
			ms_read_value(&column->reader, &form, result, position,
						  &reading->isnull[column->attnum - 1]);
	}
	if (!ms_is_twin(routing, shard, reading->values, reading->isnull))
		reading->sampler->visit(reading->sampler, shard, reading->values,
								reading->isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reading->row_memory);
}

static void
report_progress(Reading *reading, bool at_end)
{
	const Routing *routing = reading->sampler->routing;
	TimestampTz now = GetCurrentTimestamp();

	if (reading->sampler->rows > 0 ||
		!(at_end ||
		  TimestampDifferenceExceeds(reading->reported_at, now, PROGRESS_INTERVAL_MS)))
		return;
	reading->reported_at = now;
	ereport(NOTICE,
			errmsg("checked %llu rows of \"%s\"; %d of %d shards done",
				   (unsigned long long) reading->rows, get_rel_name(routing->relid),
				   reading->shards_done, routing->nshards),
			errhidecontext(true));
}

static void
read_wave(Reading *reading, int wave)
{
	Sampler *sampler = reading->sampler;
	RemoteBatch *batch = ms_batch_create(sampler->session);
	RemoteResult *result;
	List *results = NIL;

	for (int i = 0; i < sampler->routing->nshards; i++)
	{
		Source *source = &reading->sources[i];

		if (source->sql != NULL && source->wave == wave)
			results =
				lappend(results, add_statement(batch, reading, source, source->sql));
	}
	ms_batch_send(batch, BATCH_LAST | failure_flag(sampler));
	while ((result = ms_batch_next(batch)) != NULL)
	{
		visit_row(reading, result);
		if (++reading->rows % 4096 == 0)
			report_progress(reading, false);
	}
	foreach_ptr(RemoteResult, ended, results)
	{
		if (ended->failed)
			sampler->fail(sampler, ((const Source *) ended->owner)->shard, ended);
		else
			reading->shards_done++;
	}
	ms_batch_close(batch);
}

void
ms_sample(Sampler *sampler)
{
	const Routing *routing = sampler->routing;
	Reading reading = {sampler, .sources = palloc0(sizeof(Source) * routing->nshards),
					   .reported_at = GetCurrentTimestamp()};
	int last_wave = 0;

	foreach_member(attnum, ms_hides_rows(routing) ? routing->move->keys : NULL)
		sampler->attnums = list_append_unique_int(sampler->attnums, attnum);
	describe_columns(&reading);
	probe_shards(&reading);
	if (reading.columns == NIL)
		return;

	/* Each wave keeps every database busy. */
	for (int i = 1; sampler->rows == 0 && i < routing->nshards; i++)
	{
		if (routing->shards[i].db == routing->shards[i - 1].db)
			reading.sources[i].wave = (reading.sources[i - 1].wave + 1) % WAVES;
		last_wave = Max(last_wave, reading.sources[i].wave);
	}
	reading.row_memory = AllocSetContextCreate(CurrentMemoryContext, "mysql_shard row",
											   ALLOCSET_DEFAULT_SIZES);
	for (int wave = 0; wave <= last_wave; wave++)
	{
		read_wave(&reading, wave);
		report_progress(&reading, wave == last_wave);
	}
	MemoryContextDelete(reading.row_memory);
}
