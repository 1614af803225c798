/*
 * rules.c
 *		A table's rules, arranged so that a key finds its own without a scan.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "routing/rules.h"
#include "routing/scheme.h"

/* A rule, with the database that it stands for. */
typedef struct Placement
{
	Rule *rule;
	const ShardDb *db;
	int128 first_period; /* of all rules of its physical table */
} Placement;

static int32
effective_count(const Routing *scheme, int32 db_count)
{
	if (!ms_has_key(&scheme->db_key))
		return 0;
	return db_count > 0 ? db_count : scheme->db_key.algorithm->count;
}

static int32
greatest_common_divisor(int32 a, int32 b)
{
	while (b != 0)
	{
		int32 remainder = a % b;

		a = b;
		b = remainder;
	}
	return a;
}

int32
ms_next_shared_database(const Routing *scheme, const Rule *rule, int32 db_count,
						int32 previous)
{
	int32 own_count = effective_count(scheme, rule->db_count);
	int32 count = effective_count(scheme, db_count);
	int64 next = (int64) previous + 1;

	if (count == own_count)
		return rule->db_index > previous ? rule->db_index : -1;

	if (!ms_method_is_jump(scheme->db_key.algorithm->method))
		next += (int64) ms_floor_mod(rule->db_index - next,
									 greatest_common_divisor(count, own_count));
	else if (rule->db_index < count)
	{
		/* With more buckets a key stays, or jumps to one of the new ones. */
		next = next <= rule->db_index ? rule->db_index : Max(next, own_count);
	}
	return next < count ? (int32) next : -1;
}

static char *
describe_rule(const Rule *rule)
{
	return psprintf("%s (db_index %d%s, periods %s to %s)", rule->table_name,
					rule->db_index,
					rule->db_count > 0 ? psprintf(" of %d", rule->db_count) : "",
					ms_wide_text(rule->periods.low), ms_wide_text(rule->periods.high));
}

static void
report_rule(const Routing *scheme, const Rule *rule, const char *problem,
			const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("invalid rule for foreign table \"%s\": %s",
				   get_rel_name(scheme->relid), problem),
			errdetail("The rule is for %s.", describe_rule(rule)), errhint("%s", hint));
}

void
ms_rule_check(const Routing *scheme, const Rule *rule)
{
	int32 db_count = effective_count(scheme, rule->db_count);
	const Algorithm *algorithm = scheme->table_key.algorithm;

	if (rule->table_name[0] == '\0')
		report_rule(scheme, rule, "table_name is empty", "Name the table in MySQL.");
	if (rule->periods.low > rule->periods.high)
		report_rule(scheme, rule, "the range is reversed",
					"period_start must not be greater than period_end.");
	if (!scheme->verified)
		return;

	if (db_count == 0 && rule->db_count > 0)
		report_rule(scheme, rule, "it has a db_count, but the table has no db_key",
					"Leave db_count null.");
	if (db_count > 0 && rule->db_index >= db_count)
		report_rule(scheme, rule,
					psprintf("db_index is not below db_count %d", db_count),
					"Raise the table's db_count, or give the rule its own.");
	if (algorithm == NULL && !ms_spans_overlap(rule->periods, (Span){0, 0}))
		report_rule(scheme, rule, "without a table_key, every row is in period 0",
					"Set the option table_key, or leave out the periods.");
	if (algorithm != NULL && algorithm->count > 0 &&
		!ms_spans_overlap(rule->periods, (Span){0, algorithm->count - 1}))
		report_rule(scheme, rule,
					psprintf("periods run from 0 to %d", algorithm->count - 1),
					"They are taken modulo the option table_count.");
}

void
ms_rules_check_apart(const Routing *scheme, const Rule *a, const Rule *b)
{
	const char *hint = "Both ends of a range are inclusive.";

	if (!ms_spans_overlap(a->periods, b->periods))
		return;
	if (ms_has_key(&scheme->db_key) || scheme->broadcast)
	{
		if (ms_next_shared_database(scheme, a, b->db_count, b->db_index - 1) !=
			b->db_index)
			return;
	}
	else if (a->db_index != b->db_index || !ms_has_key(&scheme->table_key))
		hint = "Give the table the key that tells them apart, or the option verified "
			   "'false' to read them all, or broadcast 'true' if they are copies.";

	ereport(
		ERROR, errcode(ERRCODE_EXCLUSION_VIOLATION),
		errmsg("rules of foreign table \"%s\" overlap", get_rel_name(scheme->relid)),
		errdetail("A row could belong in both %s and %s.", describe_rule(b),
				  describe_rule(a)),
		errhint("%s", hint));
}

int
ms_database_position(List *databases, int32 db_index)
{
	int low = 0;
	int high = list_length(databases);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const ShardDb *db = list_nth(databases, middle);

		if (db->db_index == db_index)
			return middle;
		if (db->db_index < db_index)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

const ShardDb *
ms_find_database(List *databases, int32 db_index)
{
	int position = ms_database_position(databases, db_index);

	return position < 0 ? NULL : list_nth(databases, position);
}

static int
compare_addresses(const ShardDb *a, const ShardDb *b)
{
	int order = strcmp(a->dbname, b->dbname);

	if (order == 0)
		order = pg_strcasecmp(a->host, b->host);
	return order != 0 ? order : ms_compare(a->port, b->port);
}

static int
compare_by_address(const ListCell *a, const ListCell *b)
{
	const ShardDb *x = lfirst(a);
	const ShardDb *y = lfirst(b);
	int order = compare_addresses(x, y);

	return order != 0 ? order : ms_compare(x->db_index, y->db_index);
}

/*
 * Per database, the first with the same address.  Several numbers may stand for
 * one database, and a table that is named under two of them is still one table.
 */
static const ShardDb **
first_of_each_address(List *databases)
{
	const ShardDb **firsts = palloc(sizeof(ShardDb *) * list_length(databases));
	List *sorted = list_copy(databases);
	const ShardDb *first = NULL;

	list_sort(sorted, compare_by_address);
	foreach_ptr(ShardDb, db, sorted)
	{
		if (first == NULL || compare_addresses(first, db) != 0)
			first = db;
		firsts[ms_database_position(databases, db->db_index)] = first;
	}
	list_free(sorted);
	return firsts;
}

List *
ms_distinct_databases(List *databases)
{
	const ShardDb **firsts = first_of_each_address(databases);
	List *distinct = NIL;

	foreach_ptr(ShardDb, db, databases)
	{
		if (firsts[foreach_current_index(db)] == db)
			distinct = lappend(distinct, db);
	}
	return distinct;
}

/* Gives the order of Routing.shards, once first_period is set. */
static int
compare_placements(const void *a, const void *b)
{
	const Placement *x = a;
	const Placement *y = b;

	if (x->db != y->db)
		return ms_compare(x->db->db_index, y->db->db_index);
	if (x->first_period != y->first_period)
		return ms_compare(x->first_period, y->first_period);
	return strcmp(x->rule->table_name, y->rule->table_name);
}

/* The end of the run of placements that name the same table as the one at first. */
static int
end_of_table(const Placement *placements, int count, int first)
{
	int end = first + 1;

	while (end < count && compare_placements(&placements[first], &placements[end]) == 0)
		end++;
	return end;
}

static Placement *
place_rules(const Routing *routing)
{
	const RuleIndex *index = routing->rules;
	const ShardDb **firsts = first_of_each_address(index->databases);
	Placement *placements = palloc0(sizeof(Placement) * index->nrules);

	for (int i = 0; i < index->nrules; i++)
	{
		int position = ms_database_position(index->databases, index->rules[i].db_index);

		if (position < 0)
			ms_report_unknown_database(routing, &index->rules[i]);
		placements[i].rule = &index->rules[i];
		placements[i].db = firsts[position];
	}
	pfree((void *) firsts);
	return placements;
}

void
ms_report_unknown_database(const Routing *scheme, const Rule *rule)
{
	ereport(ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
			errmsg("server \"%s\" has no database with db_index %d",
				   GetForeignServer(scheme->server)->servername, rule->db_index),
			errdetail("Foreign table \"%s\" has a rule for %s.",
					  get_rel_name(scheme->relid), describe_rule(rule)),
			errhint("Add the database to mysql_shard.shard_db first."));
}

static void
number_shards(Routing *routing)
{
	int count = routing->rules->nrules;
	Placement *placements = place_rules(routing);

	qsort(placements, count, sizeof(Placement), compare_placements);
	for (int first = 0, end; first < count; first = end)
	{
		int128 first_period = WIDE_MAX;

		end = end_of_table(placements, count, first);
		for (int i = first; i < end; i++)
			first_period = Min(first_period, placements[i].rule->periods.low);
		for (int i = first; i < end; i++)
			placements[i].first_period = first_period;
	}
	qsort(placements, count, sizeof(Placement), compare_placements);

	routing->shards = palloc(sizeof(Shard) * count);
	for (int first = 0, end; first < count; first = end)
	{
		Shard *shard = &routing->shards[routing->nshards];

		end = end_of_table(placements, count, first);
		shard->db = placements[first].db;
		shard->table_name = pstrdup(placements[first].rule->table_name);
		for (int i = first; i < end; i++)
		{
			placements[i].rule->shard = routing->nshards;
			placements[i].rule->table_name = shard->table_name;
		}
		routing->nshards++;
	}
	pfree(placements);
}

static RuleGroup
group_of(const Routing *routing, const Rule *rule)
{
	int32 db_count = effective_count(routing, rule->db_count);

	return (RuleGroup){db_count, db_count > 0 ? rule->db_index : 0};
}

static int
compare_groups(const void *a, const void *b)
{
	const RuleGroup *x = a;
	const RuleGroup *y = b;

	if (x->db_count != y->db_count)
		return ms_compare(x->db_count, y->db_count);
	return ms_compare(x->db_index, y->db_index);
}

static int
compare_rules(const void *a, const void *b, void *routing)
{
	const Rule *x = a;
	const Rule *y = b;
	RuleGroup x_group = group_of(routing, x);
	RuleGroup y_group = group_of(routing, y);
	int order = compare_groups(&x_group, &y_group);

	if (order == 0)
		order = ms_compare(x->periods.low, y->periods.low);
	if (order == 0)
		order = ms_compare(x->db_index, y->db_index);
	return order != 0 ? order : strcmp(x->table_name, y->table_name);
}

static void
form_groups(Routing *routing)
{
	RuleIndex *index = routing->rules;
	RuleGroup *group = NULL;

	qsort_arg(index->rules, index->nrules, sizeof(Rule), compare_rules, routing);
	index->groups = palloc(sizeof(RuleGroup) * index->nrules);
	for (int i = 0; i < index->nrules; i++)
	{
		Rule *rule = &index->rules[i];
		RuleGroup own = group_of(routing, rule);

		if (group == NULL || compare_groups(group, &own) != 0)
		{
			if (group == NULL || group->db_count != own.db_count)
				index->db_counts = lappend_int(index->db_counts, own.db_count);
			group = &index->groups[index->ngroups++];
			*group = own;
			group->first = i;
		}
		group->end = i + 1;
		rule->group = index->ngroups - 1;
		rule->reach = rule->periods.high;
		if (i > group->first)
			rule->reach = Max(rule->reach, rule[-1].reach);
	}
}

void
ms_rules_attach(Routing *routing, List *rules, List *databases)
{
	static uint64 last_version;
	RuleIndex *index = palloc0(sizeof(RuleIndex));

	index->databases = databases;
	index->rules = palloc(sizeof(Rule) * list_length(rules));
	foreach_ptr(Rule, rule, rules)
		index->rules[index->nrules++] = *rule;

	routing->version = ++last_version;
	routing->rules = index;
	routing->nshards = 0;
	form_groups(routing);
	number_shards(routing);
	ms_summarize_locality(routing);
}

const RuleGroup *
ms_find_group(const RuleIndex *index, int32 db_count, int32 db_index)
{
	RuleGroup wanted = {db_count, db_index};

	return bsearch(&wanted, index->groups, index->ngroups, sizeof(RuleGroup),
				   compare_groups);
}

const Rule *
ms_covering_rule(const RuleIndex *index, const RuleGroup *group, Span periods,
				 const Rule *previous)
{
	int end = previous ? (int) (previous - index->rules) : group->first;

	/* To begin with, find the first rule that starts too late. */
	for (int high = previous ? end : group->end; end < high;)
	{
		int middle = end + (high - end) / 2;

		if (index->rules[middle].periods.low <= periods.high)
			end = middle + 1;
		else
			high = middle;
	}

	/* Thanks to reach, this is right even for rules that overlap. */
	for (int i = end - 1; i >= group->first && index->rules[i].reach >= periods.low;
		 i--)
	{
		if (index->rules[i].periods.high >= periods.low)
			return &index->rules[i];
	}
	return NULL;
}

const RuleGroup *
ms_next_shared_group(const Routing *scheme, const Rule *rule, const RuleIndex *index,
					 int32 db_count, const RuleGroup *previous)
{
	int32 db_index = previous ? previous->db_index : -1;

	if (db_count == 0)
		return previous ? NULL : ms_find_group(index, 0, 0);
	while ((db_index = ms_next_shared_database(scheme, rule, db_count, db_index)) >= 0)
	{
		const RuleGroup *group = ms_find_group(index, db_count, db_index);

		if (group != NULL)
			return group;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static void
check_apart_from_all(const Routing *routing, const Rule *rule)
{
	const RuleIndex *index = routing->rules;

	foreach_int(db_count, index->db_counts)
	{
		const RuleGroup *group = NULL;

		while ((group = ms_next_shared_group(routing, rule, index, db_count, group)))
		{
			foreach_covering(other, index, group, rule->periods)
			{
				if (other != rule)
					ms_rules_check_apart(routing, rule, other);
			}
		}
	}
}

void
ms_rules_check_all(const Routing *routing)
{
	const RuleIndex *index = routing->rules;

	for (int i = 0; i < index->nrules; i++)
		ms_rule_check(routing, &index->rules[i]);
	for (int i = 0; routing->verified && i < index->nrules; i++)
		check_apart_from_all(routing, &index->rules[i]);
}
