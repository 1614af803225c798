/*
 * live.c
 *		Brings the rules of a live table up to date from MySQL.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/remote/quote.h"
#include "fdw/setup/live.h"
#include "routing/access.h"
#include "routing/source.h"

#define MAX_REMOTE_RULES 1'000'000

PG_FUNCTION_INFO_V1(ms_current_rules);

/* The columns of the application's table of rules. */
enum
{
	RULE_DB_INDEX,
	RULE_PERIOD_START,
	RULE_PERIOD_END,
	RULE_TABLE_NAME
};

char *
ms_result_text(const RemoteResult *result, int column)
{
	if (result->values[column] == NULL)
		return NULL;
	return pstrdup(pg_any_to_server(result->values[column],
									(int) result->lengths[column], PG_UTF8));
}

char *
ms_show_tables(const ShardDb *db)
{
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql, "SHOW TABLES FROM ");
	ms_append_name(sql, db->dbname);
	return sql->data;
}

static List *
list_tables(RemoteSession *session, List *databases, bool tolerant)
{
	RemoteBatch *batch = ms_batch_create(session);
	RemoteResult *result;
	List *results = NIL;
	List *listings = NIL;

	foreach_ptr(ShardDb, db, databases)
	{
		Listing *listing = palloc0(sizeof(Listing));

		listing->db = db;
		result = ms_batch_add(batch, db, NULL, ms_show_tables(db));
		result->owner = listing;
		results = lappend(results, result);
	}
	ms_batch_send(batch, BATCH_METADATA | (tolerant ? BATCH_MAY_FAIL : 0));
	while ((result = ms_batch_next(batch)) != NULL)
	{
		Listing *listing = result->owner;

		listing->names = lappend(listing->names, ms_result_text(result, 0));
	}
	foreach_ptr(RemoteResult, ended, results)
	{
		if (!ended->failed)
			listings = lappend(listings, ended->owner);
	}
	ms_batch_close(batch);
	return listings;
}

static void
report_rule_table(const Routing *routing, const RemoteResult *result,
				  const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("cannot load the rules of foreign table \"%s\" from %s: %s",
				   get_rel_name(routing->relid),
				   ms_shard_label(result->db, routing->source->rule_table), problem));
}

static int128
rule_number(const Routing *routing, const RemoteResult *result, int column,
			int128 if_null)
{
	int128 number = if_null;

	if (result->values[column] != NULL &&
		!ms_wide_parse(result->values[column], (int) result->lengths[column], &number))
		report_rule_table(routing, result,
						  psprintf("%s is not a whole number in every row",
								   result->columns[column].name));
	return number;
}

static Rule *
rule_from_result(const Routing *routing, const RemoteResult *result)
{
	Rule *rule = palloc0(sizeof(Rule));
	int128 db_index = rule_number(routing, result, RULE_DB_INDEX, -1);

	if (result->rows > MAX_REMOTE_RULES)
		report_rule_table(routing, result,
						  psprintf("it has more than %d rows", MAX_REMOTE_RULES));
	if (db_index < 0 || db_index > PG_INT32_MAX || !result->values[RULE_TABLE_NAME])
		report_rule_table(routing, result, "a row has no valid db_index or table_name");

	rule->db_index = (int32) db_index;
	rule->periods.low = rule_number(routing, result, RULE_PERIOD_START, -WIDE_MAX);
	rule->periods.high = rule_number(routing, result, RULE_PERIOD_END, WIDE_MAX);
	if (!routing->source->rule_end_inclusive && ms_wide_is_finite(rule->periods.high))
		rule->periods.high--;
	rule->table_name = ms_trim(ms_result_text(result, RULE_TABLE_NAME));
	rule->discovered = true;
	return rule;
}

static char *
rule_query(const RuleSource *source, const ShardDb *db)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT db_index, period_start, period_end, "
								 "CONVERT(table_name USING utf8mb4) FROM ");
	ms_append_table(&sql, db, source->rule_table);
	if (source->rule_logical_table != NULL)
	{
		appendStringInfoString(&sql, " WHERE logical_table = ");
		ms_append_text(&sql, source->rule_logical_table,
					   (int) strlen(source->rule_logical_table));
	}
	return sql.data;
}

static List *
read_rule_table(const Routing *routing, RemoteSession *session)
{
	const RuleSource *source = routing->source;
	const ShardDb *db =
		ms_find_database(routing->rules->databases, source->rule_db_index);
	RemoteBatch *batch;
	RemoteResult *result;
	List *rules = NIL;

	if (db == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("server \"%s\" has no database with db_index %d",
					   GetForeignServer(routing->server)->servername,
					   source->rule_db_index),
				errhint("Set the option rule_db_index of foreign table \"%s\" to the "
						"database that holds its rules.",
						get_rel_name(routing->relid)));

	batch = ms_batch_create(session);
	result = ms_batch_add(batch, db, NULL, rule_query(source, db));
	ms_batch_send(batch, BATCH_METADATA);
	while (ms_result_next(result))
		rules = lappend(rules, rule_from_result(routing, result));
	if (rules == NIL)
		report_rule_table(routing, result, "there are none");
	ms_batch_close(batch);
	return rules;
}

const Routing *
ms_routing_refresh(const Routing *routing, RemoteSession *session, Index varno,
				   List *clauses)
{
	List *databases;
	List *listings;

	if (!routing->live)
		return routing;
	if (routing->source->rule_table != NULL)
		return ms_routing_replace(routing, read_rule_table(routing, session));

	databases = ms_databases_to_list(routing, varno, clauses);
	if (databases == NIL)
		return routing;
	listings = list_tables(session, databases, false);
	return ms_routing_replace(routing,
							  ms_rules_from_listings(routing, listings, false));
}

Routing *
ms_routing_current(Oid relid, int flags, RemoteSession **session)
{
	Routing *routing;
	List *databases;
	List *rules;

	ms_lock_for_reading(relid);
	routing = ms_routing_read(relid);
	*session = ms_session_open(routing->server, GetUserId(), NULL);
	if (!routing->live)
		return routing;

	databases = routing->rules->databases;
	if (routing->source->rule_table != NULL)
		rules = read_rule_table(routing, *session);
	else
		rules = ms_rules_from_listings(routing,
									   list_tables(*session,
												   ms_distinct_databases(databases),
												   (flags & CURRENT_TOLERANT) != 0),
									   (flags & CURRENT_DROP_MISSING) != 0);
	ms_rules_attach(routing, rules, databases);
	ms_rules_check_all(routing);
	return routing;
}

Datum
ms_current_rules(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	RemoteSession *session;
	const Routing *routing =
		ms_routing_current(PG_GETARG_OID(0), CURRENT_DROP_MISSING, &session);

	ms_session_close(session);
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < routing->rules->nrules; i++)
	{
		const Rule *rule = &routing->rules->rules[i];
		Datum values[] = {
			Int32GetDatum(rule->db_index), ms_wide_to_numeric(rule->periods.low),
			ms_wide_to_numeric(rule->periods.high),
			CStringGetTextDatum(rule->table_name), Int32GetDatum(rule->db_count)};
		bool nulls[] = {false, false, false, false, rule->db_count == 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}
