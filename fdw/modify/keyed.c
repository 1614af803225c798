/*
 * keyed.c
 *		Updates and deletes rows by their physical table's key.
 *
 * The scan locks each row, and fetches its key as MySQL has it, whether or not
 * the foreign table has those columns.  A row that may have to move is fetched
 * whole in that way, so that it takes along what PostgreSQL does not see.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fdw/modify/lock.h"
#include "fdw/modify/modify.h"
#include "fdw/modify/value.h"
#include "routing/move.h"

/* Row numbers are dealt out over the two parts of a ctid. */
#define ROWS_PER_BLOCK 1024

typedef struct Identity
{
	const char *name; /* the hash key: its shard and key */
	int shard;
	int number;
	bool done;
	const Layout *layout;
	char **literals; /* by the position of their StoredColumn */
} Identity;

/* A join may bring up a row late, and more than once.  Else only the last is kept. */
typedef struct Identities
{
	MemoryContext memory;
	HTAB *by_name;
	List *by_number;
	Identity last;
} Identities;

static uint32
hash_name(const void *key, Size size)
{
	const char *name = *(const char *const *) key;

	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

static int
compare_names(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

void
ms_begin_keyed(Modify *modify, const ModifyTableState *state)
{
	const Plan *source = outerPlan(state->ps.plan);
	Identities *identities = palloc0(sizeof(Identities));
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = sizeof(Identity),
					   .hash = hash_name,
					   .match = compare_names,
					   .hcxt = CurrentMemoryContext};

	identities->memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw keys", ALLOCSET_DEFAULT_SIZES);
	if (!IsA(source, ForeignScan))
		identities->by_name =
			hash_create("mysql_shard_fdw keys", 256, &control,
						HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	modify->identities = identities;
	modify->identity_attno = ExecFindJunkAttributeInTlist(source->targetlist, "ctid");
	modify->old_row_attno = ExecFindJunkAttributeInTlist(source->targetlist, OLD_ROW);

	if (state->operation == CMD_UPDATE)
	{
		modify->sharding_keys = ms_sharding_keys(modify->table->routing);
		if (!modify->has_before_trigger)
			modify->sharding_keys =
				bms_int_members(modify->sharding_keys, modify->assigned);
	}
}

static List *
identity_columns(const Modify *modify, const Layout *layout)
{
	return bms_is_empty(modify->sharding_keys) ? layout->key : layout->columns;
}

static void
check_key(const LogicalTable *table, int shard)
{
	const List *key = ms_layout(table, shard)->key;
	bool usable = key != NIL;

	/* Hidden columns need not agree between the copies. */
	foreach_ptr(StoredColumn, column, table->routing->broadcast ? key : NIL)
		usable &= column->attnum != InvalidAttrNumber;
	if (!usable)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change single rows of shard %s: %s",
					   ms_shard_name(table, shard),
					   key == NIL ? "it has no primary key" :
									"the foreign table lacks a column of its key"),
				errdetail("MySQL cannot run this statement by itself, and there is no "
						  "telling it which rows are meant."),
				errhint("Add a primary key, or a unique index on NOT NULL columns.  "
						"EXPLAIN shows what keeps the statement in PostgreSQL."));
}

void
ms_append_identity(StringInfo sql, const Fanout *fanout, int shard)
{
	const LogicalTable *table = fanout->writer.tables[0].table;

	check_key(table, shard);
	foreach_ptr(StoredColumn, column,
				identity_columns(fanout->modify, ms_layout(table, shard)))
		appendStringInfo(sql, ", %s", column->fetch);
}

/* The scan may have a newer routing than the statement began with. */
static int
own_shard(const Modify *modify, const Shard *shard)
{
	const Routing *routing = modify->table->routing;

	if (shard >= routing->shards && shard < routing->shards + routing->nshards)
		return (int) (shard - routing->shards);
	for (int i = 0; i < routing->nshards; i++)
	{
		if (routing->shards[i].db->db_index == shard->db->db_index &&
			strcmp(routing->shards[i].table_name, shard->table_name) == 0)
			return i;
	}
	ms_raise_stale_plan(routing->relid, "the rules have changed");
	pg_unreachable();
}

static char **
copy_literals(const Identity *identity, MemoryContext memory)
{
	int count = list_length(identity->layout->columns);
	char **copy = MemoryContextAllocZero(memory, count * sizeof(char *));

	for (int i = 0; i < count; i++)
	{
		if (identity->literals[i] != NULL)
			copy[i] = MemoryContextStrdup(memory, identity->literals[i]);
	}
	return copy;
}

static int
remember(Identities *identities, Identity *found)
{
	MemoryContext caller;
	Identity *identity;
	bool known;

	if (identities->by_name == NULL)
	{
		MemoryContextReset(identities->memory);
		identities->last = *found;
		identities->last.literals = copy_literals(found, identities->memory);
		return 0;
	}

	found->name = psprintf("%d %s", found->shard,
						   ms_key_condition(found->layout, found->literals));
	identity =
		hash_search(identities->by_name, (void *) &found->name, HASH_ENTER, &known);
	if (!known)
	{
		caller = MemoryContextSwitchTo(identities->memory);
		*identity = *found;
		identity->name = pstrdup(found->name);
		identity->literals = copy_literals(found, identities->memory);
		identity->number = list_length(identities->by_number);
		identities->by_number = lappend(identities->by_number, identity);
		MemoryContextSwitchTo(caller);
	}
	return identity->number;
}

void
ms_identify_row(const Fanout *fanout, const RemoteResult *result, ItemPointer ctid)
{
	const Unit *unit = ((Statement *) result->owner)->unit;
	Identity found = {.shard = own_shard(fanout->modify, unit->driver),
					  .layout = ms_last_layout(fanout->writer.tables[0].table,
											   bms_singleton_member(unit->shards[0]))};
	List *columns = identity_columns(fanout->modify, found.layout);
	int position = result->ncolumns - list_length(columns);
	int number;

	found.literals = palloc0(list_length(found.layout->columns) * sizeof(char *));
	foreach_ptr(StoredColumn, column, columns)
		found.literals[column->position] =
			ms_copied_literal(column, result, position++);
	number = remember(fanout->modify->identities, &found);
	ItemPointerSet(ctid, number / ROWS_PER_BLOCK,
				   number % ROWS_PER_BLOCK + FirstOffsetNumber);
}

/* NULL if the statement has dealt with the row before. */
static const Identity *
claim_row(Modify *modify, TupleTableSlot *plan_slot)
{
	Identities *identities = modify->identities;
	Identity *identity = &identities->last;

	if (identities->by_name != NULL)
	{
		bool isnull;
		ItemPointer ctid = (ItemPointer) DatumGetPointer(
			ExecGetJunkAttribute(plan_slot, modify->identity_attno, &isnull));

		identity = list_nth(identities->by_number,
							(int) ItemPointerGetBlockNumber(ctid) * ROWS_PER_BLOCK +
								ItemPointerGetOffsetNumber(ctid) - FirstOffsetNumber);
	}
	if (identity->done)
		return NULL;
	identity->done = true;
	return identity;
}

/* Rows that get the same command share a statement. */
static void
add_command(Modify *modify, int shard, const char *command, const Identity *identity,
			Tally tally)
{
	const StoredColumn *first = linitial(identity->layout->key);
	const char *item = identity->literals[first->position];
	Frame frame = {psprintf("%s WHERE %s IN (", command, first->quoted), ",", ")",
				   MOST_SIMPLE_KEYS, tally};

	if (list_length(identity->layout->key) > 1)
	{
		frame = (Frame){psprintf("%s WHERE ", command), " OR ", "", MOST_COMPOSITE_KEYS,
						tally};
		item = ms_key_condition(identity->layout, identity->literals);
	}
	ms_outbox_add(modify->outbox, shard, &frame, item, (int) strlen(item));
}

static void
add_delete(Modify *modify, int shard, const Identity *identity, Tally tally)
{
	add_command(modify, shard,
				psprintf("DELETE FROM %s", ms_shard_sql(modify->table, shard)),
				identity, tally);
}

static void
send_changes(Modify *modify)
{
	if (modify->immediate)
		ms_outbox_flush(modify->outbox);
	else
		ms_outbox_send_if_full(modify->outbox);
}

bool
ms_delete_row(Modify *modify, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Identity *identity = claim_row(modify, plan_slot);
	const Routing *routing = modify->table->routing;
	Bitmapset *shards;
	bool isnull;

	if (identity == NULL)
		return false;
	shards = ms_copies(routing, identity->shard);
	ms_open_shards(modify->session, modify->table, shards);

	/* A foreign key in MySQL may have deleted the row along with an earlier one. */
	foreach_member(shard, shards)
		add_delete(modify, shard, identity, TALLY_ANY);
	ms_mirror_row(modify, identity->shard, identity->literals);
	send_changes(modify);

	if (modify->old_row_attno != InvalidAttrNumber)
	{
		ExecStoreHeapTupleDatum(
			ExecGetJunkAttribute(plan_slot, modify->old_row_attno, &isnull), slot);
		ExecMaterializeSlot(slot);
	}
	return true;
}

/* A trigger can change any column.  The others are left as MySQL has them. */
static Bitmapset *
changed_columns(const Modify *modify, TupleTableSlot *slot, const Bitmapset *candidates)
{
	TupleTableSlot *old = modify->relation->ri_oldTupleSlot;
	Bitmapset *changed = NULL;

	slot_getallattrs(old);
	foreach_member(attnum, candidates)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, attnum - 1);

		if (old->tts_isnull[attnum - 1] != slot->tts_isnull[attnum - 1] ||
			(!slot->tts_isnull[attnum - 1] &&
			 !datum_image_eq(old->tts_values[attnum - 1], slot->tts_values[attnum - 1],
							 column->attbyval, column->attlen)))
			changed = bms_add_member(changed, attnum);
	}
	return changed;
}

static char *
new_literal(Modify *modify, int shard, AttrNumber attnum, const TupleTableSlot *slot)
{
	if (slot->tts_isnull[attnum - 1])
		ms_check_not_null(modify->relation->ri_RelationDesc, attnum);
	resetStringInfo(&modify->row);
	ms_append_value(&modify->row, modify->table, shard, attnum,
					slot->tts_values[attnum - 1], slot->tts_isnull[attnum - 1]);
	return pstrdup(modify->row.data);
}

/* Returns the row's literals as they will be, as far as they are known. */
static char **
update_in_place(Modify *modify, const Identity *identity, const Bitmapset *changed,
				const TupleTableSlot *slot)
{
	Bitmapset *shards = ms_copies(modify->table->routing, identity->shard);
	char **literals = copy_literals(identity, CurrentMemoryContext);

	ms_open_shards(modify->session, modify->table, shards);
	foreach_member(shard, shards)
	{
		const char *keyword = " SET";
		StringInfoData command;

		initStringInfo(&command);
		appendStringInfo(&command, "UPDATE %s", ms_shard_sql(modify->table, shard));
		foreach_member(attnum, changed)
		{
			char *literal = new_literal(modify, shard, (AttrNumber) attnum, slot);

			appendStringInfo(&command, "%s %s = %s", keyword,
							 modify->table->columns[attnum - 1].quoted, literal);
			if (shard == identity->shard)
				literals[identity->layout->by_attnum[attnum - 1]->position] = literal;
			keyword = ",";
		}
		add_command(modify, shard, command.data, identity, TALLY_EACH);
	}
	return literals;
}

static const StoredColumn *
counterpart(const Modify *modify, const Identity *identity, const StoredColumn *column,
			int destination)
{
	const Layout *layout = ms_layout(modify->table, destination);

	if (layout == identity->layout)
		return column;
	if (column->attnum != InvalidAttrNumber)
		return layout->by_attnum[column->attnum - 1];
	foreach_ptr(StoredColumn, other, layout->columns)
	{
		if (pg_strcasecmp(other->name, column->name) == 0 &&
			(other->generated || strcmp(other->type, column->type) == 0))
			return other;
	}
	ereport(
		ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		errmsg("cannot move a row from shard %s to shard %s",
			   ms_shard_name(modify->table, identity->shard),
			   ms_shard_name(modify->table, destination)),
		errdetail("The latter has no column \"%s\" of the same type.", column->name));
	pg_unreachable();
}

static char **
move_row(Modify *modify, const Identity *identity, int destination,
		 const Bitmapset *changed, const TupleTableSlot *slot)
{
	Frame frame = {NULL, ",", "", INT_MAX, TALLY_EACH};
	StringInfoData names;
	StringInfoData row;
	char **literals;

	if (!bms_is_member(identity->shard, modify->may_leave))
	{
		Bitmapset *harmless = ms_check_no_cascade(modify->session, modify->table,
												  bms_make_singleton(identity->shard),
												  "move a row out of");
		MemoryContext caller = MemoryContextSwitchTo(modify->estate->es_query_cxt);

		modify->may_leave = bms_add_members(modify->may_leave, harmless);
		MemoryContextSwitchTo(caller);
	}
	ms_open_shards(modify->session, modify->table, bms_make_singleton(destination));
	literals = palloc0(list_length(ms_layout(modify->table, destination)->columns) *
					   sizeof(char *));

	initStringInfo(&names);
	initStringInfo(&row);
	foreach_ptr(StoredColumn, column, identity->layout->columns)
	{
		const StoredColumn *new = counterpart(modify, identity, column, destination);
		bool is_set = bms_is_member(column->attnum, changed);
		char *literal = identity->literals[column->position];

		if (new->generated && !is_set)
			continue;
		if (is_set || strcmp(new->type, column->type) != 0)
			literal = new_literal(modify, destination, column->attnum, slot);
		literals[new->position] = literal;
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", new->quoted);
		appendStringInfo(&row, "%c%s", row.len > 0 ? ',' : '(', literal);
	}
	appendStringInfoChar(&row, ')');

	add_delete(modify, identity->shard, identity, TALLY_EACH);

	/* The row's own twin may be in its way. */
	if (ms_hides_rows(modify->table->routing))
		ms_flush_mirror(modify);
	frame.head = psprintf("INSERT INTO %s (%s) VALUES ",
						  ms_shard_sql(modify->table, destination), names.data);
	ms_outbox_add(modify->outbox, destination, &frame, row.data, row.len);
	return literals;
}

bool
ms_update_row(Modify *modify, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Identity *identity = claim_row(modify, plan_slot);
	const Bitmapset *stored = ms_stored_attnums(modify->table);
	Bitmapset *changed = bms_intersect(modify->assigned, stored);
	char **literals;
	int shard;

	if (identity == NULL)
		return false;
	slot_getallattrs(slot);
	ms_check_row(modify, slot);
	if (modify->has_before_trigger)
		changed = bms_join(changed, changed_columns(modify, slot, stored));

	shard = identity->shard;
	ms_mirror_row(modify, shard, identity->literals);
	if (changed_columns(modify, slot, modify->sharding_keys) != NULL)
		shard =
			ms_route_row(modify->table->routing, slot->tts_values, slot->tts_isnull);
	literals = shard == identity->shard ?
				   update_in_place(modify, identity, changed, slot) :
				   move_row(modify, identity, shard, changed, slot);
	ms_mirror_row(modify, shard, literals);

	if (modify->reads_back)
		ms_return_row(modify, shard, literals, slot);
	else
		send_changes(modify);
	return true;
}
