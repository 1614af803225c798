/*
 * match.c
 *		Finds the rules that values of a key can match.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "fdw/compat.h"
#include "routing/key.h"
#include "routing/match.h"

/* A range of at most this many values is hashed value by value. */
#define MAX_ENUMERATED 64

void
ms_collect_rules(int first, int end, void *arg)
{
	Bitmapset **rules = arg;

	*rules = bms_add_range(*rules, first, end - 1);
}

Bitmapset *
ms_all_rules(const Routing *routing)
{
	return bms_add_range(NULL, 0, routing->rules->nrules - 1);
}

Bitmapset *
ms_shards_of_rules(const Routing *routing, const Bitmapset *rules)
{
	Bitmapset *shards = NULL;

	/* From the top, so that the set seldom has to grow. */
	for (int i = bms_prev_member(rules, -1); i >= 0; i = bms_prev_member(rules, i))
		shards = bms_add_member(shards, routing->rules->rules[i].shard);
	return shards;
}

void
ms_search_all(const RuleSearch *search)
{
	search->visit(0, search->routing->rules->nrules, search->arg);
}

/* Brings results into 0 .. count - 1, where they may wrap; returns how many spans. */
static int
reduce_span(const Algorithm *algorithm, Span results, int32 count, Span reduced[2])
{
	int32 low;
	int32 high;

	reduced[0] = count > 0 ? (Span){0, count - 1} : results;
	if (count == 0 || !ms_wide_is_finite(results.low) ||
		!ms_wide_is_finite(results.high) || results.high - results.low >= count)
		return 1;

	low = ms_algorithm_reduce(algorithm, results.low, count);
	high = low + (int32) Min(results.high - results.low, count - 1 - low);
	reduced[0] = (Span){low, high};
	reduced[1] = (Span){0, results.high - results.low - (high - low) - 1};
	return reduced[1].high >= 0 ? 2 : 1;
}

static void
search_databases(const RuleSearch *search, int32 db_count, Span db_indexes)
{
	const RuleIndex *index = search->routing->rules;

	if (db_indexes.low == db_indexes.high)
	{
		const RuleGroup *group = ms_find_group(index, db_count, (int32) db_indexes.low);

		if (group != NULL)
			search->visit(group->first, group->end, search->arg);
		return;
	}
	for (int i = 0; i < index->ngroups; i++)
	{
		const RuleGroup *group = &index->groups[i];

		if (group->db_count == db_count && group->db_index >= db_indexes.low &&
			group->db_index <= db_indexes.high)
			search->visit(group->first, group->end, search->arg);
	}
}

static void
search_periods(const RuleSearch *search, Span periods)
{
	const RuleIndex *index = search->routing->rules;
	const RuleGroup *group;

	for (int next = 0; next < index->nrules; next = group->end)
	{
		if (search->within != NULL &&
			(next = bms_next_member(search->within, next - 1)) < 0)
			return;
		group = &index->groups[index->rules[next].group];
		foreach_covering(rule, index, group, periods)
		{
			int position = (int) (rule - index->rules);

			search->visit(position, position + 1, search->arg);
		}
	}
}

static void
search_results(const RuleSearch *search, Span results)
{
	const Algorithm *algorithm = search->key->algorithm;
	Span reduced[2];
	int nspans;

	CHECK_FOR_INTERRUPTS();
	if (search->key == &search->routing->table_key)
	{
		nspans = reduce_span(algorithm, results, algorithm->count, reduced);
		for (int i = 0; i < nspans; i++)
			search_periods(search, reduced[i]);
		return;
	}
	foreach_int(db_count, search->routing->rules->db_counts)
	{
		nspans = reduce_span(algorithm, results, db_count, reduced);
		for (int i = 0; i < nspans; i++)
			search_databases(search, db_count, reduced[i]);
	}
}

void
ms_search_value(const RuleSearch *search, const KeyValue *value)
{
	Span results;

	/* The application may have put such a value anywhere. */
	if (ms_algorithm_apply(search->key, value, &results))
		search_results(search, results);
	else
		ms_search_all(search);
}

Span
ms_results_of_ordinals(const RoutingKey *key, Span ordinals)
{
	Span results = SPAN_ALL;
	Span end;

	if (!key->algorithm->method->ordered)
		return results;
	if (ms_algorithm_apply(key, &(KeyValue){ordinals.low}, &end))
		results.low = end.low;
	if (ms_algorithm_apply(key, &(KeyValue){ordinals.high}, &end))
		results.high = end.high;
	return results;
}

void
ms_search_ordinals(const RuleSearch *search, Span ordinals)
{
	if (ordinals.low > ordinals.high)
		return;
	if (search->key->algorithm->method->ordered)
		search_results(search, ms_results_of_ordinals(search->key, ordinals));
	else if (ordinals.high - ordinals.low >= MAX_ENUMERATED)
		ms_search_all(search);
	else
	{
		for (int128 ordinal = ordinals.low; ordinal <= ordinals.high; ordinal++)
			ms_search_value(search, &(KeyValue){ordinal});
	}
}

int128
ms_period_of(const Routing *routing, int128 result)
{
	const Algorithm *algorithm = routing->table_key.algorithm;

	if (algorithm == NULL)
		return 0;
	return algorithm->count > 0 ?
			   ms_algorithm_reduce(algorithm, result, algorithm->count) :
			   result;
}

const Rule *
ms_find_rule(const Routing *routing, int128 db_result, int128 table_result)
{
	const RuleIndex *index = routing->rules;
	int128 period = ms_period_of(routing, table_result);

	foreach_int(db_count, index->db_counts)
	{
		int32 db_index = db_count > 0 ? ms_algorithm_reduce(routing->db_key.algorithm,
															db_result, db_count) :
										0;
		const RuleGroup *group = ms_find_group(index, db_count, db_index);
		const Rule *rule =
			group ? ms_covering_rule(index, group, (Span){period, period}, NULL) : NULL;

		if (rule != NULL)
			return rule;
	}
	return NULL;
}
