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
#include "routing/scheme.h"

typedef struct CacheEntry
{
	Oid relid;
	bool valid;
	bool calls_function;
	const Routing *routing; /* has a memory context of its own; NULL until loaded */
} CacheEntry;

static HTAB *cache;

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

/* Callers may still use outdated routings, which so go with the transaction. */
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
			MemoryContextSetParent(GetMemoryChunkContext((void *) entry->routing),
								   TopTransactionContext);
		hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	}
}

/* Loads into a new context below the current one, so that an error frees it. */
static Routing *
load_routing(Oid relid)
{
	MemoryContext kept = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard routing", ALLOCSET_START_SMALL_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(kept, "mysql_shard rules", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *rules = ms_read_rules(relid);
	Routing *routing;

	MemoryContextSwitchTo(kept);
	routing = ms_scheme_read(relid, GetForeignTable(relid)->options);
	if (!routing->verified)
		routing->db_key = routing->table_key = (RoutingKey){InvalidAttrNumber};
	ms_scheme_bind(routing);
	ms_rules_attach(routing, rules, ms_read_databases(routing->server));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return routing;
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
	routing = load_routing(relid);
	MemoryContextSetParent(GetMemoryChunkContext(routing), CacheMemoryContext);
	entry->routing = routing;
	entry->calls_function =
		calls_function(&routing->db_key) || calls_function(&routing->table_key);
	return entry;
}

const Routing *
ms_routing_get(Oid relid)
{
	static TimestampTz last_statement;
	CacheEntry *entry;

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
			errhint("Name its tables in mysql_shard.routing_rule."));
	return entry->routing;
}
