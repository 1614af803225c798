/*
 * ledger.h
 *		Remembers what each moving row was when its copy was last verified.
 *
 * That tells later on which of the two has been written since.  Entries commit
 * together with the rows that they describe, and are read as last committed.
 */
#ifndef MS_LEDGER_H
#define MS_LEDGER_H

#include "catalog/indexing.h"
#include "nodes/pg_list.h"

/* A row of mysql_shard.moved_row.  Shards are those of Move.both. */
typedef struct LedgerEntry
{
	const char *key;
	int origin;
	int destination;
	uint64 digest;
	ItemPointerData row; /* invalid unless it is stored */
} LedgerEntry;

typedef struct Ledger
{
	Oid relid;
	Relation table;
	Relation index;
	CatalogIndexState indexes;
} Ledger;

extern Ledger *ms_ledger_open(Oid relid);
extern void ms_ledger_close(Ledger *ledger);

/* Shards may share keys, so there can be several LedgerEntries. */
extern List *ms_ledger_find(Ledger *ledger, const char *key);

/* About so many LedgerEntries after a key, which may be NULL, in order. */
extern List *ms_ledger_next(Ledger *ledger, const char *after, int most);

/* The key of the nth of those, or NULL. */
extern char *ms_ledger_skip(Ledger *ledger, const char *after, int n);

extern void ms_ledger_store(Ledger *ledger, LedgerEntry *entry);
extern void ms_ledger_remove(Ledger *ledger, LedgerEntry *entry);

#endif
