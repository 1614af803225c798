/*
 * gaps.c
 *		Finds the keys that no rule covers.
 */
#include "postgres.h"

#include "fdw/compat.h"
#include "routing/pattern.h"
#include "routing/rules.h"

/* A mistyped db_count would otherwise give millions. */
#define MAX_GAPS 10000

static int
compare_first_periods(const ListCell *a, const ListCell *b)
{
	const Rule *x = lfirst(a);
	const Rule *y = lfirst(b);

	return ms_compare(x->periods.low, y->periods.low);
}

static List *
add_gap(List *gaps, const Rule *within, int128 low, int128 high)
{
	Rule *gap;

	if (low > high)
		return gaps;
	gap = palloc(sizeof(Rule));
	*gap = *within;
	gap->periods = (Span){low, high};
	return lappend(gaps, gap);
}

List *
ms_add_gaps(List *gaps, const Routing *routing, const Rule *within, List *rules)
{
	const Algorithm *algorithm = routing->table_key.algorithm;
	const Method *method =
		algorithm && algorithm->count == 0 ? algorithm->method : NULL;
	int128 next = within->periods.low;

	list_sort(rules, compare_first_periods);
	foreach_ptr(Rule, rule, rules)
	{
		gaps = add_gap(gaps, within, next,
					   Min(rule->periods.low - 1, within->periods.high));
		next = Max(next, ms_next_period(method, rule->periods.high));
	}
	return add_gap(gaps, within, next, within->periods.high);
}

/* All periods of a hash; of a range, those from the first rule to the last. */
static Span
expected_periods(const Routing *routing)
{
	const Algorithm *algorithm = routing->table_key.algorithm;
	Span periods = SPAN_EMPTY;

	if (algorithm == NULL)
		return (Span){0, 0};
	if (algorithm->count > 0)
		return (Span){0, algorithm->count - 1};
	if (algorithm->method->bits > 0)
		return (Span){0, ((int128) 1 << algorithm->method->bits) - 1};
	for (int i = 0; i < routing->rules->nrules; i++)
	{
		periods.low = Min(periods.low, routing->rules->rules[i].periods.low);
		periods.high = Max(periods.high, routing->rules->rules[i].periods.high);
	}
	return periods;
}

/* The rules that take some of the keys of a database, under whichever count. */
static List *
rules_sharing_keys(const Routing *routing, const Rule *database)
{
	const RuleIndex *index = routing->rules;
	List *rules = NIL;

	foreach_int(db_count, index->db_counts)
	{
		const RuleGroup *group = NULL;

		while (
			(group = ms_next_shared_group(routing, database, index, db_count, group)))
		{
			for (int i = group->first; i < group->end; i++)
				rules = lappend(rules, &index->rules[i]);
		}
	}
	return rules;
}

List *
ms_find_gaps(const Routing *routing)
{
	Rule database = {expected_periods(routing)};
	List *gaps = NIL;

	if (routing->nshards == 0)
		return NIL;

	/* The greatest count divides the keys most finely. */
	database.db_count = llast_int(routing->rules->db_counts);
	for (;
		 database.db_index < Max(database.db_count, 1) && list_length(gaps) < MAX_GAPS;
		 database.db_index++)
		gaps = ms_add_gaps(gaps, routing, &database,
						   rules_sharing_keys(routing, &database));
	return gaps;
}
