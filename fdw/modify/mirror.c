/*
 * mirror.c
 *		Keeps the twins of moving rows in step with the writes to those rows.
 *
 * A statement notes the addresses that it writes, and has them reconciled once
 * its own changes have been sent.  Both commit together.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/jobs/reconcile.h"
#include "fdw/modify/modify.h"

#define MOST_ADDRESSES 5000

typedef struct Mirror
{
	MemoryContext memory;
	List *addresses;
} Mirror;

void
ms_admit_writer(const Routing *routing, bool may_meet_twins)
{
	ms_refuse_draft(routing);
	if (routing->move == NULL)
		return;
	if (routing->move->state == MOVE_FROZEN)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("\"%s\" takes no writes while it is being resharded",
					   get_rel_name(routing->relid)),
				errhint("Wait for the rules to be switched, or call "
						"mysql_shard.reshard() with dual_write => true."));
	ms_take_turn(routing->relid, may_meet_twins && routing->move->hides_rows ?
									 TURN_ALONE :
									 TURN_WRITER);
}

void
ms_begin_mirror(Modify *modify)
{
	if (modify->table->routing->move == NULL)
		return;
	modify->mirror = palloc0(sizeof(Mirror));
	modify->mirror->memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw mirror", ALLOCSET_DEFAULT_SIZES);
}

bool
ms_needs_twin(const Modify *modify, int shard, const TupleTableSlot *slot)
{
	const Move *move = modify->table->routing->move;

	return move != NULL && move->state == MOVE_MIRRORED &&
		   ms_destination(move, move->active->to_both[shard], slot->tts_values,
						  slot->tts_isnull) != STAYS;
}

void
ms_mirror_row(Modify *modify, int shard, char *const *literals)
{
	Mirror *mirror = modify->mirror;
	MemoryContext caller;
	StringInfoData key;

	if (mirror == NULL)
		return;
	initStringInfo(&key);
	foreach_ptr(StoredColumn, column, ms_layout(modify->table, shard)->key)
		appendStringInfo(&key, "%s%s", key.len > 0 ? "," : "",
						 literals[column->position]);

	caller = MemoryContextSwitchTo(mirror->memory);
	mirror->addresses = ms_add_address(
		mirror->addresses, modify->table->routing->move->active->to_both[shard],
		pstrdup(key.data));
	MemoryContextSwitchTo(caller);
}

void
ms_flush_mirror(Modify *modify)
{
	Mirror *mirror = modify->mirror;

	if (mirror == NULL || mirror->addresses == NIL)
		return;
	ms_outbox_flush(modify->outbox);
	(void) ms_reconcile(modify->session, modify->table, mirror->addresses);
	MemoryContextReset(mirror->memory);
	mirror->addresses = NIL;
}

void
ms_flush_mirror_if_full(Modify *modify)
{
	if (modify->mirror != NULL &&
		list_length(modify->mirror->addresses) >= MOST_ADDRESSES)
		ms_flush_mirror(modify);
}
