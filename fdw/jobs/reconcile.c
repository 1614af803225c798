/*
 * reconcile.c
 *		Brings moving rows and their twins into the state that the move calls for.
 *
 * Copying, verifying, dual writes, cleaning up and abandoning are all this one
 * step: lock a row and its copy, and compare each with the ledger to learn which
 * has been written.  Whatever the ledger does not vouch for is never destroyed.
 *
 * Rows are copied as MySQL has them, with the columns that PostgreSQL does not
 * see, and read back before the ledger records them.  Only digests are kept.
 */
#include "postgres.h"

#include <xxhash.h>

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "fdw/jobs/jobs.h"
#include "fdw/jobs/ledger.h"
#include "fdw/jobs/reconcile.h"
#include "fdw/jobs/walk.h"
#include "fdw/modify/outbox.h"

/* The digest of a row that is not there. */
#define ABSENT 0

/* What is at an address. */
typedef struct Place
{
	Address address;
	bool fetched;
	uint64 digest;
	int destination; /* or STAYS */
	bool is_copy;
} Place;

typedef struct Pair
{
	Place *original; /* these two are the hash key */
	Place *copy;
	LedgerEntry entry; /* the ledger's; else one with the digest ABSENT */
} Pair;

typedef struct Reconciler
{
	const Move *move;
	RemoteSession *session;
	LogicalTable *table; /* of Move.both */
	Ledger *ledger;
	Outbox *outbox;
	MemoryContext row_memory;
	HTAB *places;
	List *all_places;
	HTAB *pairs; /* by their two Places */
	List *all_pairs;

	/* Places, for the steps to come. */
	List *to_copy;
	List *to_delete;
	Reconciled done;
} Reconciler;

/* A statement that selects whole rows of one shard. */
typedef struct Fetch
{
	int shard;
	const Layout *layout;
	KeyReader *keys;
} Fetch;

typedef void (*RowVisitor)(Reconciler *reconciler, const Fetch *fetch, Place *place,
						   const RemoteResult *result);

List *
ms_add_address(List *addresses, int shard, const char *key)
{
	Address *address = palloc(sizeof(Address));

	*address = (Address){shard, key};
	return lappend(addresses, address);
}

void
ms_take_turn(Oid relid, Turn turn)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, relid, SHARD_MOVE_LOCKS);

	/* Two writers that each waited for the other to leave would be sure to deadlock. */
	(void) LockAcquire(&tag, (LOCKMODE) turn, false,
					   turn == TURN_ALONE && ms_lock_is_held(&tag, TURN_WRITER));
}

static uint32
hash_address(const void *key, Size size)
{
	const Address *address = key;

	return XXH32(address->key, strlen(address->key), address->shard);
}

static int
compare_addresses(const void *a, const void *b, Size size)
{
	const Address *x = a;
	const Address *y = b;

	return x->shard != y->shard || strcmp(x->key, y->key) != 0;
}

static Place *
place_at(Reconciler *reconciler, int shard, const char *key)
{
	bool known;
	Place *place =
		hash_search(reconciler->places, &(Address){shard, key}, HASH_ENTER, &known);

	if (!known)
	{
		*place = (Place){{shard, key}, .digest = ABSENT, .destination = STAYS};
		reconciler->all_places = lappend(reconciler->all_places, place);
	}
	return place;
}

/* Opens the shards of some Places, and gives each a List of conditions for them. */
static List **
conditions_by_shard(const Reconciler *reconciler, List *places)
{
	LogicalTable *table = reconciler->table;
	List **lists = palloc0(table->routing->nshards * sizeof(List *));
	Bitmapset *shards = NULL;

	foreach_ptr(Place, place, places)
	{
		int shard = place->address.shard;

		lists[shard] = lappend(lists[shard], unconstify(char *, place->address.key));
		shards = bms_add_member(shards, shard);
	}
	ms_open_shards(reconciler->session, table, shards);
	foreach_member(shard, shards)
		lists[shard] = ms_keys_conditions(ms_keyed_layout(table, shard), lists[shard]);
	return lists;
}

/* Locks the rows at some Places, and shows the visitor those that exist. */
static void
visit_rows(Reconciler *reconciler, List *places, RowVisitor visit)
{
	LogicalTable *table = reconciler->table;
	RemoteResult *result;
	RemoteBatch *batch;
	List **conditions;

	if (places == NIL)
		return;
	conditions = conditions_by_shard(reconciler, places);
	batch = ms_batch_create(reconciler->session);
	for (int shard = 0; shard < table->routing->nshards; shard++)
	{
		Fetch *fetch;
		char *head;

		if (conditions[shard] == NIL)
			continue;
		fetch = palloc(sizeof(Fetch));
		*fetch = (Fetch){shard, ms_layout(table, shard),
						 ms_key_reader(table, shard, reconciler->move->keys)};
		head =
			psprintf("SELECT %s, %s%s FROM %s", ms_fetch_list(fetch->layout->columns),
					 ms_fetch_list(fetch->layout->key), fetch->keys->sql,
					 ms_shard_sql(table, shard));
		foreach_ptr(char, condition, conditions[shard])
			ms_ask_shard(batch, table, shard,
						 psprintf("%s WHERE %s FOR UPDATE", head, condition))
				->owner = fetch;
	}
	ms_batch_send(batch, BATCH_WRITE);

	while ((result = ms_batch_next(batch)) != NULL)
	{
		const Fetch *fetch = result->owner;
		Place *place = place_at(reconciler, fetch->shard,
								ms_row_literals(fetch->layout->key, result,
												list_length(fetch->layout->columns)));
		MemoryContext caller = MemoryContextSwitchTo(reconciler->row_memory);

		visit(reconciler, fetch, place, result);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reconciler->row_memory);
		CHECK_FOR_INTERRUPTS();
	}
	ms_batch_close(batch);
}

/* A sum, as shards may have their columns in different orders. */
static uint64
row_digest(const Layout *layout, const RemoteResult *result)
{
	uint64 digest = 0;

	foreach_ptr(StoredColumn, column, layout->columns)
	{
		const char *value = result->values[column->position];

		if (value != NULL && !column->generated)
			digest += XXH64(value, result->lengths[column->position],
							XXH64(column->name, strlen(column->name), 0));
	}
	return digest != ABSENT ? digest : 1;
}

static void
note_row(Reconciler *reconciler, const Fetch *fetch, Place *place,
		 const RemoteResult *result)
{
	const Move *move = reconciler->move;
	KeyReader *keys = fetch->keys;

	ms_read_keys(keys, result);
	place->fetched = true;
	place->digest = row_digest(fetch->layout, result);
	place->is_copy = ms_is_copy(move, fetch->shard, keys->values, keys->isnull);
	if (move->state != MOVE_ABANDONED)
		place->destination =
			ms_destination(move, fetch->shard, keys->values, keys->isnull);
}

static void
fetch_places(Reconciler *reconciler)
{
	List *wanted = NIL;

	foreach_ptr(Place, place, reconciler->all_places)
	{
		if (!place->fetched)
			wanted = lappend(wanted, place);
		place->fetched = true;
	}
	visit_rows(reconciler, wanted, note_row);
}

static void
add_pair(Reconciler *reconciler, const LedgerEntry *entry)
{
	Pair key = {place_at(reconciler, entry->origin, entry->key),
				place_at(reconciler, entry->destination, entry->key)};
	bool known;
	Pair *pair = hash_search(reconciler->pairs, &key, HASH_ENTER, &known);

	if (known)
		return;
	pair->entry = *entry;
	reconciler->all_pairs = lappend(reconciler->all_pairs, pair);
}

/* The pair that a row belongs in, and any that its address was in before. */
static void
find_pairs(Reconciler *reconciler, const Place *place)
{
	const Address *address = &place->address;

	foreach_ptr(LedgerEntry, entry, ms_ledger_find(reconciler->ledger, address->key))
	{
		if (entry->origin == address->shard || entry->destination == address->shard ||
			entry->destination == place->destination)
			add_pair(reconciler, entry);
	}
	if (place->destination != STAYS)
		add_pair(reconciler, &(LedgerEntry){address->key, address->shard,
											place->destination, ABSENT});
}

static void
report_conflict(const Reconciler *reconciler, const Pair *pair, const char *problem,
				const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the row with key (%s) %s", pair->entry.key, problem),
			errdetail("It moves from shard %s to shard %s.",
					  ms_shard_name(reconciler->table, pair->entry.origin),
					  ms_shard_name(reconciler->table, pair->entry.destination)),
			errhint("%s", hint));
}

/* A row that has been rewritten to go elsewhere is no longer this pair's. */
static uint64
original_of(const Pair *pair)
{
	return pair->original->destination == pair->entry.destination ?
			   pair->original->digest :
			   ABSENT;
}

static uint64
copy_of(const Pair *pair)
{
	return pair->copy->is_copy ? pair->copy->digest : ABSENT;
}

static void
delete_row(Reconciler *reconciler, Place *place)
{
	reconciler->to_delete = lappend(reconciler->to_delete, place);
	place->digest = ABSENT;
}

/* Makes the copy equal to the original, unless somebody else has written it. */
static void
update_copy(Reconciler *reconciler, Pair *pair)
{
	uint64 original = original_of(pair);
	uint64 copy = copy_of(pair);

	if (copy == original)
		return;
	if (copy != ABSENT && copy != pair->entry.digest)
		report_conflict(reconciler, pair, "has been written at its new place",
						"In MySQL, make the two rows equal, or delete the new one.");
	if (copy != ABSENT)
		delete_row(reconciler, pair->copy);
	if (original == ABSENT)
		return;
	if (pair->copy->digest != ABSENT)
		report_conflict(reconciler, pair, "would replace another with the same key",
						"Give one of the two another key in MySQL, or abandon the "
						"resharding.");
	reconciler->to_copy = lappend(reconciler->to_copy, pair);
	pair->copy->digest = original;
	pair->copy->is_copy = true;
}

static void
copy_pair(Reconciler *reconciler, Pair *pair)
{
	uint64 original = original_of(pair);

	if (original == pair->entry.digest && original == copy_of(pair))
		return;
	update_copy(reconciler, pair);
	pair->entry.digest = original;
	if (original == ABSENT)
		ms_ledger_remove(reconciler->ledger, &pair->entry);
	else
		ms_ledger_store(reconciler->ledger, &pair->entry);
	reconciler->done.written++;
}

/* The copy is the row by now, so its original counts only if it was written since. */
static void
clean_pair(Reconciler *reconciler, Pair *pair, List **originals)
{
	uint64 original = original_of(pair);

	if (original == ABSENT)
	{
		/* Somebody may have emptied the old table, which must not empty the new. */
		reconciler->done.orphaned += copy_of(pair) == pair->entry.digest;
	}
	else
	{
		if (original != pair->entry.digest && original != copy_of(pair))
		{
			if (copy_of(pair) != pair->entry.digest)
				report_conflict(reconciler, pair, "has been written at both places",
								"In MySQL, give the new row the right values, and "
								"delete the old one.");
			update_copy(reconciler, pair);
		}
		*originals = lappend(*originals, pair->original);
	}
	ms_ledger_remove(reconciler->ledger, &pair->entry);
	reconciler->done.written++;
}

static void
abandon_pair(Reconciler *reconciler, Pair *pair)
{
	/* What follows deletes a copy that has no original. */
	if (copy_of(pair) == pair->original->digest)
		pair->entry.digest = copy_of(pair);
	update_copy(reconciler, pair);
	ms_ledger_remove(reconciler->ledger, &pair->entry);
	reconciler->done.written++;
}

static void
send_deletes(Reconciler *reconciler, List *places)
{
	List **conditions = conditions_by_shard(reconciler, places);

	for (int shard = 0; shard < reconciler->table->routing->nshards; shard++)
	{
		foreach_ptr(char, condition, conditions[shard])
			ms_outbox_add_statement(reconciler->outbox, shard,
									psprintf("DELETE FROM %s WHERE %s",
											 ms_shard_sql(reconciler->table, shard),
											 condition));
	}
}

static void
insert_copy(Reconciler *reconciler, const Fetch *fetch, Place *place,
			const RemoteResult *result)
{
	Frame frame = {NULL, ",", "", INT_MAX, TALLY_EACH};
	StringInfoData head;
	StringInfoData row;

	initStringInfo(&head);
	initStringInfo(&row);
	appendStringInfo(&head, "INSERT INTO %s ",
					 ms_shard_sql(reconciler->table, place->destination));
	foreach_ptr(StoredColumn, column, fetch->layout->columns)
	{
		char separator = row.len > 0 ? ',' : '(';

		if (column->generated)
			continue;
		appendStringInfoChar(&head, separator);
		appendStringInfoString(&head, column->quoted);
		appendStringInfoChar(&row, separator);
		appendStringInfoString(&row,
							   ms_copied_literal(column, result, column->position));
	}
	appendStringInfoString(&head, ") VALUES ");
	appendStringInfoChar(&row, ')');

	frame.head = head.data;
	ms_outbox_add(reconciler->outbox, place->destination, &frame, row.data, row.len);
	ms_outbox_send_if_full(reconciler->outbox);
}

static void
write_copies(Reconciler *reconciler)
{
	List *originals = NIL;
	List *copies = NIL;

	send_deletes(reconciler, reconciler->to_delete);
	foreach_ptr(Pair, pair, reconciler->to_copy)
	{
		originals = lappend(originals, pair->original);
		copies = lappend(copies, pair->copy);
		pair->copy->digest = ABSENT;
	}
	visit_rows(reconciler, originals, insert_copy);
	ms_outbox_flush(reconciler->outbox);

	visit_rows(reconciler, copies, note_row);
	foreach_ptr(Pair, pair, reconciler->to_copy)
	{
		if (pair->copy->digest != pair->original->digest)
			report_conflict(
				reconciler, pair, "was not stored as it was sent",
				"Give the two tables the same types and character sets, and "
				"no trigger that changes rows.");
	}
}

static void
settle_pairs(Reconciler *reconciler)
{
	List *originals = NIL;

	/* Copies that have lost their original make way for others. */
	for (int late = 0; late <= 1; late++)
	{
		foreach_ptr(Pair, pair, reconciler->all_pairs)
		{
			if ((original_of(pair) != ABSENT) != late)
				continue;
			if (reconciler->move->state == MOVE_SWITCHED)
				clean_pair(reconciler, pair, &originals);
			else if (reconciler->move->state == MOVE_ABANDONED)
				abandon_pair(reconciler, pair);
			else
				copy_pair(reconciler, pair);
		}
	}
	write_copies(reconciler);
	send_deletes(reconciler, originals);
	ms_outbox_flush(reconciler->outbox);
}

Reconciled
ms_reconcile(RemoteSession *session, LogicalTable *table, List *addresses)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw move", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	HASHCTL places = {.keysize = sizeof(Address),
					  .entrysize = sizeof(Place),
					  .hash = hash_address,
					  .match = compare_addresses,
					  .hcxt = memory};
	HASHCTL pairs = {
		.keysize = offsetof(Pair, entry), .entrysize = sizeof(Pair), .hcxt = memory};
	Reconciler reconciler = {table->routing->move, session, ms_moving_table(table)};

	reconciler.ledger = ms_ledger_open(table->routing->relid);
	reconciler.outbox = ms_outbox_create(session, reconciler.table);
	reconciler.row_memory =
		AllocSetContextCreate(memory, "mysql_shard_fdw row", ALLOCSET_DEFAULT_SIZES);
	reconciler.places =
		hash_create("mysql_shard_fdw places", list_length(addresses), &places,
					HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	reconciler.pairs = hash_create("mysql_shard_fdw pairs", list_length(addresses),
								   &pairs, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	/* The ledger is read only once the rows are locked. */
	foreach_ptr(Address, address, addresses)
		(void) place_at(&reconciler, address->shard, address->key);
	fetch_places(&reconciler);
	foreach_ptr(Place, place, list_copy(reconciler.all_places))
		find_pairs(&reconciler, place);
	fetch_places(&reconciler);
	settle_pairs(&reconciler);

	ms_ledger_close(reconciler.ledger);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return reconciler.done;
}
