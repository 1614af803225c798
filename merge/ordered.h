/*
 * ordered.h
 *		Merges sorted streams of rows into one.
 */
#ifndef MS_ORDERED_H
#define MS_ORDERED_H

#include "nodes/pg_list.h"
#include "utils/sortsupport.h"

typedef struct MergeRow
{
	Datum *values;
	bool *isnull;
} MergeRow;

typedef struct MergeSource
{
	int ncolumns;
	int nkeys;
	SortSupport keys; /* ssup_attno counts columns from 0 */

	/* Reads a stream's next row into the current memory context. */
	bool (*next)(void *stream, MergeRow *row, void *arg);
	char *(*name)(void *stream);
	void *arg;
} MergeSource;

typedef struct OrderedMerge OrderedMerge;

/* Lives in the current memory context.  Reads the first row of each stream. */
extern OrderedMerge *ms_merge_begin(const MergeSource *source, List *streams);

/* The next row, valid until the next call; NULL at the end. */
extern const MergeRow *ms_merge_next(OrderedMerge *merge);

#endif
