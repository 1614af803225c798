/*
 * ordered.c
 *		Merges sorted streams of rows into one, holding one row of each.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "merge/ordered.h"

/* A row, and the memory of its values. */
typedef struct Head
{
	MergeRow row;
	MemoryContext memory;
	void *stream;
} Head;

struct OrderedMerge
{
	MergeSource source;
	binaryheap *heads;
	Head *spare; /* takes the next row, so that it can be compared with the last */
	bool started;
};

static inline int
compare_rows(const MergeSource *source, const MergeRow *a, const MergeRow *b)
{
	for (int i = 0; i < source->nkeys; i++)
	{
		int column = source->keys[i].ssup_attno;
		int order =
			ApplySortComparator(a->values[column], a->isnull[column], b->values[column],
								b->isnull[column], &source->keys[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

/* binaryheap keeps the greatest on top. */
static int
compare_heads(Datum a, Datum b, void *source)
{
	return compare_rows(source, &((Head *) DatumGetPointer(b))->row,
						&((Head *) DatumGetPointer(a))->row);
}

static Head *
make_head(int ncolumns)
{
	Head *head = palloc(sizeof(Head));

	head->row.values = palloc(ncolumns * sizeof(Datum));
	head->row.isnull = palloc(ncolumns * sizeof(bool));
	head->memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw merge row", ALLOCSET_SMALL_SIZES);
	return head;
}

static bool
read_into_spare(OrderedMerge *merge, void *stream)
{
	MemoryContext outer = MemoryContextSwitchTo(merge->spare->memory);
	bool found;

	MemoryContextReset(merge->spare->memory);
	found = merge->source.next(stream, &merge->spare->row, merge->source.arg);
	merge->spare->stream = stream;
	MemoryContextSwitchTo(outer);
	return found;
}

OrderedMerge *
ms_merge_begin(const MergeSource *source, List *streams)
{
	OrderedMerge *merge = palloc0(sizeof(OrderedMerge));

	merge->source = *source;
	merge->heads = binaryheap_allocate(Max(list_length(streams), 1), compare_heads,
									   &merge->source);
	merge->spare = make_head(source->ncolumns);
	foreach_ptr(void, stream, streams)
	{
		if (!read_into_spare(merge, stream))
			continue;
		binaryheap_add_unordered(merge->heads, PointerGetDatum(merge->spare));
		merge->spare = make_head(source->ncolumns);
	}
	binaryheap_build(merge->heads);
	return merge;
}

/* Replaces the row that was returned last with the next of its stream. */
static void
advance(OrderedMerge *merge)
{
	Head *last = (Head *) DatumGetPointer(binaryheap_first(merge->heads));

	if (!read_into_spare(merge, last->stream))
	{
		binaryheap_remove_first(merge->heads);
		return;
	}
	if (compare_rows(&merge->source, &last->row, &merge->spare->row) > 0)
		ereport(ERROR,
				(errcode(ERRCODE_FDW_ERROR),
				 errmsg("shard %s returned rows out of order",
						merge->source.name(last->stream)),
				 errhint("Check the table's indexes on MySQL, with CHECK TABLE.")));
	binaryheap_replace_first(merge->heads, PointerGetDatum(merge->spare));
	merge->spare = last;
}

const MergeRow *
ms_merge_next(OrderedMerge *merge)
{
	if (merge->started && !binaryheap_empty(merge->heads))
		advance(merge);
	merge->started = true;
	if (binaryheap_empty(merge->heads))
		return NULL;
	return &((Head *) DatumGetPointer(binaryheap_first(merge->heads)))->row;
}
