/*
 * match.h
 *		Finds the rules that values of a key can match.
 *
 * Sets of rules are Bitmapsets of positions in the RuleIndex.
 */
#ifndef MS_MATCH_H
#define MS_MATCH_H

#include "routing/rules.h"

/* Takes the rules from first to before end. */
typedef void (*RuleVisitor)(int first, int end, void *arg);

/* A search by one of the routing's two keys.  It may visit a rule twice. */
typedef struct RuleSearch
{
	const Routing *routing;
	const RoutingKey *key;
	const Bitmapset *within; /* others may be left out; NULL for all rules */
	RuleVisitor visit;
	void *arg;
} RuleSearch;

extern void ms_search_value(const RuleSearch *search, const KeyValue *value);
extern void ms_search_ordinals(const RuleSearch *search, Span ordinals);
extern void ms_search_all(const RuleSearch *search);

/* A RuleVisitor whose argument is the address of a Bitmapset. */
extern void ms_collect_rules(int first, int end, void *arg);

extern Bitmapset *ms_all_rules(const Routing *routing);
extern Bitmapset *ms_shards_of_rules(const Routing *routing, const Bitmapset *rules);

/* Bounds on what a key's algorithm makes of a range of ordinals. */
extern Span ms_results_of_ordinals(const RoutingKey *key, Span ordinals);

/* The period that a result of the table_key's algorithm stands for. */
extern int128 ms_period_of(const Routing *routing, int128 result);

/* The rule for exactly these results of the two algorithms, or NULL. */
extern const Rule *ms_find_rule(const Routing *routing, int128 db_result,
								int128 table_result);

/* route.c; rows are given with all their attributes */

/* The shards that queries for a row's keys read, and whether this is one of them. */
extern Bitmapset *ms_shards_for_row(const Routing *routing, const Datum *values,
									const bool *isnull);
extern bool ms_row_fits(const Routing *routing, int shard, const Datum *values,
						const bool *isnull);

/* For messages: "a = 1, b = 2". */
extern char *ms_describe_keys(const Routing *routing, const Datum *values,
							  const bool *isnull);

#endif
