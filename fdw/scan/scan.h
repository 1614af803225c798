/*
 * scan.h
 *		The Foreign Scan, as it is executed and explained.
 */
#ifndef MS_SCAN_H
#define MS_SCAN_H

#include "foreign/fdwapi.h"

#include "fdw/scan/fanout.h"
#include "fdw/scan/replan.h"
#include "merge/ordered.h"
#include "merge/seen.h"

/* What EXPLAIN ANALYZE shows, over all runs of a scan. */
typedef struct ScanTotals
{
	Bitmapset *shards; /* of the first table, that were read */
	List *statements;  /* of the last run */
	uint64 keys;	   /* sent for a join */
	bool too_many_keys;
	bool searched; /* for a deep page */
	uint64 round_trips;
	uint64 rows;
	uint64 bytes;
	double elapsed_ms;
	char *slowest;
	double slowest_ms;
} ScanTotals;

typedef struct ShardScan
{
	ForeignScanState *node;
	ShardQuery *query;
	List *parameters; /* ExprStates */
	RemoteSession *session;
	Reader *readers;		   /* for each output */
	int *destinations;		   /* for each returned output, its place in the tuple */
	MemoryContext twin_memory; /* set if the query hides rows */

	/* One run, from the first row wanted until a rescan. */
	MemoryContext run_memory;
	bool running;
	List *batches; /* bound queries that have yet to get a Fanout */
	Fanout *fanout;
	QueryDesc *replanned; /* if set, it has taken the fanout's place */
	OrderedMerge *merge;
	SeenValues
		*seen; /* set if the rows are single integers whose repeats do not count */
	int next_unit;
	int wave_size;
	int64 rows_wanted; /* or NO_LIMIT */
	int64 rows_to_discard;

	ScanTotals totals;
} ShardScan;

extern void ms_begin_scan(ForeignScanState *node, int eflags);
extern TupleTableSlot *ms_iterate_scan(ForeignScanState *node);
extern void ms_rescan(ForeignScanState *node);
extern void ms_end_scan(ForeignScanState *node);
extern void ms_explain_scan(ForeignScanState *node, ExplainState *es);

/* Evaluates a parameter, into the current memory context. */
extern Const *ms_parameter_value(ShardScan *scan, ExprState *parameter);

/* The scan's query with all its parameters evaluated. */
extern ShardQuery *ms_bind_parameters(ShardScan *scan);

/* The LIMIT for the shards of a bound query, or NO_LIMIT. */
extern int64 ms_rows_wanted(const ShardQuery *query);

/* keys.c: the bound query, narrowed to each batch of a join's keys. */
extern List *ms_key_batches(ShardScan *scan, ShardQuery *query);

/* How the merge compares rows of the scan's outputs. */
extern SortSupport ms_sort_keys(const ShardScan *scan);

/*
 * page.c.  ms_skip_offset() narrows the scan's new Fanout to the page, or else
 * sets rows_to_discard.  ms_rehearse_search() writes a search's first Statements.
 */
extern bool ms_searches_for_page(const Fanout *fanout);
extern void ms_skip_offset(ShardScan *scan);
extern List *ms_rehearse_search(ShardScan *scan, Fanout *fanout);

/* twins.c; the first is for each new Fanout. */
extern void ms_prepare_hiding(ShardScan *scan);
extern bool ms_hides_current_row(ShardScan *scan, const Statement *statement);

/* Adds the statements in flight to the totals, and closes them. */
extern void ms_finish_batch(ShardScan *scan);

#endif
