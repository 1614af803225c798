/*
 * source.c
 *		Works out the rules of tables that follow a pattern.
 *
 * A query must look for new tables only if it can reach periods that no stored
 * rule covers.  Those gaps are themselves kept as the rules of a second Routing,
 * the frontier, so that ordinary pruning says where to look.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "routing/scheme.h"
#include "routing/source.h"

static void
check_pattern(DefElem *option)
{
	(void) ms_pattern_parse(defGetString(option));
}

static void
check_width(DefElem *option)
{
	(void) ms_option_integer(option, 1, PG_INT64_MAX);
}

static void
check_origin(DefElem *option)
{
	(void) ms_option_integer(option, PG_INT64_MIN, PG_INT64_MAX);
}

static void
check_db_index(DefElem *option)
{
	(void) ms_option_integer(option, 0, PG_INT32_MAX);
}

const OptionSpec ms_source_options[] = {
	{"table_pattern", ForeignTableRelationId, check_pattern},
	{"period_width", ForeignTableRelationId, check_width},
	{"period_origin", ForeignTableRelationId, check_origin},
	{"rule_table", ForeignTableRelationId, ms_check_not_empty},
	{"rule_db_index", ForeignTableRelationId, check_db_index},
	{"rule_logical_table", ForeignTableRelationId, ms_check_not_empty},
	{"rule_end_inclusive", ForeignTableRelationId, ms_check_bool},
	{NULL}};

static int64
integer_or_zero(List *options, const char *name)
{
	DefElem *option = ms_find_option(options, name);

	return option ? ms_option_integer(option, PG_INT64_MIN, PG_INT64_MAX) : 0;
}

const RuleSource *
ms_source_read(List *options)
{
	const char *pattern = ms_option(options, "table_pattern");
	const char *rule_table = ms_option(options, "rule_table");
	const char *logical_table = ms_option(options, "rule_logical_table");
	RuleSource *source;

	if (pattern == NULL && rule_table == NULL)
		return NULL;
	if (pattern != NULL && rule_table != NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("options table_pattern and rule_table exclude each other"));

	source = palloc(sizeof(RuleSource));
	source->pattern = pattern ? ms_pattern_parse(pattern) : NULL;
	source->period_width = integer_or_zero(options, "period_width");
	source->period_origin = integer_or_zero(options, "period_origin");
	source->rule_table = rule_table ? ms_trim(rule_table) : NULL;
	source->rule_db_index = (int32) integer_or_zero(options, "rule_db_index");
	source->rule_logical_table = logical_table ? ms_trim(logical_table) : NULL;
	source->rule_end_inclusive = ms_option_bool(options, "rule_end_inclusive", true);
	return source;
}

bool
ms_periods_of_name(const Routing *routing, const char *name, Span *periods)
{
	const RuleSource *source = routing->source;
	NameFields fields;

	if (!ms_has_key(&routing->table_key) ||
		!ms_pattern_match(source->pattern, name, &fields))
		return false;
	if (fields.year >= 0)
		return ms_date_periods(routing->table_key.algorithm->method, &fields, periods);
	if (source->period_width == 0 || fields.number < 0 || fields.number > PG_INT64_MAX)
		return false;
	periods->low = source->period_origin + fields.number * source->period_width;
	periods->high = periods->low + source->period_width - 1;
	return ms_wide_is_finite(periods->high);
}

/* No other table of the pattern can have the periods of a rule that follows it. */
static bool
follows_pattern(const Routing *routing, const Rule *rule)
{
	Span periods;

	return !rule->discovered &&
		   ms_periods_of_name(routing, rule->table_name, &periods) &&
		   periods.low == rule->periods.low && periods.high == rule->periods.high;
}

static List *
add_gap_rules(List *rules, const Routing *routing, const ShardDb *db, int32 db_count)
{
	const RuleIndex *index = routing->rules;
	const RuleGroup *group =
		ms_find_group(index, db_count, db_count ? db->db_index : 0);
	List *covering = NIL;

	for (int i = group ? group->first : 0; group != NULL && i < group->end; i++)
	{
		if (follows_pattern(routing, &index->rules[i]))
			covering = lappend(covering, &index->rules[i]);
	}
	return ms_add_gaps(rules, routing, &(Rule){SPAN_ALL, db->db_index, db_count, ""},
					   covering);
}

static const Routing *
frontier_of(const Routing *routing)
{
	RuleIndex *index = routing->rules;
	List *gaps = NIL;
	MemoryContext caller;
	Routing *frontier;

	if (index->frontier != NULL)
		return index->frontier;
	foreach_ptr(ShardDb, db, index->databases)
	{
		foreach_int(db_count, index->db_counts)
		{
			if (db_count == 0 || db->db_index < db_count)
				gaps = add_gap_rules(gaps, routing, db, db_count);
		}
	}

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(index));
	frontier = palloc(sizeof(Routing));
	*frontier = *routing;
	ms_rules_attach(frontier, gaps, index->databases);
	MemoryContextSwitchTo(caller);
	return index->frontier = frontier;
}

List *
ms_databases_to_list(const Routing *routing, Index varno, List *clauses)
{
	const RuleIndex *index = routing->rules;
	const Routing *frontier = frontier_of(routing);
	Bitmapset *reached = ms_prune(frontier, varno, clauses);
	int32 db_count = llast_int(index->db_counts);
	List *databases = NIL;

	foreach_member(shard, reached)
		databases =
			lappend(databases, unconstify(ShardDb *, frontier->shards[shard].db));

	/* No key leads to these, so a table there is an error that must not be missed. */
	for (int i = list_length(index->databases) - 1; databases && db_count > 0 && i >= 0;
		 i--)
	{
		ShardDb *db = list_nth(index->databases, i);

		if (db->db_index < db_count)
			break;
		databases = lappend(databases, db);
	}
	return databases;
}

bool
ms_may_gain_shards(const Routing *routing)
{
	const RuleSource *source = routing->source;
	NameFields fields;

	if (!routing->live)
		return false;
	if (source->pattern == NULL || !routing->verified ||
		!ms_pattern_match(source->pattern, routing->shards[0].table_name, &fields))
		return true;
	return ms_has_key(&routing->table_key) &&
		   (fields.year >= 0 || source->period_width != 0) &&
		   frontier_of(routing)->nshards > 0;
}

/* Do the names alone give all periods?  If so, gives the fields of one of them. */
static bool
is_regular(const Routing *routing, NameFields *fields)
{
	if (!routing->live || routing->source->pattern == NULL)
		return false;
	for (int i = 0; i < routing->rules->nrules; i++)
	{
		const Rule *rule = &routing->rules->rules[i];

		if (!rule->discovered && !follows_pattern(routing, rule))
			return false;
	}
	return ms_pattern_match(routing->source->pattern, routing->shards[0].table_name,
							fields);
}

bool
ms_periods_align(const Routing *a, const Routing *b)
{
	NameFields x;
	NameFields y;

	return is_regular(a, &x) && is_regular(b, &y) && (x.year < 0) == (y.year < 0) &&
		   (x.month < 0) == (y.month < 0) && (x.day < 0) == (y.day < 0) &&
		   a->source->period_width == b->source->period_width &&
		   a->source->period_origin == b->source->period_origin;
}

/* A new period is spread like the stored one before it. */
static int32
inherited_db_count(const RuleIndex *index, Span periods)
{
	const Rule *before = NULL;

	if (list_length(index->db_counts) == 1)
		return index->rules[0].db_count;
	for (int i = 0; i < index->nrules; i++)
	{
		const Rule *rule = &index->rules[i];

		if (!rule->discovered && rule->periods.low <= periods.low &&
			(before == NULL || rule->periods.low > before->periods.low))
			before = rule;
	}
	return before ? before->db_count : 0;
}

static Rule *
discover_rule(const Routing *routing, const ShardDb *db, const char *name)
{
	Rule *rule = palloc(sizeof(Rule));

	*rule = (Rule){.db_index = db->db_index, .table_name = name, .discovered = true};
	if (ms_periods_of_name(routing, name, &rule->periods))
		rule->db_count = inherited_db_count(routing->rules, rule->periods);
	else if (routing->verified)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s.%s follows the pattern of foreign table \"%s\", but "
					   "has no rule",
					   db->dbname, name, get_rel_name(routing->relid)),
				errdetail("Its name does not say which periods it holds."),
				errhint("Add its rule, or set the option period_width, or name the "
						"date's fields in table_pattern."));
	else
		rule->periods = (Span){0, 0};
	return rule;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return pg_strcasecmp(lfirst(a), lfirst(b));
}

static int
compare_name_to_cell(const void *name, const void *cell)
{
	return pg_strcasecmp(name, lfirst((const ListCell *) cell));
}

static bool
has_name(List *sorted, const char *name)
{
	return sorted != NIL && bsearch(name, sorted->elements, list_length(sorted),
									sizeof(ListCell), compare_name_to_cell) != NULL;
}

List *
ms_rules_from_listings(const Routing *routing, List *listings, bool drop_missing)
{
	const RuleIndex *index = routing->rules;
	int ndatabases = list_length(index->databases);
	Listing **listed = (Listing **) palloc0(sizeof(Listing *) * ndatabases);
	List **stored = (List **) palloc0(sizeof(List *) * ndatabases);
	List *rules = NIL;
	NameFields fields;

	foreach_ptr(Listing, listing, listings)
	{
		list_sort(listing->names, compare_names);
		listed[ms_database_position(index->databases, listing->db->db_index)] = listing;
	}
	for (int i = 0; i < index->nrules; i++)
	{
		Rule *rule = &index->rules[i];
		int db = ms_database_position(index->databases,
									  routing->shards[rule->shard].db->db_index);

		if (listed[db] != NULL &&
			(rule->discovered ||
			 (drop_missing && !has_name(listed[db]->names, rule->table_name) &&
			  ms_pattern_match(routing->source->pattern, rule->table_name, &fields))))
			continue;
		rules = lappend(rules, rule);
		stored[db] = lappend(stored[db], unconstify(char *, rule->table_name));
	}
	for (int db = 0; db < ndatabases; db++)
	{
		if (listed[db] == NULL)
			continue;
		list_sort(stored[db], compare_names);
		foreach_ptr(char, name, listed[db]->names)
		{
			if (ms_pattern_match(routing->source->pattern, name, &fields) &&
				!has_name(stored[db], name))
				rules = lappend(rules, discover_rule(routing, listed[db]->db, name));
		}
	}
	return rules;
}
