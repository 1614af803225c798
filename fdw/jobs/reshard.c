/*
 * reshard.c
 *		The steps of a resharding that reach the shards; see reshard.sql.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "fdw/jobs/ledger.h"
#include "fdw/jobs/reconcile.h"
#include "fdw/jobs/walk.h"
#include "fdw/modify/modify.h"
#include "fdw/remote/settings.h"
#include "fdw/setup/sample.h"
#include "routing/access.h"
#include "routing/match.h"

PG_FUNCTION_INFO_V1(ms_reshard_dry_run);
PG_FUNCTION_INFO_V1(ms_check_draft);
PG_FUNCTION_INFO_V1(ms_prepare_move);
PG_FUNCTION_INFO_V1(ms_lock_out_readers);
PG_FUNCTION_INFO_V1(ms_move_next);
PG_FUNCTION_INFO_V1(ms_ledger_cuts);
PG_FUNCTION_INFO_V1(ms_replica_lag_allowed);

/* The rows that go from one shard to another. */
typedef struct Flow
{
	int destination;
	int64 rows;
	char *example;
} Flow;

typedef struct Census
{
	Sampler sampler;
	const Move *move;
	int64 *rows;  /* by shard of Move.both, */
	List **flows; /* as is this */
} Census;

static void
count_row(Sampler *sampler, int position, const Datum *values, const bool *isnull)
{
	Census *census = (Census *) sampler;
	int shard = census->move->active->to_both[position];
	int destination = ms_destination(census->move, shard, values, isnull);
	MemoryContext caller;
	Flow *added;

	census->rows[shard]++;
	if (destination == STAYS)
		return;
	foreach_ptr(Flow, flow, census->flows[shard])
	{
		if (flow->destination == destination)
		{
			flow->rows++;
			return;
		}
	}
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(census->rows));
	added = palloc(sizeof(Flow));
	*added = (Flow){destination, 1,
					ms_describe_keys(census->move->to.routing, values, isnull)};
	census->flows[shard] = lappend(census->flows[shard], added);
	MemoryContextSwitchTo(caller);
}

static void
put_flow(const ReturnSetInfo *result, const Census *census, int origin,
		 const Flow *flow)
{
	const Shard *from = &census->move->both->shards[origin];
	const Shard *to = &census->move->both->shards[flow->destination];
	Datum values[] = {
		Int32GetDatum(from->db->db_index), CStringGetTextDatum(from->table_name),
		Int32GetDatum(to->db->db_index),   CStringGetTextDatum(to->table_name),
		Int64GetDatum(flow->rows),		   Int64GetDatum(census->rows[origin]),
		CStringGetTextDatum(flow->example)};
	bool nulls[lengthof(values)] = {false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static int
compare_flows(const ListCell *a, const ListCell *b)
{
	return ms_compare(((Flow *) lfirst(a))->destination,
					  ((Flow *) lfirst(b))->destination);
}

Datum
ms_reshard_dry_run(PG_FUNCTION_ARGS)
{
	Census census = {{.visit = count_row}};
	Sampler *sampler = &census.sampler;
	const LogicalTable *table = ms_open_table(PG_GETARG_OID(0), &sampler->session);
	int nshards;

	/* The draft has the old rules by now. */
	if (table->routing->move != NULL && table->routing->move->state == MOVE_SWITCHED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rules of \"%s\" have been switched",
					   get_rel_name(PG_GETARG_OID(0))),
				errhint("Finish with mysql_shard.reshard() first."));
	InitMaterializedSRF(fcinfo, 0);
	sampler->routing = table->routing;
	census.move = ms_move_read(table->routing, PG_GETARG_OID(1), MOVE_FROZEN);
	nshards = census.move->both->nshards;
	census.rows = palloc0(nshards * sizeof(int64));
	census.flows = palloc0(nshards * sizeof(List *));
	foreach_member(attnum, census.move->keys)
		sampler->attnums = lappend_int(sampler->attnums, attnum);
	if (sampler->attnums == NIL)
		sampler->attnums =
			list_make1_int(bms_next_member(ms_stored_attnums(table), -1));
	ms_sample(sampler);
	ms_session_close(sampler->session);

	for (int shard = 0; shard < nshards; shard++)
	{
		list_sort(census.flows[shard], compare_flows);
		foreach_ptr(Flow, flow, census.flows[shard])
			put_flow((ReturnSetInfo *) fcinfo->resultinfo, &census, shard, flow);
	}
	PG_RETURN_VOID();
}

Datum
ms_check_draft(PG_FUNCTION_ARGS)
{
	ms_require_owner(PG_GETARG_OID(0));
	ms_lock_for_reading(PG_GETARG_OID(0));
	ms_check_updatable(PG_GETARG_OID(0));
	(void) ms_move_read(ms_routing_get(PG_GETARG_OID(0)), PG_GETARG_OID(1),
						MOVE_FROZEN);
	ms_require_owner(PG_GETARG_OID(1));
	PG_RETURN_VOID();
}

/* LOCK TABLE takes no foreign table. */
Datum
ms_lock_out_readers(PG_FUNCTION_ARGS)
{
	ms_require_owner(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), AccessExclusiveLock);
	PG_RETURN_VOID();
}

static LogicalTable *
open_own_table(Oid relid, RemoteSession **session)
{
	ms_require_owner(relid);
	ms_check_updatable(relid);
	return ms_open_table(relid, session);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

static char *
describe_layout(const Layout *layout)
{
	List *columns = NIL;
	List *key = NIL;

	foreach_ptr(StoredColumn, column, layout->columns)
	{
		if (!column->generated)
			columns = lappend(columns, unconstify(char *, column->name));
	}
	list_sort(columns, compare_names);
	foreach_ptr(StoredColumn, column, layout->key)
		key = lappend(key, unconstify(char *, column->name));
	return psprintf("the key (%s) and the columns %s", ms_join_words(key),
					ms_join_words(columns));
}

static void
check_alike(const LogicalTable *both)
{
	const char *first = describe_layout(ms_keyed_layout(both, 0));

	foreach_ptr(StoredColumn, column, ms_layout(both, 0)->key)
	{
		if (column->generated)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot move rows whose key has the generated column \"%s\"",
						   column->name));
	}
	for (int shard = 1; shard < both->routing->nshards; shard++)
	{
		const char *other = describe_layout(ms_keyed_layout(both, shard));

		if (strcmp(first, other) != 0)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("shards %s and %s differ in their columns or keys",
						   ms_shard_name(both, 0), ms_shard_name(both, shard)),
					errdetail("The first has %s; the second has %s.", first, other));
	}
}

/* Such rows may be another table's, or even the same rows under another address. */
static void
check_new_shards_empty(RemoteSession *session, const LogicalTable *both,
					   const Move *move)
{
	RemoteBatch *batch = ms_batch_create(session);
	const RemoteResult *result;

	for (int shard = 0; shard < both->routing->nshards; shard++)
	{
		if (move->from.from_both[shard] < 0)
			(void) ms_ask_shard(
				batch, both, shard,
				psprintf("SELECT 1 FROM %s LIMIT 1", ms_shard_sql(both, shard)));
	}
	ms_batch_send(batch, BATCH_WRITE);
	if ((result = ms_batch_next(batch)) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the new shard %s already has rows",
					   ms_shard_label(result->db, result->table_name)),
				errhint("Empty it, or name another table in the draft."));
	ms_batch_close(batch);
}

/* Raises unless the shards suit the move. */
Datum
ms_prepare_move(PG_FUNCTION_ARGS)
{
	RemoteSession *session;
	const LogicalTable *table = open_own_table(PG_GETARG_OID(0), &session);
	const Move *move = ms_move_read(table->routing, PG_GETARG_OID(1), MOVE_FROZEN);
	LogicalTable *both = ms_private_table(move->both);
	Bitmapset *shards = bms_add_range(NULL, 0, move->both->nshards - 1);

	ms_open_shards(session, both, shards);
	check_alike(both);
	(void) ms_check_no_cascade(session, both, shards, "move rows out of");
	check_new_shards_empty(session, both, move);
	ms_session_close(session);
	PG_RETURN_VOID();
}

static bool
is_moving(const void *move, int shard, const Datum *values, const bool *isnull)
{
	return ms_destination(move, shard, values, isnull) != STAYS;
}

static bool
is_in_ledger(Ledger *ledger, int shard, const char *key)
{
	foreach_ptr(LedgerEntry, entry, ms_ledger_find(ledger, key))
	{
		if (entry->origin == shard)
			return true;
	}
	return false;
}

/* Both of these take a step, and return the Addresses that it has come upon. */
static List *
walk_shard(RemoteSession *session, LogicalTable *table, Ledger *ledger, Stride *stride,
		   int most)
{
	const Move *move = table->routing->move;
	List *addresses = NIL;

	ms_walk(session, ms_read_filter(ms_moving_table(table), NULL), list_make1(stride),
			most, &(RowTest){move->keys, is_moving, move});
	foreach_ptr(char, key, stride->keys)
	{
		if (!is_in_ledger(ledger, stride->shard, key))
			addresses = ms_add_address(addresses, stride->shard, key);
	}
	return addresses;
}

static List *
walk_ledger(Ledger *ledger, Stride *stride, int most, const char *last_key)
{
	List *addresses = NIL;

	foreach_ptr(LedgerEntry, entry, ms_ledger_next(ledger, stride->position, most))
	{
		if (last_key != NULL && strcmp(entry->key, last_key) > 0)
			break;
		addresses = ms_add_address(addresses, entry->origin, entry->key);
		stride->position = entry->key;
	}
	stride->examined = list_length(addresses);
	stride->finished = stride->examined < most;
	return addresses;
}

static char *
text_or_null(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(n));
}

/* Reconciles the next rows of a shard, or of the ledger if none is given. */
Datum
ms_move_next(PG_FUNCTION_ARGS)
{
	RemoteSession *session;
	LogicalTable *table =
		open_own_table(PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0), &session);
	int most = Max(PG_GETARG_INT32(4), 1);
	Stride stride = {.position = text_or_null(fcinfo, 3)};
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Reconciled done;
	List *addresses;
	Ledger *ledger;

	if (table->routing->move == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("\"%s\" is not being resharded", get_rel_name(PG_GETARG_OID(0))));
	InitMaterializedSRF(fcinfo, 0);
	ledger = ms_ledger_open(table->routing->relid);
	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		addresses = walk_ledger(ledger, &stride, most, text_or_null(fcinfo, 5));
	else
	{
		stride.shard = ms_require_shard(table->routing->move->both, PG_GETARG_INT32(1),
										text_to_cstring(PG_GETARG_TEXT_PP(2)));
		addresses = walk_shard(session, table, ledger, &stride, most);
	}
	ms_ledger_close(ledger);

	if (addresses != NIL)
		ms_take_turn(table->routing->relid, TURN_JOB);
	done = ms_reconcile(session, table, addresses);
	ms_session_close(session);

	tuplestore_putvalues(
		result->setResult, result->setDesc,
		(Datum[]){Int64GetDatum(stride.examined), Int64GetDatum(done.written),
				  Int64GetDatum(done.orphaned),
				  CStringGetTextDatum(stride.position != NULL ? stride.position : ""),
				  BoolGetDatum(stride.finished)},
		(bool[]){false, false, false, stride.position == NULL, false});
	PG_RETURN_VOID();
}

/* The keys that cut the table's part of the ledger into ranges of about this width. */
Datum
ms_ledger_cuts(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	int width = Max(PG_GETARG_INT32(1), 1);
	char *key = NULL;
	Ledger *ledger;

	ms_require_owner(PG_GETARG_OID(0));
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	ledger = ms_ledger_open(PG_GETARG_OID(0));
	while ((key = ms_ledger_skip(ledger, key, width)) != NULL)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 &(Datum){CStringGetTextDatum(key)}, &(bool){false});
	ms_ledger_close(ledger);
	PG_RETURN_VOID();
}

/* In seconds; null for any. */
Datum
ms_replica_lag_allowed(PG_FUNCTION_ARGS)
{
	RemoteSettings settings;

	ms_lock_for_reading(PG_GETARG_OID(0));
	ms_read_remote_settings(
		&settings,
		GetForeignServer(GetForeignTable(PG_GETARG_OID(0))->serverid)->options, NIL);
	if (settings.read_from == READ_PRIMARY)
		PG_RETURN_FLOAT8(0);
	if (settings.max_replica_lag == NEVER)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8((double) settings.max_replica_lag / SECOND);
}
