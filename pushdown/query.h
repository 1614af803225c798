/*
 * query.h
 *		What a scan asks of the shards, in PostgreSQL's expressions.
 *
 * The planner decides on a ShardQuery; the executor puts in the values of its
 * parameters and writes it out, for each shard according to that shard's types.
 * Vars keep the planner's range table indexes throughout.
 */
#ifndef MS_QUERY_H
#define MS_QUERY_H

#include "nodes/lockoptions.h"
#include "nodes/primnodes.h"

#include "routing/routing.h"

/* MySQL sorts or sends this many rows in about the time of a statement. */
#define FEW_ROWS 500

/* Which of a table's shards take part in one statement. */
typedef enum Reach
{
	REACH_DRIVER,  /* each in turn; for the first table only */
	REACH_PARTNER, /* the one that can match its anchor's shard */
	REACH_EACH,	   /* in turn, each of those in the driver's database */
	REACH_ALL	   /* all of those in one database together */
} Reach;

typedef struct QueryTable
{
	Index varno;
	Oid relid;
	Reach reach;
	List *filters; /* all restrictions on it, pushed or not, for pruning */

	/* Matching rows lie together because these columns are equal. */
	Index anchor;
	List *anchor_attnums;
	List *attnums;
} QueryTable;

typedef struct SortKey
{
	int output; /* position among the outputs */
	bool descending;
	bool nulls_first;
} SortKey;

typedef struct ShardQuery
{
	List *tables; /* QueryTables */
	Node *from;	  /* a RangeTblRef, or a JoinExpr whose quals are a List */
	List *conditions;
	List *sieves; /* implied by the filters that stay local; see write/sieve.c */

	/* Further conditions, key = ANY (NULL), whose arrays merge/collect.c supplies. */
	List *key_tests;
	int key_channel;

	/* The first nreturned outputs fill the scan's tuple; the merge needs the rest. */
	List *outputs;
	int nreturned;

	bool grouped;
	List *group_keys; /* each one has the same value throughout a group */
	List *buckets;	  /* likewise, but the shards compute only something finer */
	List *having;

	/* Lists of attnums; the plan trusts each to keep its rows within one statement. */
	List *whole_by;

	List *order; /* SortKeys */

	/* No more than offset + limit rows are needed; either may be NULL. */
	Expr *limit;
	Expr *offset;
	bool skips_offset; /* the scan does, and not a Limit above it */

	bool hides_rows; /* the scan drops some, by their keys; see fdw/scan/twins.c */

	LockClauseStrength lock;
	LockWaitPolicy lock_wait;

	/* For an UPDATE or DELETE that the shards do whole. */
	List *assigned; /* the attnum that each output goes to */
	bool counts_rows;

	/* These are never in a plan. */
	bool speculative; /* PostgreSQL will drop some rows, on which nothing may fail */
	double sample;	  /* the chance that a row is taken; 0 for all rows */
	bool one_stream;  /* rows with a NULL first key get no statement of their own */

	Oid userid;			/* whose mapping to use; InvalidOid for the current user */
	bool runs_once;		/* there is no rescan, and no other scan in the statement */
	bool examines_many; /* no index narrows the conditions to a few rows */
	double rows_per_shard;
	List *notes; /* Strings: why something stays in PostgreSQL */
} ShardQuery;

extern ShardQuery *ms_query_copy(const ShardQuery *query);

/* A plan can hold only Nodes. */
extern List *ms_query_pack(const ShardQuery *query);
extern ShardQuery *ms_query_unpack(List *packed);

/* Adds an output unless it is there, and returns its position. */
extern int ms_query_output(ShardQuery *query, Expr *expr);

/* The attribute numbers of one table that the shards' statements name. */
extern Bitmapset *ms_query_columns(const ShardQuery *query, Index varno);

/* ms_group_locality() for an integer List. */
extern Locality ms_columns_locality(const Routing *routing, List *attnums);

/* Has the expression one value for all rows of a scan? */
extern bool ms_is_scan_constant(Node *node);

/*
 * Replaces each such expression, other than a Const, with a placeholder, and
 * returns the expressions.  ms_query_bind() replaces the nth placeholder with
 * the nth of values, unless that is NULL.
 */
extern List *ms_query_extract_parameters(ShardQuery *query);
extern ShardQuery *ms_query_bind(const ShardQuery *query, List *values);

#endif
