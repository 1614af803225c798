/*
 * rules.h
 *		A table's rules, arranged so that a key finds its own without a scan.
 */
#ifndef MS_RULES_H
#define MS_RULES_H

#include "routing/algorithm.h"

typedef struct Rule
{
	Span periods;
	int32 db_index;
	int32 db_count; /* the rule's own, or 0 */
	const char *table_name;
	bool discovered; /* found in MySQL, and not in the catalog */

	/* Set once it is part of a RuleIndex. */
	int shard;
	int group;
	int128 reach; /* the last period of this or any earlier rule of its group */
} Rule;

/* The rules that the same values of db_key lead to; without one, all rules. */
typedef struct RuleGroup
{
	int32 db_count; /* 0 without a db_key */
	int32 db_index;
	int first;
	int end;
} RuleGroup;

typedef struct RuleIndex
{
	int nrules;
	Rule *rules; /* by group, then by first period */
	int ngroups;
	RuleGroup *groups; /* by db_count, then by db_index */
	List *db_counts;   /* those of the groups, once each */
	List *databases;   /* all of the server's ShardDbs */

	/* How far each key alone keeps rows together. */
	Locality by_no_key;
	Locality by_db_key;
	Locality by_table_key;
	List *joins;			 /* what ms_join_locality() has worked out */
	const Routing *frontier; /* see source.c */
} RuleIndex;

/* Gives a Routing from ms_scheme_read() its shards and rules, as copies of these. */
extern void ms_rules_attach(Routing *routing, List *rules, List *databases);

/* The database with this number, among those of ms_read_databases(); or NULL. */
extern const ShardDb *ms_find_database(List *databases, int32 db_index);
extern int ms_database_position(List *databases, int32 db_index);

/* Without those whose address an earlier one has. */
extern List *ms_distinct_databases(List *databases);

extern const RuleGroup *ms_find_group(const RuleIndex *index, int32 db_count,
									  int32 db_index);

/* Loops over the rules of a group that cover any of some periods, last first. */
#define foreach_covering(rule, index, group, periods)                                  \
	for (const Rule *rule = ms_covering_rule(index, group, periods, NULL); (rule);     \
		 (rule) = ms_covering_rule(index, group, periods, rule))
extern const Rule *ms_covering_rule(const RuleIndex *index, const RuleGroup *group,
									Span periods, const Rule *previous);

/*
 * The least db_index above previous that keys of this rule can have under
 * another db_count (0 for the table's), or -1.
 */
extern int32 ms_next_shared_database(const Routing *scheme, const Rule *rule,
									 int32 db_count, int32 previous);

/* Likewise, the next group of an index with the same db_key; previous may be NULL. */
extern const RuleGroup *ms_next_shared_group(const Routing *scheme, const Rule *rule,
											 const RuleIndex *index, int32 db_count,
											 const RuleGroup *previous);

/* Raise if no row could match the rule, or one row could match both. */
extern void ms_rule_check(const Routing *scheme, const Rule *rule);
extern void ms_rules_check_apart(const Routing *scheme, const Rule *a, const Rule *b);

[[noreturn]] extern void ms_report_unknown_database(const Routing *scheme,
													const Rule *rule);

/* Checks rules that did not come through the catalog's triggers. */
extern void ms_rules_check_all(const Routing *routing);

/* cache.c */

/* A routing of its own, even without rules, with the keys that are only proposed. */
extern Routing *ms_routing_read(Oid relid);

/* The routing itself if it has these rules; else a new one, kept in its place. */
extern const Routing *ms_routing_replace(const Routing *routing, List *rules);

/* gaps.c */

/* Appends the parts of the rule within that none of some other Rules covers. */
extern List *ms_add_gaps(List *gaps, const Routing *routing, const Rule *within,
						 List *rules);

/* Rules, without tables, for the keys that have none. */
extern List *ms_find_gaps(const Routing *routing);

/* locality.c */
extern void ms_summarize_locality(Routing *routing);

#endif
