/*
 * triggers.c
 *		Guards the catalog tables, and tells every backend when they change.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "commands/trigger.h"
#include "foreign/foreign.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "fdw/compat.h"
#include "routing/access.h"
#include "routing/catalog.h"
#include "routing/move.h"
#include "routing/scheme.h"

PG_FUNCTION_INFO_V1(ms_admit_database);
PG_FUNCTION_INFO_V1(ms_refuse_orphans);
PG_FUNCTION_INFO_V1(ms_admit_rule);
PG_FUNCTION_INFO_V1(ms_refuse_overlap);
PG_FUNCTION_INFO_V1(ms_invalidate_all);

/* What a row trigger was fired for; either row may be NULL. */
typedef struct Change
{
	Relation catalog;
	HeapTuple old_row;
	HeapTuple new_row;
} Change;

/* Anybody can attach these functions to a table of another shape. */
static Change
read_change(FunctionCallInfo fcinfo, const char *table)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		RelationGetRelid(trigger->tg_relation) != ms_catalog_relid(table))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for rows of mysql_shard.%s", table));
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		return (Change){trigger->tg_relation, NULL, trigger->tg_trigtuple};
	return (Change){trigger->tg_relation, trigger->tg_trigtuple, trigger->tg_newtuple};
}

static void
set_value(Change *change, int attnum, Datum value)
{
	bool isnull = false;

	change->new_row =
		heap_modify_tuple_by_cols(change->new_row, RelationGetDescr(change->catalog), 1,
								  &attnum, &value, &isnull);
}

static void
trim_value(Change *change, AttrNumber attnum)
{
	char *typed =
		TextDatumGetCString(ms_catalog_value(change->catalog, change->new_row, attnum));

	set_value(change, attnum, CStringGetTextDatum(ms_trim(typed)));
}

static void
set_server(Change *change, AttrNumber attnum, Oid server)
{
	NameData name;

	namestrcpy(&name, GetForeignServer(server)->servername);
	set_value(change, attnum, NameGetDatum(&name));
}

static const char *
server_name_of(const Change *change, HeapTuple row)
{
	return NameStr(
		*DatumGetName(ms_catalog_value(change->catalog, row, Anum_shard_db_server)));
}

/* A URL may hold a password, which the catalog and errors would show to all. */
static bool
is_host(const char *host)
{
	return host[0] == '/' || strpbrk(host, "/@, \t") == NULL;
}

static void
check_database(const ShardDb *db)
{
	const char *problem = NULL;

	foreach_ptr(char, replica, db->replicas)
	{
		int port;
		const char *host = ms_parse_replica(db, replica, &port);

		if (host[0] == '\0')
			problem = "a replica must not be null or empty";
		else if (!is_host(host))
			problem = "a replica must be one name or address, not a URL or a list";
		else if (port < 1 || port > PG_UINT16_MAX)
			problem = "a replica's port must be from 1 to 65535";
	}
	if (db->db_index < 0)
		problem = "db_index must not be negative";
	else if (db->host[0] == '\0')
		problem = "host must not be empty";
	else if (!is_host(db->host))
		problem = "host must be one name or address, not a URL or a list";
	else if (strchr(db->host, ':') && strchr(db->host, ':') == strrchr(db->host, ':'))
		problem = "the port belongs in the column port, not in host";
	else if (db->port < 1 || db->port > PG_UINT16_MAX)
		problem = "port must be from 1 to 65535";
	else if (db->dbname[0] == '\0')
		problem = "dbname must not be empty";
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("invalid database %d of server \"%s\": %s", db->db_index,
					   GetForeignServer(db->server)->servername, problem));
}

Datum
ms_admit_database(PG_FUNCTION_ARGS)
{
	Change change = read_change(fcinfo, "shard_db");
	Oid server;

	/* The rows of a dropped server are anybody's to delete. */
	if (change.old_row != NULL &&
		OidIsValid(server = get_foreign_server_oid(
					   server_name_of(&change, change.old_row), true)))
		ms_require_server_owner(server);
	if (change.new_row == NULL)
		return PointerGetDatum(change.old_row);

	server = ms_lock_server(server_name_of(&change, change.new_row));
	ms_require_server_owner(server);
	set_server(&change, Anum_shard_db_server, server);
	trim_value(&change, Anum_shard_db_host);
	trim_value(&change, Anum_shard_db_dbname);
	check_database(ms_database_from_row(change.catalog, change.new_row, server));
	return PointerGetDatum(change.new_row);
}

/* A database cannot go while rules name it. */
Datum
ms_refuse_orphans(PG_FUNCTION_ARGS)
{
	Change change = read_change(fcinfo, "shard_db");
	const char *name = change.old_row ? server_name_of(&change, change.old_row) : "";
	Oid server = get_foreign_server_oid(name, true);
	int32 db_index;
	Oid relid;

	if (!OidIsValid(server))
		return PointerGetDatum(NULL);
	db_index = ms_database_from_row(change.catalog, change.old_row, server)->db_index;
	CommandCounterIncrement();
	if (ms_database_exists(server, db_index))
		return PointerGetDatum(NULL);

	/* Wait for those who are adding rules. */
	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessExclusiveLock);
	relid = ms_table_in_database(name, db_index);
	if (OidIsValid(relid))
		ereport(
			ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
			errmsg("database %d of server \"%s\" is in use", db_index, name),
			errdetail("Foreign table \"%s\" has rules for it.", get_rel_name(relid)),
			errhint("Delete them from mysql_shard.routing_rule first."));
	return PointerGetDatum(NULL);
}

static Oid
logical_table_of(const Change *change, HeapTuple row)
{
	return DatumGetObjectId(
		ms_catalog_value(change->catalog, row, Anum_routing_rule_logical_table));
}

static void
begin_editing(Oid relid)
{
	ms_lock_for_editing(relid);
	ms_refuse_moving(relid);
	CacheInvalidateRelcacheByRelid(relid);
}

static Routing *
scheme_of(Oid relid)
{
	return ms_scheme_read(relid, GetForeignTable(relid)->options);
}

Datum
ms_admit_rule(PG_FUNCTION_ARGS)
{
	Change change = read_change(fcinfo, "routing_rule");
	const Routing *scheme;
	const Rule *rule;
	Oid relid;

	if (change.old_row != NULL &&
		ms_is_shard_table(relid = logical_table_of(&change, change.old_row)))
		begin_editing(relid);
	if (change.new_row == NULL)
		return PointerGetDatum(change.old_row);

	relid = logical_table_of(&change, change.new_row);
	begin_editing(relid);
	scheme = scheme_of(relid);
	LockDatabaseObject(ForeignServerRelationId, scheme->server, 0, AccessShareLock);
	set_server(&change, Anum_routing_rule_server, scheme->server);
	trim_value(&change, Anum_routing_rule_table_name);

	rule = ms_rule_from_row(change.catalog, change.new_row);

	/* While a dump is restored, the database may be yet to come. */
	if (check_function_bodies && !ms_database_exists(scheme->server, rule->db_index))
		ms_report_unknown_database(scheme, rule);
	ms_rule_check(scheme, rule);
	return PointerGetDatum(change.new_row);
}

/* Runs after the statement, so that it judges the rules as they then stand. */
Datum
ms_refuse_overlap(PG_FUNCTION_ARGS)
{
	Change change = read_change(fcinfo, "routing_rule");

	if (change.new_row != NULL)
	{
		/* Let the probes see the statement's own rows. */
		CommandCounterIncrement();
		ms_check_overlap(scheme_of(logical_table_of(&change, change.new_row)),
						 ms_rule_from_row(change.catalog, change.new_row),
						 &change.new_row->t_self);
	}
	return PointerGetDatum(NULL);
}

Datum
ms_invalidate_all(PG_FUNCTION_ARGS)
{
	Relation tables = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(tables, InvalidOid, false, NULL, 0, NULL);
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		const FormData_pg_foreign_table *table = (Form_pg_foreign_table) GETSTRUCT(row);
		HeapTuple relation = SearchSysCache1(RELOID, ObjectIdGetDatum(table->ftrelid));

		/* It may be dropped at any moment, since we hold no lock on it. */
		if (HeapTupleIsValid(relation))
		{
			CacheInvalidateRelcacheByTuple(relation);
			ReleaseSysCache(relation);
		}
	}
	systable_endscan(scan);
	table_close(tables, AccessShareLock);
	return PointerGetDatum(NULL);
}
