/*
 * walk.h
 *		Finds the keys of a shard's next rows.
 */
#ifndef MS_WALK_H
#define MS_WALK_H

#include "fdw/jobs/clause.h"
#include "fdw/jobs/key.h"

/* Reads some attributes from the last columns of one shard's rows. */
typedef struct KeyReader
{
	const Bitmapset *attnums;
	const char *sql; /* to add to a select list */
	Reader *readers;
	OutputForm *forms;
	Datum *values; /* these two go by attnum - 1 */
	bool *isnull;
} KeyReader;

/* The shard must be open. */
extern KeyReader *ms_key_reader(LogicalTable *table, int shard,
								const Bitmapset *attnums);
extern void ms_read_keys(KeyReader *keys, const RemoteResult *result);

/* What only PostgreSQL can tell of a row, by these of its attributes. */
typedef struct RowTest
{
	const Bitmapset *attnums;
	bool (*passes)(const void *arg, int shard, const Datum *values, const bool *isnull);
	const void *arg;
} RowTest;

/* One step along one shard. */
typedef struct Stride
{
	int shard;
	const char *position; /* the last key seen; NULL at the start */
	List *keys;
	int examined;
	bool finished;
} Stride;

/*
 * Looks at up to so many more rows of each stride's shard, or at all for 0.
 * Given a test, it keeps only the keys of the rows that pass.
 */
extern void ms_walk(RemoteSession *session, Filter *filter, List *strides, int most,
					const RowTest *test);

#endif
