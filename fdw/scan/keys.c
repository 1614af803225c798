/*
 * keys.c
 *		Narrows a scan to the keys of a join's other side, a batch at a time.
 */
#include "postgres.h"

#include "utils/array.h"

#include "fdw/scan/scan.h"
#include "merge/collect.h"

/* Keeps a statement far below any max_allowed_packet, and its plan quick. */
#define BATCH_KEYS 10000
#define BATCH_BYTES (256 * 1024)

/* How many of the values, from the first on, make a batch. */
static int
batch_length(const KeyValues *key, int first)
{
	Size bytes = 0;
	int count = 0;

	while (first + count < key->count && count < BATCH_KEYS && bytes < BATCH_BYTES)
	{
		bytes += key->length == -1 ?
					 VARSIZE_ANY(DatumGetPointer(key->values[first + count])) :
					 key->length;
		count++;
	}
	return count;
}

static void
add_test(ShardQuery *query, ScalarArrayOpExpr *pattern, const KeyValues *key, int first,
		 int count)
{
	ScalarArrayOpExpr *test = copyObject(pattern);
	Const *array = lsecond(test->args);

	array->constisnull = false;
	array->constvalue = PointerGetDatum(construct_array(
		key->values + first, count, key->type, key->length, key->by_value, key->align));
	query->conditions = lappend(query->conditions, test);
	foreach_ptr(QueryTable, table, query->tables)
		table->filters = lappend(list_copy(table->filters), test);
}

List *
ms_key_batches(ShardScan *scan, ShardQuery *query)
{
	List *keys = ms_collected_keys(scan->node->ss.ps.state, query->key_channel);
	const KeyValues *longest = NULL;
	ScalarArrayOpExpr *longest_test = NULL;
	List *batches = NIL;

	scan->totals.too_many_keys = keys == NIL;
	if (keys == NIL)
		return list_make1(query);

	foreach_ptr(KeyValues, key, keys)
	{
		if (longest == NULL || key->count > longest->count)
		{
			longest = key;
			longest_test = list_nth(query->key_tests, foreach_current_index(key));
		}
	}
	Assert(longest != NULL);
	scan->totals.keys += longest->count;

	/* Batches that differ in one key share no row; the other keys only narrow them. */
	foreach_ptr(KeyValues, key, keys)
	{
		if (key != longest && batch_length(key, 0) == key->count)
			add_test(query, list_nth(query->key_tests, foreach_current_index(key)), key,
					 0, key->count);
	}
	for (int first = 0, count; first < longest->count; first += count)
	{
		count = batch_length(longest, first);
		batches = lappend(batches, ms_query_copy(query));
		add_test(llast(batches), longest_test, longest, first, count);
	}
	return batches;
}
