/*
 * fanout.c
 *		Writes a scan's statements, sends them, and confirms their premises.
 *
 * Each unit gets a statement of its own, rather than a branch of a UNION: it
 * can then suit that shard's types, be merged as a sorted stream, and be named
 * in an error.  All of a connection's statements still share one round trip.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "fdw/date_span.h"
#include "fdw/modify/layout.h"
#include "fdw/modify/lock.h"
#include "fdw/remote/quote.h"
#include "fdw/scan/fanout.h"
#include "fdw/setup/live.h"
#include "routing/move.h"

/* How often the types may turn out to have changed before a scan gives up. */
#define MAX_ATTEMPTS 5

/* Each statement has its own copy of a long condition. */
#define MAX_MEGABYTES 1024

static void
check_snapshots(const RemoteSession *session, const Routing *routing)
{
	if (ms_session_predates(session, routing->moved_at))
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg(
				"rows of \"%s\" have been moved since the transaction took its snapshot",
				get_rel_name(routing->relid)),
			errhint("Retry the transaction."));
}

Fanout *
ms_fanout_create(RemoteSession *session, const ShardQuery *query)
{
	Fanout *fanout = palloc0(sizeof(Fanout));

	fanout->session = session;
	fanout->query = query;
	ms_writer_init(&fanout->writer, query);
	foreach_ptr(QueryTable, table, query->tables)
	{
		WriterTable *written = &fanout->writer.tables[foreach_current_index(table)];

		ms_refuse_draft(written->table->routing);
		check_snapshots(session, written->table->routing);
		if (written->table->routing->live)
			written->table = ms_logical_table(ms_routing_refresh(
				written->table->routing, session, table->varno, table->filters));
	}
	fanout->units = ms_choose_units(query, &fanout->writer);

	fanout->columns = palloc(fanout->writer.ntables * sizeof(Bitmapset *));
	for (int i = 0; i < fanout->writer.ntables; i++)
		fanout->columns[i] = ms_query_columns(query, fanout->writer.tables[i].varno);
	return fanout;
}

/* Points the writer at a unit.  Would it write the same as for the last one? */
static bool
aim_writer(Fanout *fanout, const Unit *unit)
{
	bool same = !fanout->writer.shard_specific;

	for (int i = 0; i < fanout->writer.ntables; i++)
	{
		WriterTable *table = &fanout->writer.tables[i];
		int first = bms_next_member(unit->shards[i], -1);

		same = same && table->shard >= 0 &&
			   ms_same_types(table->table, table->shard, first, fanout->columns[i]);
		table->shard = first;
		foreach_member(shard, unit->shards[i])
		{
			if (shard != first &&
				!ms_same_types(table->table, first, shard, fanout->columns[i]))
				ms_refuse(&fanout->writer,
						  "the shards to be read together differ in their types");
		}
	}
	return same;
}

static void
append_shard(StringInfo sql, const Fanout *fanout, int n, int shard)
{
	const Shard *all = fanout->writer.tables[n].table->routing->shards;

	ms_append_table(sql, all[shard].db, all[shard].table_name);
}

/* Selects the columns of the nth table that the statement names. */
static const char *
plain_branch(const Fanout *fanout, int n)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT 1");
	foreach_member(attnum, fanout->columns[n])
		appendStringInfo(
			&sql, ", %s",
			ms_union_column(&fanout->writer.tables[n], (AttrNumber) attnum));
	appendStringInfo(&sql, " FROM %cA", TABLE_MARK);
	return sql.data;
}

static void
append_shards(StringInfo sql, const Fanout *fanout, int n, const Bitmapset *shards,
			  const char *branch)
{
	const char *separator = "(";
	const char *mark;
	int only;

	if (branch == NULL && bms_get_singleton_member(shards, &only))
	{
		append_shard(sql, fanout, n, only);
		return;
	}

	if (branch == NULL)
		branch = plain_branch(fanout, n);
	mark = strchr(branch, TABLE_MARK);
	foreach_member(shard, shards)
	{
		appendStringInfo(sql, "%s%.*s", separator, (int) (mark - branch), branch);
		append_shard(sql, fanout, n, shard);
		appendStringInfoString(sql, mark + 2);
		separator = " UNION ALL ";
	}
	appendStringInfoChar(sql, ')');
}

static Statement *
make_statement(const Fanout *fanout, const Unit *unit, const Select *select,
			   int64 limit, StringInfo sql)
{
	Statement *statement = palloc0(sizeof(Statement));
	const char *rest = select->sql;

	resetStringInfo(sql);
	if (fanout->modify != NULL)
	{
		rest = strchr(rest, TABLE_MARK) - strlen(" FROM ");
		appendBinaryStringInfo(sql, select->sql, (int) (rest - select->sql));
		ms_append_identity(sql, fanout, bms_singleton_member(unit->shards[0]));
	}
	for (const char *mark; (mark = strchr(rest, TABLE_MARK)) != NULL; rest = mark + 2)
	{
		appendBinaryStringInfo(sql, rest, (int) (mark - rest));
		append_shards(sql, fanout, mark[1] - 'A', unit->shards[mark[1] - 'A'],
					  select->each_table);
	}
	appendStringInfoString(sql, rest);
	if (unit->limit > 0)
		limit = unit->limit;
	if (limit != NO_LIMIT || unit->offset > 0)
		appendStringInfo(sql, " LIMIT " INT64_FORMAT,
						 limit != NO_LIMIT ? limit : PG_INT64_MAX - unit->offset);
	if (unit->offset > 0)
		appendStringInfo(sql, " OFFSET " INT64_FORMAT, unit->offset);
	if (fanout->query->lock != LCS_NONE)
		appendStringInfoString(sql, ms_locking_clause(fanout));

	statement->unit = unit;
	statement->select = select;
	statement->sql = pnstrdup(sql->data, sql->len);
	return statement;
}

void
ms_fanout_raise_overtaken(const Fanout *fanout)
{
	const WriterTable *table = &fanout->writer.tables[0];
	const Shard *shard = &table->table->routing->shards[table->shard];

	ms_raise_stale_plan(table->table->routing->relid,
						psprintf("it has turned out that for shard %s %s",
								 ms_shard_label(shard->db, shard->table_name),
								 fanout->writer.refusal));
}

static void
check_total_length(const Fanout *fanout, uint64 length, int nunits)
{
	if (length > (uint64) MAX_MEGABYTES * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the statements for %d shards of \"%s\" would exceed %d MB",
					   nunits,
					   get_rel_name(fanout->writer.tables[0].table->routing->relid),
					   MAX_MEGABYTES),
				errhint("Use shorter lists and values, or add a condition on the "
						"sharding keys."));
}

List *
ms_fanout_write(Fanout *fanout, List *units, int64 limit)
{
	Writer *writer = &fanout->writer;
	List *statements = NIL;
	List *selects = NIL;
	uint64 length = 0;
	StringInfoData buffer;

	initStringInfo(&buffer);
	writer->stale_spans = NIL;
	foreach_ptr(Unit, unit, units)
	{
		uint64 alike = 0; /* units yet to come that get as long a statement */

		if (!aim_writer(fanout, unit) || selects == NIL)
			selects = ms_write_selects(writer, fanout->query);
		fanout->overtaken = writer->refusal != NULL;
		if (fanout->overtaken && !fanout->may_be_overtaken)
			ms_fanout_raise_overtaken(fanout);
		if (fanout->overtaken)
			return NIL;
		foreach_ptr(Select, select, selects)
		{
			statements = lappend(statements,
								 make_statement(fanout, unit, select, limit, &buffer));
			length += buffer.len;
		}
		if (!writer->shard_specific)
			alike = list_length(units) - foreach_current_index(unit) - 1;
		check_total_length(fanout, length + alike * buffer.len, list_length(units));
	}
	pfree(buffer.data);
	return statements;
}

/*
 * The columns that every statement selects bare, so that its own header can take
 * the place of a probe.  Waiting for all headers sets rows aside, so this is only
 * for one statement, or for few rows.  A sample is sorted in a temporary table, whose
 * header tells nothing of indexes.
 */
static Bitmapset *
columns_in_headers(const Fanout *fanout, int64 limit)
{
	const ShardQuery *query = fanout->query;
	Bitmapset *attnums = NULL;

	if (list_length(query->tables) > 1 || query->grouped || query->sample > 0 ||
		(list_length(fanout->statements) > 1 && query->examines_many &&
		 (limit == NO_LIMIT || limit > FEW_ROWS)))
		return NULL;

	foreach_ptr(Var, output, query->outputs)
	{
		bool bare = true;

		foreach_ptr(Statement, statement, fanout->statements)
			bare &= statement->select->forms[foreach_current_index(output)].bare;
		if (bare)
			attnums = bms_add_member(attnums, output->varattno);
	}
	return attnums;
}

static bool
headers_confirm(const Fanout *fanout, const Bitmapset *attnums)
{
	LogicalTable *table = fanout->writer.tables[0].table;

	foreach_ptr(Statement, statement, attnums != NULL ? fanout->statements : NIL)
	{
		int shard = bms_singleton_member(statement->unit->shards[0]);

		ms_result_header(statement->result);
		if (statement->result->failed)
			return false;
		foreach_ptr(Var, output, fanout->query->outputs)
		{
			if (IsA(output, Var) && bms_is_member(output->varattno, attnums) &&
				!ms_header_confirms(
					table, shard, output->varattno,
					&statement->result->columns[foreach_current_index(output)]))
				return false;
		}
	}
	return true;
}

static bool
try_sending(Fanout *fanout, List *units, Bitmapset **shards, int64 limit, int flags,
			bool must_probe)
{
	const Writer *writer = &fanout->writer;
	List *probes = NIL;
	Bitmapset *in_headers;

	ms_fanout_close(fanout);
	for (int i = 0; i < writer->ntables; i++)
		ms_require_types(fanout->session, writer->tables[i].table, shards[i],
						 fanout->columns[i]);

	fanout->statements = ms_fanout_write(fanout, units, limit);
	if (writer->stale_spans != NIL)
	{
		ms_learn_date_spans(fanout->session, writer->stale_spans);
		fanout->statements = ms_fanout_write(fanout, units, limit);
	}

	if (fanout->overtaken)
		return true;

	fanout->batch = ms_batch_create(fanout->session);
	in_headers = must_probe ? NULL : columns_in_headers(fanout, limit);
	for (int i = 0; i < writer->ntables && !(flags & BATCH_WRITE); i++)
		probes = list_concat(
			probes, ms_add_probes(fanout->batch, writer->tables[i].table, shards[i],
								  bms_difference(fanout->columns[i], in_headers)));
	foreach_ptr(Statement, statement, fanout->statements)
	{
		const Shard *shard = statement->unit->driver;

		statement->result =
			ms_batch_add(fanout->batch, shard->db, shard->table_name, statement->sql);
		statement->result->owner = statement;
	}

	ms_batch_send(fanout->batch, flags | BATCH_ON_TRIAL);
	if ((flags & BATCH_WRITE) ||
		(ms_probes_confirm(probes) && headers_confirm(fanout, in_headers)))
	{
		ms_batch_end_trial(fanout->batch);
		return true;
	}
	return false;
}

void
ms_fanout_send(Fanout *fanout, List *units, int64 limit, int flags)
{
	Bitmapset **shards = palloc0(fanout->writer.ntables * sizeof(Bitmapset *));

	foreach_ptr(Unit, unit, units)
	{
		for (int i = 0; i < fanout->writer.ntables; i++)
			shards[i] = bms_add_members(shards[i], unit->shards[i]);
	}
	for (int i = 0; i < fanout->writer.ntables; i++)
		ms_check_unwritten(fanout->session, fanout->writer.tables[i].table, shards[i],
						   flags);
	if (fanout->query->lock != LCS_NONE)
	{
		ms_prepare_locking(fanout, shards[0]);
		flags |= BATCH_WRITE;
	}
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++)
	{
		if (try_sending(fanout, units, shards, limit, flags, attempt > 0))
			return;
	}
	ms_raise_stale_plan(fanout->writer.tables[0].table->routing->relid,
						"its columns have kept changing on MySQL");
}

void
ms_fanout_close(Fanout *fanout)
{
	if (fanout->batch != NULL)
		ms_batch_close(fanout->batch);
	fanout->batch = NULL;
}
