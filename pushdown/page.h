/*
 * page.h
 *		Deep pages: which scans skip their own OFFSET, and what they ask the shards.
 */
#ifndef MS_PUSHDOWN_PAGE_H
#define MS_PUSHDOWN_PAGE_H

#include "merge/page.h"
#include "pushdown/planner.h"

/* mysql_shard.deep_page_offset */
extern int ms_deep_page_offset;

extern void ms_page_init(void);

/* GetForeignUpperPaths: moves the OFFSET of a Limit into the ordered scan below it. */
extern void ms_get_page_paths(PlannerInfo *root, UpperRelationKind stage,
							  RelOptInfo *input, RelOptInfo *output, void *extra);

/* Is it quicker to search for the page than to fetch all rows before it? */
extern bool ms_page_is_deep(const ShardQuery *query, int64 offset, int nstatements);

/* A copy of an ordered query, for only its rows between two cuts. */
extern ShardQuery *ms_query_between(const ShardQuery *query, const Cut *from,
									const Cut *to);

#endif
