/*
 * cache.c
 *		Keeps each foreign table's routing in memory.
 *
 * The catalog's triggers invalidate the foreign table's relcache entry, which
 * reaches this cache and prepared plans alike, in every backend, on commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "routing/catalog.h"
#include "routing/move.h"
#include "routing/scheme.h"

typedef struct CacheEntry
{
	Oid relid;
	bool valid;
	bool calls_function;
	const Routing *routing; /* has a memory context of its own; NULL until loaded */
} CacheEntry;

static HTAB *cache;
static Routing confined; /* see ms_routing_confine() */

static void
invalidate_entries(bool only_with_functions)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->calls_function || !only_with_functions)
			entry->valid = false;
	}
}

static void
relation_changed(Datum arg, Oid relid)
{
	CacheEntry *entry = hash_search(cache, &relid, HASH_FIND, NULL);

	if (entry != NULL)
		entry->valid = false;
	else if (!OidIsValid(relid))
		invalidate_entries(false);
}

static void
function_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidate_entries(true);
}

void
ms_routing_init(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

	cache = hash_create("mysql_shard routing", 16, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, function_changed, (Datum) 0);
}

/* Callers may still use an outdated routing, so it goes with the transaction. */
static void
retire(const Routing *routing)
{
	MemoryContextSetParent(GetMemoryChunkContext(unconstify(Routing *, routing)),
						   TopTransactionContext);
}

static void
retire_invalid_entries(void)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->valid && entry->routing != NULL)
			continue;
		if (entry->routing != NULL)
			retire(entry->routing);
		hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	}
}

/* Builds in a new context below the current one, so that an error frees it. */
static Routing *
build_routing(Oid relid, List *rules, bool with_proposed_keys)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard routing", ALLOCSET_START_SMALL_SIZES));
	Routing *routing = ms_scheme_read(relid, GetForeignTable(relid)->options);

	if (!routing->verified && !with_proposed_keys)
		routing->db_key = routing->table_key = (RoutingKey){InvalidAttrNumber};
	ms_scheme_bind(routing);
	ms_rules_attach(routing, rules, ms_read_databases(routing->server));
	ms_move_attach(routing, GetForeignTable(relid)->options);
	MemoryContextSwitchTo(caller);
	return routing;
}

Routing *
ms_routing_read(Oid relid)
{
	return build_routing(relid, ms_read_rules(relid), true);
}

static bool
calls_function(const RoutingKey *key)
{
	return ms_has_key(key) && key->algorithm->function != NULL;
}

static CacheEntry *
load_entry(Oid relid)
{
	CacheEntry *entry;
	Routing *routing;

	retire_invalid_entries();

	/* A change that arrives while we read leaves the entry invalid. */
	entry = hash_search(cache, &relid, HASH_ENTER, NULL);
	*entry = (CacheEntry){relid, .valid = true, .calls_function = true};
	routing = build_routing(relid, ms_read_rules(relid), false);
	MemoryContextSetParent(GetMemoryChunkContext(routing), CacheMemoryContext);
	entry->routing = routing;
	entry->calls_function = calls_function(&routing->db_key) ||
							calls_function(&routing->table_key) ||
							routing->move != NULL;
	return entry;
}

void
ms_routing_confine(const Routing *routing, Shard *shard)
{
	static uint64 version = PG_UINT64_MAX; /* others count upwards */

	confined.relid = InvalidOid;
	if (routing != NULL)
		confined = (Routing){.relid = routing->relid,
							 .server = routing->server,
							 .version = version--,
							 .verified = true,
							 .nshards = 1,
							 .shards = shard,
							 .rules = routing->rules,
							 .draft = routing->draft};
}

const Routing *
ms_routing_get(Oid relid)
{
	static TimestampTz last_statement;
	CacheEntry *entry;

	if (relid == confined.relid && OidIsValid(relid))
		return &confined;

	/* A transaction that already holds its locks would not hear of changes. */
	if (last_statement != GetCurrentStatementStartTimestamp())
	{
		last_statement = GetCurrentStatementStartTimestamp();
		AcceptInvalidationMessages();
	}

	entry = hash_search(cache, &relid, HASH_FIND, NULL);
	if (entry == NULL || !entry->valid || entry->routing == NULL)
		entry = load_entry(relid);

	if (entry->routing->nshards == 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("foreign table \"%s\" has no routing rules", get_rel_name(relid)),
			entry->routing->live ?
				errhint("Call mysql_shard.sync_rules() once to find the first.") :
				errhint("Name its tables in mysql_shard.routing_rule."));
	return entry->routing;
}

static bool
same_rules(const RuleIndex *a, const RuleIndex *b)
{
	if (a->nrules != b->nrules)
		return false;
	for (int i = 0; i < a->nrules; i++)
	{
		const Rule *x = &a->rules[i];
		const Rule *y = &b->rules[i];

		if (x->periods.low != y->periods.low || x->periods.high != y->periods.high ||
			x->db_index != y->db_index || x->db_count != y->db_count ||
			strcmp(x->table_name, y->table_name) != 0)
			return false;
	}
	return true;
}

const Routing *
ms_routing_replace(const Routing *routing, List *rules)
{
	Routing *fresh = build_routing(routing->relid, rules, false);
	MemoryContext memory = GetMemoryChunkContext(fresh);
	CacheEntry *entry;

	if (same_rules(routing->rules, fresh->rules))
	{
		MemoryContextDelete(memory);
		return routing;
	}
	ms_rules_check_all(fresh);

	entry = hash_search(cache, &routing->relid, HASH_FIND, NULL);
	if (entry == NULL || entry->routing != routing)
	{
		MemoryContextSetParent(memory, TopTransactionContext);
		return fresh;
	}
	retire(routing);
	MemoryContextSetParent(memory, CacheMemoryContext);
	return entry->routing = fresh;
}
