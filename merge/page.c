/*
 * page.c
 *		Finds where a page begins in sorted streams, without reading up to it.
 *
 * The search moves a cut towards the page.  A sorted random sample suggests a
 * key a little before the page, and the streams count their rows up to that key;
 * with a sample of s keys, about 3 / sqrt(s) of the way remains.  Once little is
 * left, all keys up to the page are merged, which places it in each stream.
 *
 * Samples only ever suggest.  The cut moves on counts alone, so bad luck costs
 * another round and never changes the result.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "merge/page.h"

/* Standard deviations between a sampled key's expected rank and the page. */
#define MARGIN 3.0

/* Rows up to a sampled horizon, for each one that is still to be skipped. */
#define HORIZON_SPREAD 2.5

/*
 * An indexed stream that is asked for a whole sample walks the whole distance.
 * Where rows far outnumber that, each is asked for little more than its share.
 */
#define RATIONED_SPREAD 6
#define SHARE_SLACK 1.5
#define SHARE_GROWTH 3

#define LEAST_SAMPLE 256

/* Far more than a search needs, unless the source contradicts itself. */
#define MAX_ROUNDS 40

typedef struct Search
{
	const PageSource *source;
	PagePlace *page; /* its from is the cut that moves */
	int64 distance;	 /* rows between that cut and the page */
	int64 length;	 /* of the page, or 1 if its end is not looked for */
	bool finds_end;
	Cut horizon;   /* likely to lie beyond the page */
	double spread; /* keys that a request moves, for each one before the page */
	double margin;
	double *shares; /* of the rows up to the page, the most that each stream is expected
					   to hold */
	int64 *counts;
} Search;

/* Reads merged keys, and keeps the one before the current. */
typedef struct Cursor
{
	const PageSource *source;
	OrderedMerge *merge;
	const MergeRow *row;
	int64 position;	 /* of row, from 0 */
	int64 *rations;	 /* what is left of them */
	bool incomplete; /* a ration has run out, so rows after this one may be missing */
	Cut previous;
	MemoryContext previous_memory;
} Cursor;

static const Cut end_of_all = {.after = true};

static Cut
cut_at(const PageSource *source, const MergeRow *row, int nkeys, bool after)
{
	Cut cut = {nkeys, after, palloc(source->nkeys * sizeof(Datum)),
			   palloc(source->nkeys * sizeof(bool))};

	Assert(row != NULL);
	for (int i = 0; i < source->nkeys; i++)
	{
		int column = source->keys[i].ssup_attno;

		cut.isnull[i] = row->isnull[column];
		cut.values[i] =
			cut.isnull[i] ?
				0 :
				datumCopy(row->values[column], source->by_value[i], source->lengths[i]);
	}
	return cut;
}

/* How many keys, from the first on, a row has in common with a cut's values. */
static int
common_keys(const PageSource *source, const Cut *cut, const MergeRow *row)
{
	int n = 0;

	Assert(cut->values != NULL);
	while (n < source->nkeys &&
		   ApplySortComparator(
			   cut->values[n], cut->isnull[n], row->values[source->keys[n].ssup_attno],
			   row->isnull[source->keys[n].ssup_attno], &source->keys[n]) == 0)
		n++;
	return n;
}

static Cursor
open_cursor(const PageSource *source, const KeyRequest *request)
{
	Size size = source->nstreams * sizeof(int64);

	return (Cursor){.source = source,
					.rations = request->rations != NULL ?
								   memcpy(palloc(size), request->rations, size) :
								   NULL,
					.merge = source->read(request, source->arg),
					.position = -1,
					.previous_memory = AllocSetContextCreate(CurrentMemoryContext,
															 "mysql_shard_fdw page key",
															 ALLOCSET_SMALL_SIZES)};
}

static int
stream_of_row(const Cursor *cursor)
{
	return DatumGetInt32(cursor->row->values[cursor->source->stream_column]);
}

static bool
step(Cursor *cursor)
{
	CHECK_FOR_INTERRUPTS();
	if (cursor->row != NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(cursor->previous_memory);

		MemoryContextReset(cursor->previous_memory);
		cursor->previous =
			cut_at(cursor->source, cursor->row, cursor->source->nkeys, true);
		MemoryContextSwitchTo(outer);
	}
	cursor->row = ms_merge_next(cursor->merge);
	if (cursor->row == NULL)
		return false;
	cursor->position++;
	if (cursor->rations != NULL && --cursor->rations[stream_of_row(cursor)] == 0)
		cursor->incomplete = true;
	return true;
}

/* Stops early where rows may be missing.  Returns false at the end of the rows. */
static bool
step_to(Cursor *cursor, int64 position)
{
	while (cursor->position < position && !cursor->incomplete)
	{
		if (!step(cursor))
			return false;
	}
	return true;
}

/*
 * The fewest keys that tell the current row from the one before, or 0 if none do.
 * The fewer a cut has, the less it costs the streams to compare rows with it.
 */
static int
telling_keys(const Cursor *cursor)
{
	int common = cursor->position > 0 ?
					 common_keys(cursor->source, &cursor->previous, cursor->row) :
					 cursor->source->nkeys;

	return common < cursor->source->nkeys ? common + 1 : 0;
}

/* Between the current row and the one before; if they tie, on one side of both. */
static Cut
cut_before_row(const Cursor *cursor, bool after_ties)
{
	int nkeys = telling_keys(cursor);

	return nkeys > 0 ?
			   cut_at(cursor->source, cursor->row, nkeys, false) :
			   cut_at(cursor->source, cursor->row, cursor->source->nkeys, after_ties);
}

static double
unbounded_spread(const Search *search)
{
	double spread = search->source->expected_rows / (double) Max(search->distance, 1);

	return spread < 1 ? search->source->nstreams :
						Min(spread, search->source->nstreams);
}

/* For a request that ended early.  Returns whether the horizon may be the cause. */
static bool
drop_horizon(Search *search)
{
	if (search->horizon.nkeys == 0)
		return false;
	search->horizon = end_of_all;
	search->spread = unbounded_spread(search);
	return true;
}

static KeyRequest
request_for_all(const Search *search)
{
	return (KeyRequest){&search->page->from, &search->horizon, 1,
						Min(search->distance, PG_INT64_MAX - search->length) +
							search->length};
}

static int64
with_margin(double rows)
{
	return (int64) (rows + MARGIN * sqrt(rows) + MARGIN);
}

static KeyRequest
next_request(const Search *search)
{
	const PageSource *source = search->source;
	KeyRequest request = request_for_all(search);
	double distance = (double) search->distance;
	double budget = (double) source->budget;
	double least = Min(LEAST_SAMPLE, budget / 4);
	double spread = search->spread;
	double shares = 0;
	double rows;

	if (distance <= Max(budget / spread, least))
		return request;

	for (int i = 0; i < source->nstreams; i++)
		shares += search->shares[i];
	if (source->indexed && spread > Max(RATIONED_SPREAD, shares) &&
		source->expected_rows > distance * RATIONED_SPREAD)
	{
		request.rations = palloc(source->nstreams * sizeof(int64));
		spread = shares;
	}

	/* The second size makes the sample, and the keys that it leaves to read, fewest. */
	request.chance =
		Min(Max(budget / spread, least), pow(MARGIN / 2 * distance, 2.0 / 3)) /
		distance;
	rows = request.chance * (double) request.limit;
	request.limit = with_margin(rows);
	for (int i = 0; request.rations != NULL && i < source->nstreams; i++)
		request.rations[i] = with_margin(rows * search->shares[i]);
	return request;
}

/* After a ration has run out: the streams that have shown rows are the ones ahead. */
static void
raise_shares(Search *search, const KeyRequest *request, const Cursor *cursor)
{
	int nstreams = search->source->nstreams;
	int nleading = 0;

	for (int i = 0; i < nstreams; i++)
		nleading += cursor->rations[i] < request->rations[i];
	for (int i = 0; i < nstreams; i++)
	{
		double share =
			cursor->rations[i] < request->rations[i] ? SHARE_SLACK / nleading : 0;

		search->shares[i] = Min(Max(search->shares[i] * SHARE_GROWTH, share), 1);
	}
}

static int64
count_up_to(Search *search, const Cut *cut)
{
	const PageSource *source = search->source;
	int64 total = 0;

	source->count(&search->page->from, cut, search->counts, source->arg);
	for (int i = 0; i < source->nstreams; i++)
		total += search->counts[i];
	return total;
}

static void
move_cut(Search *search, const Cut *cut, int64 rows)
{
	search->page->from = *cut;
	search->distance -= rows;
}

/*
 * Counts the rows that tie with the one at the cut, and moves past them, unless
 * the page begins among them.  Then any order will do: one stream after another.
 */
static bool
find_among_ties(Search *search, const Cut *row)
{
	Cut after = {search->source->nkeys, true, row->values, row->isnull};
	int64 ties = count_up_to(search, &after);
	int64 left = search->distance;
	PagePlace *page = search->page;

	if (ties <= search->distance)
	{
		move_cut(search, &after, ties);
		return false;
	}

	if (search->finds_end && ties - search->distance >= search->length)
		page->to = after;
	for (int i = 0; i < search->source->nstreams; i++)
	{
		page->skips[i] = Max(Min(left, search->counts[i]), 0);
		if (page->to.nkeys == 0 ||
			(page->skips[i] < search->counts[i] && left > -search->length))
			page->streams = bms_add_member(page->streams, i);
		left -= search->counts[i];
	}
	return true;
}

/* One round.  Returns whether it has settled the page. */
static bool
approach(Search *search, const KeyRequest *request)
{
	double expected = request->chance * (double) search->distance;
	Cursor cursor = open_cursor(search->source, request);
	Cut pivot = end_of_all;
	bool among_ties = false;
	int64 rows;

	if (step_to(&cursor, (int64) Max(expected - search->margin * sqrt(expected), 0)))
	{
		pivot = cut_before_row(&cursor, false);
		if (step_to(&cursor, request->limit - 1) &&
			cursor.position == request->limit - 1)
		{
			among_ties = pivot.nkeys == search->source->nkeys &&
						 common_keys(search->source, &pivot, cursor.row) == pivot.nkeys;
			search->horizon = cut_before_row(&cursor, true);
		}
		if (cursor.position < request->limit - 1 && cursor.incomplete)
			raise_shares(search, request, &cursor);
		else
			search->spread = Min(search->spread, HORIZON_SPREAD);
	}
	else if (drop_horizon(search))
		return false;

	rows = count_up_to(search, &pivot);
	if (rows > search->distance)
	{
		search->margin *= 2;
		return false;
	}

	move_cut(search, &pivot, rows);
	if (pivot.nkeys == 0)
		return true;
	return (among_ties || (rows == 0 && pivot.nkeys == search->source->nkeys)) &&
		   find_among_ties(search, &pivot);
}

/* Merges every key up to the page's end.  Returns false if it is to be tried again. */
static bool
find_by_keys(Search *search, const KeyRequest *request)
{
	const PageSource *source = search->source;
	Cursor cursor = open_cursor(source, request);
	PagePlace found = {.from = search->page->from, .to = end_of_all};
	Bitmapset *skipping = NULL; /* the streams whose skips count */
	int nkeys = 0;

	found.skips = palloc0(source->nstreams * sizeof(int64));
	while (cursor.position < request->limit - 1 && step(&cursor))
	{
		int stream = stream_of_row(&cursor);

		/* The cut follows the keys, so that only ties are left to skip. */
		if (cursor.position <= search->distance && telling_keys(&cursor) > 0)
		{
			nkeys = telling_keys(&cursor);
			foreach_member(n, skipping)
				found.skips[n] = 0;
			bms_free(skipping);
			skipping = NULL;
		}
		if (cursor.position < search->distance)
		{
			found.skips[stream]++;
			skipping = bms_add_member(skipping, stream);
			continue;
		}
		if (cursor.position == search->distance && nkeys > 0)
			found.from = cut_at(source, cursor.row, nkeys, false);
		found.streams = bms_add_member(found.streams, stream);
	}

	if (cursor.row == NULL && drop_horizon(search))
		return false;
	if (cursor.row != NULL && search->finds_end)
		found.to = cut_at(source, cursor.row, source->nkeys, true);
	else if (cursor.row != NULL)
		found.streams = bms_add_range(NULL, 0, source->nstreams - 1);
	*search->page = found;
	return true;
}

static Search *
begin_search(const PageSource *source, int64 offset, int64 limit)
{
	Search *search = palloc(sizeof(Search));

	*search = (Search){.source = source,
					   .page = palloc0(sizeof(PagePlace)),
					   .distance = offset,
					   .finds_end = limit > 0 && limit <= source->budget / 4,
					   .horizon = end_of_all,
					   .margin = MARGIN,
					   .shares = palloc(source->nstreams * sizeof(double)),
					   .counts = palloc(source->nstreams * sizeof(int64))};
	search->length = search->finds_end ? limit : 1;
	search->spread = unbounded_spread(search);
	search->page->to = end_of_all;
	search->page->skips = palloc0(source->nstreams * sizeof(int64));
	for (int i = 0; i < source->nstreams; i++)
		search->shares[i] = Min(SHARE_SLACK / source->nstreams, 1);

	/* Rows without a first key are not where the index leads, and seldom wanted. */
	if (source->indexed && !source->keys[0].ssup_nulls_first)
	{
		search->horizon = (Cut){1, false, palloc0(sizeof(Datum)), palloc(sizeof(bool))};
		search->horizon.isnull[0] = true;
	}
	return search;
}

KeyRequest
ms_first_request(const PageSource *source, int64 offset, int64 limit)
{
	return next_request(begin_search(source, offset, limit));
}

PagePlace *
ms_find_page(const PageSource *source, int64 offset, int64 limit)
{
	Search *search = begin_search(source, offset, limit);

	for (int round = 0;; round++)
	{
		KeyRequest request =
			round < MAX_ROUNDS ? next_request(search) : request_for_all(search);

		if (request.chance < 1 ? approach(search, &request) :
								 find_by_keys(search, &request))
			return search->page;
	}
}
