/*
 * source.h
 *		Rules that MySQL has the last word on: tables that follow a pattern,
 *		and a table of rules that the application keeps.
 */
#ifndef MS_SOURCE_H
#define MS_SOURCE_H

#include "fdw/options.h"
#include "routing/pattern.h"
#include "routing/rules.h"

typedef struct RuleSource
{
	const Pattern *pattern;
	int64 period_width; /* 0 if not set */
	int64 period_origin;

	const char *rule_table;
	int32 rule_db_index;
	const char *rule_logical_table;
	bool rule_end_inclusive;
} RuleSource;

extern const OptionSpec ms_source_options[];

/* NULL if the options name no source. */
extern const RuleSource *ms_source_read(List *options);

/* The periods that a table's name stands for, if the pattern says. */
extern bool ms_periods_of_name(const Routing *routing, const char *name, Span *periods);

/* The ShardDbs in which a table without a stored rule could matter to a query. */
extern List *ms_databases_to_list(const Routing *routing, Index varno, List *clauses);

/* Could a query find more shards than the routing has, other than by failing? */
extern bool ms_may_gain_shards(const Routing *routing);

/* Will each table of a, also a future one, have the periods of at most one of b? */
extern bool ms_periods_align(const Routing *a, const Routing *b);

/* The names of all tables in one database. */
typedef struct Listing
{
	const ShardDb *db;
	List *names;
} Listing;

/*
 * The routing's rules, with those that came from the pattern brought up to date
 * with these Listings.  Stored rules stay even if their table is gone, which
 * makes it an error to query them, unless drop_missing.
 */
extern List *ms_rules_from_listings(const Routing *routing, List *listings,
									bool drop_missing);

#endif
