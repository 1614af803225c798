/*
 * locality.c
 *		Works out where rows with equal keys are sure to meet.
 *
 * A live table may have other shards by the time that a plan runs, so for it
 * only what follows from its keys and its pattern counts, and not what its rules
 * happen to be.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fdw/compat.h"
#include "routing/rules.h"
#include "routing/scheme.h"
#include "routing/source.h"

/* Pairing two tables takes a pass over the rules, so its outcome is kept. */
typedef struct Pairing
{
	Oid relid;
	uint64 version;
	bool same_db_key;
	bool same_table_key;
	Locality locality;
	int *partners;
} Pairing;

static Locality
locality_of_shards(const Routing *routing, int a, int b)
{
	if (a == b)
		return LOCALITY_SHARD;
	return routing->shards[a].db == routing->shards[b].db ? LOCALITY_DATABASE :
															LOCALITY_NONE;
}

/* How far the rules from first to before end keep their rows together. */
static Locality
locality_of_rules(const Routing *routing, int first, int end)
{
	const Rule *rules = routing->rules->rules;
	Locality locality = LOCALITY_SHARD;

	for (int i = first + 1; i < end; i++)
		locality = Min(locality,
					   locality_of_shards(routing, rules[first].shard, rules[i].shard));
	return locality;
}

void
ms_summarize_locality(Routing *routing)
{
	RuleIndex *index = routing->rules;
	bool has_db_key = ms_has_key(&routing->db_key);
	bool has_table_key = ms_has_key(&routing->table_key);
	bool one_count = list_length(index->db_counts) == 1;

	if (routing->broadcast)
		index->by_no_key = LOCALITY_SHARD;
	else if (!routing->live)
		index->by_no_key = locality_of_rules(routing, 0, index->nrules);

	index->by_table_key =
		has_table_key && !has_db_key ? LOCALITY_SHARD : index->by_no_key;
	if (has_table_key && index->ngroups == 1 && !routing->live)
		index->by_table_key = LOCALITY_SHARD;

	/* Under two counts, one key belongs in two databases. */
	index->by_db_key = index->by_no_key;
	if (has_db_key && !has_table_key)
		index->by_db_key = LOCALITY_SHARD;
	else if (has_db_key && one_count && !(routing->live && routing->source->rule_table))
	{
		/* The tables that a pattern finds take the same count. */
		index->by_db_key = routing->live ? LOCALITY_DATABASE : LOCALITY_SHARD;
		for (int i = 0; i < index->ngroups; i++)
			index->by_db_key =
				Min(index->by_db_key, locality_of_rules(routing, index->groups[i].first,
														index->groups[i].end));
	}
}

static bool
groups_by_key(const RoutingKey *key, const Bitmapset *attnums)
{
	return ms_has_key(key) && key->algorithm->comparable && key->algorithm->not_null &&
		   bms_is_member(key->attnum, attnums);
}

Locality
ms_group_locality(const Routing *routing, const Bitmapset *attnums)
{
	bool by_db_key = groups_by_key(&routing->db_key, attnums);
	bool by_table_key = groups_by_key(&routing->table_key, attnums);

	if (by_db_key)
		return by_table_key ? LOCALITY_SHARD : routing->rules->by_db_key;
	return by_table_key ? routing->rules->by_table_key : routing->rules->by_no_key;
}

static bool
joins_keys(const RoutingKey *a, List *a_attnums, const RoutingKey *b, List *b_attnums)
{
	ListCell *a_cell;
	ListCell *b_cell;

	if (!ms_has_key(a) || !ms_has_key(b) || !a->algorithm->comparable ||
		!b->algorithm->comparable || !ms_algorithms_agree(a, b) ||
		a->algorithm->method->reduce != b->algorithm->method->reduce)
		return false;
	forboth(a_cell, a_attnums, b_cell, b_attnums)
	{
		if (lfirst_int(a_cell) == a->attnum && lfirst_int(b_cell) == b->attnum)
			return true;
	}
	return false;
}

/* Notes that rows of a's shard can match rows of b's. */
static void
note_match(Pairing *pairing, const Routing *a, int a_shard, const Routing *b,
		   int b_shard)
{
	int *partner = &pairing->partners[a_shard];

	if (a->shards[a_shard].db->db_index != b->shards[b_shard].db->db_index)
		pairing->locality = LOCALITY_NONE;
	else if (*partner >= 0 && *partner != b_shard)
		pairing->locality = Min(pairing->locality, LOCALITY_DATABASE);
	*partner = b_shard;
}

static void
match_group(Pairing *pairing, const Routing *a, const Rule *rule, const Routing *b,
			const RuleGroup *group)
{
	Span periods = pairing->same_table_key ? rule->periods : SPAN_ALL;

	foreach_covering(other, b->rules, group, periods)
	{
		note_match(pairing, a, rule->shard, b, other->shard);

		/* If the group is all in one database, the rest can add nothing. */
		if (pairing->locality == LOCALITY_NONE ||
			(pairing->locality == LOCALITY_DATABASE &&
			 (group->db_count > 0 || b->rules->by_no_key != LOCALITY_NONE)))
			return;
	}
}

static void
match_rule(Pairing *pairing, const Routing *a, const Rule *rule, const Routing *b)
{
	if (!pairing->same_db_key)
	{
		for (int i = 0; i < b->rules->ngroups && pairing->locality != LOCALITY_NONE;
			 i++)
			match_group(pairing, a, rule, b, &b->rules->groups[i]);
		return;
	}
	foreach_int(db_count, b->rules->db_counts)
	{
		const RuleGroup *group = NULL;

		while (pairing->locality != LOCALITY_NONE &&
			   (group = ms_next_shared_group(a, rule, b->rules, db_count, group)) !=
				   NULL)
			match_group(pairing, a, rule, b, group);
	}
}

/*
 * Gives each shard that has no partner yet the first of b in its database: the
 * copy of a broadcast table, or else a shard in which it will match nothing.
 */
static void
pair_the_rest(Pairing *pairing, const Routing *a, const Routing *b)
{
	int partner = 0;

	for (int i = 0; i < a->nshards; i++)
	{
		while (partner < b->nshards - 1 &&
			   b->shards[partner].db->db_index < a->shards[i].db->db_index)
			partner++;
		if (pairing->partners[i] < 0)
			note_match(pairing, a, i, b, partner);
	}
}

/* The db_count of all its rules, if each of those databases has one; else 0. */
static int32
full_db_count(const Routing *routing)
{
	const RuleIndex *index = routing->rules;

	if (routing->live && routing->source->rule_table != NULL)
		return 0;
	return list_length(index->db_counts) == 1 &&
				   linitial_int(index->db_counts) == index->ngroups ?
			   index->ngroups :
			   0;
}

static bool
is_in_each_database(const Routing *routing)
{
	int count = 1;

	for (int i = 1; i < routing->nshards; i++)
		count += routing->shards[i].db != routing->shards[i - 1].db;
	return count == list_length(routing->rules->databases);
}

/* The most that will hold of two tables, whatever shards they gain. */
static Locality
lasting_locality(const Pairing *pairing, const Routing *a, const Routing *b)
{
	bool b_grows = ms_may_gain_shards(b);

	if (!b_grows && (!ms_may_gain_shards(a) ||
					 ((b->broadcast || b->nshards == 1) && is_in_each_database(b))))
		return LOCALITY_SHARD;
	if (list_length(a->rules->databases) > 1 &&
		(!pairing->same_db_key || full_db_count(a) == 0 ||
		 full_db_count(a) != full_db_count(b)))
		return LOCALITY_NONE;
	if (pairing->same_db_key && !b_grows && b->rules->by_db_key == LOCALITY_SHARD)
		return LOCALITY_SHARD;
	return pairing->same_table_key && ms_periods_align(a, b) ? LOCALITY_SHARD :
															   LOCALITY_DATABASE;
}

static void
pair_tables(Pairing *pairing, const Routing *a, const Routing *b)
{
	pairing->locality = lasting_locality(pairing, a, b);
	memset(pairing->partners, -1, sizeof(int) * a->nshards);
	for (int i = 0;
		 !b->broadcast && i < a->rules->nrules && pairing->locality != LOCALITY_NONE;
		 i++)
		match_rule(pairing, a, &a->rules->rules[i], b);
	pair_the_rest(pairing, a, b);
}

/* The kept pairing for these keys, made in a's own memory if there is none. */
static Pairing *
find_pairing(const Routing *a, const Routing *b, bool same_db_key, bool same_table_key)
{
	MemoryContext caller;
	Pairing *created;

	foreach_ptr(Pairing, pairing, a->rules->joins)
	{
		if (pairing->relid == b->relid && pairing->same_db_key == same_db_key &&
			pairing->same_table_key == same_table_key)
			return pairing;
	}
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(a->rules));
	created = palloc(sizeof(Pairing));
	*created = (Pairing){b->relid,		0,
						 same_db_key,	same_table_key,
						 LOCALITY_NONE, palloc(sizeof(int) * a->nshards)};
	a->rules->joins = lappend(a->rules->joins, created);
	MemoryContextSwitchTo(caller);
	return created;
}

Locality
ms_join_locality(const Routing *a, List *a_attnums, const Routing *b, List *b_attnums,
				 int **partners)
{
	Pairing *pairing;

	if (a->server != b->server || (a->broadcast && !b->broadcast))
		return LOCALITY_NONE;

	pairing = find_pairing(
		a, b, joins_keys(&a->db_key, a_attnums, &b->db_key, b_attnums),
		joins_keys(&a->table_key, a_attnums, &b->table_key, b_attnums) &&
			a->table_key.algorithm->count == b->table_key.algorithm->count);
	if (pairing->version != b->version)
	{
		pairing->version = 0; /* in case we are interrupted */
		pair_tables(pairing, a, b);
		pairing->version = b->version;
	}
	if (pairing->locality == LOCALITY_SHARD && partners != NULL)
		*partners = memcpy(palloc(sizeof(int) * a->nshards), pairing->partners,
						   sizeof(int) * a->nshards);
	return pairing->locality;
}
