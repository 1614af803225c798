/*
 * page.c
 *		Skips a scan's OFFSET, by asking the shards what the search needs to know.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/scan/scan.h"
#include "pushdown/grouping.h"
#include "pushdown/page.h"

/* Keys that one round may move, as a multiple of mysql_shard.deep_page_offset. */
#define BUDGET_FACTOR 16
#define MAX_BUDGET 16384

/* To the search, each of the scan's units is one stream. */
typedef struct Pager
{
	ShardScan *scan;
	Fanout *fanout;
	const ShardQuery *query;
	ShardQuery *key_query; /* the same, with the sort keys as its only outputs */
	Reader **readers;	   /* for those */
	PageSource source;
	MemoryContext merge_memory;
} Pager;

/* A statement for keys, and the number of its unit. */
typedef struct KeyStream
{
	const Statement *statement;
	int number;
} KeyStream;

static void
send_query(Pager *pager, const ShardQuery *query, int64 limit)
{
	Fanout *fanout = pager->fanout;

	/* Once the plan is overtaken the search finds no rows, and so comes to an end. */
	if (fanout->overtaken)
		return;
	fanout->query = query;
	ms_fanout_send(fanout, fanout->units, limit,
				   pager->scan->node->ss.ps.instrument != NULL ? BATCH_TIMED : 0);
}

/* A round's statements are short, and quicker to finish than to stop. */
static void
finish_query(Pager *pager)
{
	if (pager->fanout->batch != NULL)
		ms_batch_finish(pager->fanout->batch);
	ms_finish_batch(pager->scan);
	MemoryContextReset(pager->merge_memory);
}

static bool
next_keys(void *stream, MergeRow *row, void *arg)
{
	const Statement *statement = ((KeyStream *) stream)->statement;
	const Pager *pager = arg;

	if (!ms_result_next(statement->result))
		return false;
	for (int i = 0; i < pager->source.stream_column; i++)
		row->values[i] = ms_read_value(pager->readers[i], &statement->select->forms[i],
									   statement->result, i, &row->isnull[i]);
	row->values[pager->source.stream_column] =
		Int32GetDatum(((KeyStream *) stream)->number);
	return true;
}

static char *
name_of_keys(void *stream)
{
	const Shard *shard = ((KeyStream *) stream)->statement->unit->driver;

	return ms_shard_label(shard->db, shard->table_name);
}

static void
set_rations(const Pager *pager, const int64 *rations)
{
	foreach_ptr(Unit, unit, pager->fanout->units)
		unit->limit = rations != NULL ? rations[foreach_current_index(unit)] : 0;
}

/* Also sets the units' rations. */
static ShardQuery *
query_for_keys(const Pager *pager, const KeyRequest *request)
{
	ShardQuery *query = ms_query_between(pager->key_query, request->from, request->to);

	set_rations(pager, request->rations);
	if (request->chance < 1)
	{
		query->sample = request->chance;

		/* If no statement is to stop early, an index would only add lookups. */
		query->one_stream =
			request->rations == NULL && request->from->nkeys == 0 &&
			(double) request->limit >= request->chance * query->rows_per_shard;
	}
	return query;
}

static OrderedMerge *
read_keys(const KeyRequest *request, void *arg)
{
	Pager *pager = arg;
	MergeSource source = {.ncolumns = pager->source.stream_column + 1,
						  .nkeys = pager->source.nkeys,
						  .keys = pager->source.keys,
						  .next = next_keys,
						  .name = name_of_keys,
						  .arg = pager};
	List *streams = NIL;
	OrderedMerge *merge;
	MemoryContext outer;
	int number = 0;

	finish_query(pager);
	send_query(pager, query_for_keys(pager, request), request->limit);
	set_rations(pager, NULL);

	outer = MemoryContextSwitchTo(pager->merge_memory);
	foreach_ptr(Statement, statement, pager->fanout->statements)
	{
		KeyStream *stream = palloc(sizeof(KeyStream));

		while (list_nth(pager->fanout->units, number) != statement->unit)
			number++;
		*stream = (KeyStream){statement, number};
		streams = lappend(streams, stream);
	}
	merge = ms_merge_begin(&source, streams);
	MemoryContextSwitchTo(outer);
	return merge;
}

static void
count_between(const Cut *from, const Cut *to, int64 *counts, void *arg)
{
	Pager *pager = arg;
	ShardQuery *query = ms_query_between(pager->query, from, to);

	query->outputs = list_make1(ms_count_rows());
	query->grouped = true;
	query->order = NIL;

	finish_query(pager);
	send_query(pager, query, NO_LIMIT);
	memset(counts, 0, pager->source.nstreams * sizeof(int64));
	foreach_ptr(Statement, statement, pager->fanout->statements)
	{
		if (!ms_result_next(statement->result))
			elog(ERROR, "a shard did not count its rows");
		counts[foreach_current_index(statement)] =
			strtoi64(statement->result->values[0], NULL, 10);
	}
}

static Pager *
make_pager(ShardScan *scan, Fanout *fanout)
{
	const ShardQuery *query = fanout->query;
	int nkeys = list_length(query->order);
	Pager *pager = palloc(sizeof(Pager));
	PageSource *source = &pager->source;

	*pager = (Pager){scan, fanout, query, ms_query_copy(query),
					 palloc(nkeys * sizeof(Reader *))};
	*source = (PageSource){
		.nstreams = list_length(fanout->units),
		.nkeys = nkeys,
		.keys = ms_sort_keys(scan),
		.lengths = palloc(nkeys * sizeof(int16)),
		.by_value = palloc(nkeys * sizeof(bool)),
		.expected_rows = query->rows_per_shard * list_length(fanout->units),
		.budget = Min(BUDGET_FACTOR * (int64) Max(ms_deep_page_offset, 1), MAX_BUDGET),
		.indexed = ms_order_is_indexed(query),
		.read = read_keys,
		.count = count_between,
		.arg = pager};

	pager->key_query->outputs = pager->key_query->order = NIL;
	foreach_ptr(SortKey, key, query->order)
	{
		int n = foreach_current_index(key);
		SortKey *copy = memcpy(palloc(sizeof(SortKey)), key, sizeof(SortKey));

		copy->output =
			ms_query_output(pager->key_query, list_nth(query->outputs, key->output));
		pager->key_query->order = lappend(pager->key_query->order, copy);
		pager->readers[copy->output] = &scan->readers[key->output];
		source->keys[n].ssup_attno = (AttrNumber) copy->output;
		get_typlenbyval(scan->readers[key->output].type, &source->lengths[n],
						&source->by_value[n]);
	}
	source->stream_column = list_length(pager->key_query->outputs);
	pager->merge_memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw page", ALLOCSET_DEFAULT_SIZES);
	return pager;
}

static int64
known_value(const Expr *expr, int64 otherwise)
{
	if (expr == NULL || !IsA(expr, Const) || ((const Const *) expr)->constisnull)
		return otherwise;
	return DatumGetInt64(((const Const *) expr)->constvalue);
}

bool
ms_searches_for_page(const Fanout *fanout)
{
	return fanout->query->skips_offset &&
		   ms_page_is_deep(fanout->query, known_value(fanout->query->offset, 0),
						   list_length(fanout->units));
}

List *
ms_rehearse_search(ShardScan *scan, Fanout *fanout)
{
	const ShardQuery *query = fanout->query;
	Pager *pager = make_pager(scan, fanout);
	KeyRequest request = ms_first_request(&pager->source, known_value(query->offset, 0),
										  known_value(query->limit, NO_LIMIT));
	List *statements;

	fanout->query = query_for_keys(pager, &request);
	statements = ms_fanout_write(fanout, fanout->units, request.limit);
	fanout->query = query;
	return statements;
}

void
ms_skip_offset(ShardScan *scan)
{
	Fanout *fanout = scan->fanout;
	const ShardQuery *query = fanout->query;
	int64 offset = known_value(query->offset, 0);
	ShardQuery *page_query;
	List *units = NIL;
	Pager *pager;
	PagePlace *page;

	if (!ms_searches_for_page(fanout))
	{
		scan->rows_to_discard = offset;
		return;
	}

	pager = make_pager(scan, fanout);
	scan->rows_wanted = known_value(query->limit, NO_LIMIT);
	scan->totals.searched = true;
	page = ms_find_page(&pager->source, offset, scan->rows_wanted);
	finish_query(pager);
	if (fanout->overtaken)
		return;

	page_query = ms_query_between(query, &page->from, &page->to);
	foreach_member(stream, page->streams)
	{
		Unit *unit = list_nth(fanout->units, stream);

		unit->offset = page->skips[stream];
		page_query->one_stream |= unit->offset > 0;
		units = lappend(units, unit);
	}
	fanout->query = page_query;
	fanout->units = units;
}
