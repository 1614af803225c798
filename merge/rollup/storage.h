/*
 * storage.h
 *		The two tables of a rollup: each shard's parts, and the stored answer.
 *
 * README.md explains their columns.  Sets of buckets are lists of numbers with
 * commas between them; NULL stands for all.
 */
#ifndef MS_ROLLUP_STORAGE_H
#define MS_ROLLUP_STORAGE_H

#include "lib/stringinfo.h"

#include "merge/rollup/definition.h"

#define STORED_BUCKET "\"mysql_shard.bucket\""

/* The buckets whose parts have changed since the answer was stored. */
typedef struct Touched
{
	bool all;
	StringInfoData buckets;
} Touched;

typedef struct Storage
{
	const Definition *definition;
	Oid parts;
	Oid stored;
	Touched *touched;
} Storage;

/* Parts of one shard whose min or max only a scan can tell. */
typedef struct Doubt
{
	int64 shard;
	char *buckets;
} Doubt;

/* A query with the columns of the table of parts. */
extern char *ms_parts_query(const Definition *definition);

/* Has the two tables dropped along with the view of the query. */
extern void ms_tie_storage(const Storage *storage, Oid query);

/* Removes the parts that meet a condition. */
extern void ms_remove_parts(const Storage *storage, const char *condition);

/* Adds the rows that meet a condition, as this shard's; faster if it has no parts. */
extern void ms_add_scan(const Storage *storage, int64 shard, const char *condition,
						bool has_parts);

/* Replaces the parts that are in doubt by those of the rows that meet a condition. */
extern void ms_rescan_parts(const Storage *storage, const Doubt *doubt,
							const char *condition);

/* Applies, in these buckets, the changes that an item for FROM has. */
extern void ms_add_changes(const Storage *storage, const char *changes,
						   const char *buckets);

/* The Doubts that keep groups in these buckets from having an answer. */
extern List *ms_find_doubts(const Storage *storage, const char *buckets);

/* Brings the stored answer in line with the parts, which must leave no doubt. */
extern void ms_store_answer(const Storage *storage);

static inline const char *
ms_touched_buckets(const Touched *touched)
{
	return touched->all ? NULL : touched->buckets.data;
}

#endif
