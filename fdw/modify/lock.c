/*
 * lock.c
 *		Locks the rows that a scan finds.
 *
 * A locking read in MySQL waits for other writers and then gives the newest
 * version of a row, which is what READ COMMITTED asks for.  It does the same
 * under REPEATABLE READ, where PostgreSQL refuses a row that has changed since
 * the snapshot; so there the two views of the rows are compared first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/prep.h"

#include "fdw/modify/lock.h"
#include "fdw/modify/modify.h"

void
ms_plan_locking(PlannerInfo *root, const RelOptInfo *rel, ShardQuery *query)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	if (root->parse->commandType != CMD_INSERT &&
		bms_is_member((int) rel->relid, root->all_result_relids))
		query->lock = LCS_FORUPDATE;
	else if (mark != NULL)
	{
		query->lock = mark->strength;
		query->lock_wait = mark->waitPolicy;
	}
}

const char *
ms_locking_clause(const Fanout *fanout)
{
	static const char *const waits[] = {[LockWaitBlock] = "",
										[LockWaitSkip] = " SKIP LOCKED",
										[LockWaitError] = " NOWAIT"};

	return psprintf(" %s%s",
					fanout->query->lock >= LCS_FORNOKEYUPDATE ? "FOR UPDATE" :
					fanout->writer.flavor == FLAVOR_MYSQL	  ? "FOR SHARE" :
																"LOCK IN SHARE MODE",
					waits[fanout->query->lock_wait]);
}

const char *
ms_shard_filter(Fanout *fanout, int shard)
{
	const char *filter;

	fanout->writer.tables[0].shard = shard;
	filter = ms_write_filter(&fanout->writer, fanout->query->conditions);
	if (fanout->writer.refusal != NULL)
		ms_fanout_raise_overtaken(fanout);
	return filter;
}

static char *
checksum_query(Fanout *fanout, int shard)
{
	LogicalTable *table = fanout->writer.tables[0].table;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT SUM(CAST(CONV(LEFT(SHA2(CONCAT_WS(','");
	foreach_ptr(StoredColumn, column, ms_layout(table, shard)->columns)
		appendStringInfo(&sql,
						 column->spelling == SPELL_HEX ?
							 ", IFNULL(SHA2(CAST(%s AS BINARY), 256), '')" :
							 ", IFNULL(CAST(%s AS CHAR), '')",
						 column->fetch);
	appendStringInfo(&sql, "), 256), 15), 16, 10) AS UNSIGNED)) FROM %s WHERE %s",
					 ms_shard_sql(table, shard), ms_shard_filter(fanout, shard));
	return sql.data;
}

static char *
read_checksum(RemoteResult *result)
{
	return pstrdup(ms_result_next(result) && result->values[0] ? result->values[0] :
																 "");
}

static void
check_unchanged(Fanout *fanout, const Bitmapset *shards)
{
	LogicalTable *table = fanout->writer.tables[0].table;
	RemoteBatch *batch = ms_batch_create(fanout->session);
	List *results = NIL;

	foreach_member(shard, shards)
	{
		char *sql = checksum_query(fanout, shard);
		RemoteResult *then = ms_ask_shard(batch, table, shard, sql);

		fanout->writer.flavor = ms_session_flavor(fanout->session, then->db);
		then->owner = ms_ask_shard(batch, table, shard,
								   psprintf("%s%s", sql, ms_locking_clause(fanout)));
		results = lappend(results, then);
		if (table->routing->broadcast)
			break;
	}
	ms_batch_send(batch, BATCH_WRITE);
	ms_batch_finish(batch);
	foreach_ptr(RemoteResult, then, results)
	{
		const char *in_snapshot = read_checksum(then);

		if (strcmp(in_snapshot, read_checksum(then->owner)) != 0)
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"),
				errdetail("Matching rows of shard %s have changed since the snapshot "
						  "was taken.",
						  ms_shard_label(then->db, then->table_name)),
				errhint("Retry the transaction."));
	}
	ms_batch_close(batch);
}

void
ms_prepare_locking(Fanout *fanout, const Bitmapset *shards)
{
	LogicalTable *table = fanout->writer.tables[0].table;

	ms_check_updatable(table->routing->relid);
	ms_admit_writer(table->routing, bms_membership(shards) == BMS_MULTIPLE);
	ms_check_unwritten(fanout->session, table, shards, BATCH_WRITE);
	ms_open_shards(fanout->session, table, shards);
	if (IsolationUsesXactSnapshot() && !bms_is_empty(shards))
		check_unchanged(fanout, shards);

	/* What has been written since was for no unit. */
	fanout->writer.tables[0].shard = -1;
}
