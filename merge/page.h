/*
 * page.h
 *		Finds where a page begins in sorted streams, without reading up to it.
 */
#ifndef MS_PAGE_H
#define MS_PAGE_H

#include "merge/ordered.h"

/*
 * A place in the order: just before, or just after, all rows whose first nkeys
 * keys have these values.  With no keys it is the start or the end of all rows.
 */
typedef struct Cut
{
	int nkeys;
	bool after;
	Datum *values;
	bool *isnull;
} Cut;

/* A request for the keys of rows between two cuts, in order. */
typedef struct KeyRequest
{
	const Cut *from;
	const Cut *to;
	double chance;	/* that a row is taken; 1 for all */
	int64 limit;	/* rows that will be read */
	int64 *rations; /* if set, the fewer rows that each stream is to give */
} KeyRequest;

/* Its answers must agree with each other, as those of one snapshot do. */
typedef struct PageSource
{
	int nstreams;
	int nkeys;
	SortSupport keys; /* ssup_attno is a key's column in the rows of read() */
	int16 *lengths;	  /* of each key's type */
	bool *by_value;

	double expected_rows;
	int64 budget; /* keys that one request should move */
	bool indexed; /* a stream spends time only on the rows up to its limit */

	/* The rows have their stream's number in stream_column. */
	OrderedMerge *(*read)(const KeyRequest *request, void *arg);
	int stream_column;
	void (*count)(const Cut *from, const Cut *to, int64 *counts, void *arg);
	void *arg;
} PageSource;

/* The page begins skips[i] rows after from in each stream, and ends before to. */
typedef struct PagePlace
{
	Cut from;
	Cut to;
	int64 *skips;
	Bitmapset *streams; /* that are worth reading; none if the page is empty */
} PagePlace;

/* A negative limit is none.  Allocates in the current memory context. */
extern PagePlace *ms_find_page(const PageSource *source, int64 offset, int64 limit);

/* What ms_find_page() would ask for first. */
extern KeyRequest ms_first_request(const PageSource *source, int64 offset, int64 limit);

#endif
