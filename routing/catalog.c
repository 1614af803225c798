/*
 * catalog.c
 *		Reads the tables mysql_shard.shard_db and mysql_shard.routing_rule.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "routing/catalog.h"
#include "routing/scheme.h"

/* A scan of one of our tables, in the order of one of its indexes. */
typedef struct CatalogScan
{
	Relation catalog;
	Relation index;
	SysScanDesc scan;
	ScanKeyData keys[4];
	int nkeys;
} CatalogScan;

Oid
ms_catalog_relid(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("mysql_shard", false));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"mysql_shard.%s\" does not exist", name));
	return relid;
}

static void
open_scan(CatalogScan *scan, const char *table, const char *index)
{
	scan->catalog = table_open(ms_catalog_relid(table), AccessShareLock);
	scan->index = index_open(ms_catalog_relid(index), AccessShareLock);
	scan->scan = NULL;
	scan->nkeys = 0;
}

static void
add_key(CatalogScan *scan, AttrNumber attnum, StrategyNumber strategy,
		RegProcedure comparison, Datum value)
{
	ScanKeyInit(&scan->keys[scan->nkeys++], attnum, strategy, comparison, value);
}

static HeapTuple
next_row(CatalogScan *scan, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	if (scan->scan == NULL)
		scan->scan = systable_beginscan_ordered(scan->catalog, scan->index, NULL,
												scan->nkeys, scan->keys);
	return systable_getnext_ordered(scan->scan, direction);
}

static void
close_scan(CatalogScan *scan)
{
	systable_endscan_ordered(scan->scan);
	index_close(scan->index, AccessShareLock);
	table_close(scan->catalog, AccessShareLock);
}

static void
open_database_scan(CatalogScan *scan, Oid server)
{
	open_scan(scan, "shard_db", "shard_db_pkey");
	add_key(scan, Anum_shard_db_server, BTEqualStrategyNumber, F_NAMEEQ,
			CStringGetDatum(GetForeignServer(server)->servername));
}

static void
open_rule_scan(CatalogScan *scan, const char *index, Oid relid)
{
	open_scan(scan, "routing_rule", index);
	add_key(scan, Anum_routing_rule_logical_table, BTEqualStrategyNumber, F_OIDEQ,
			ObjectIdGetDatum(relid));
}

Datum
ms_catalog_value(Relation catalog, HeapTuple row, AttrNumber attnum)
{
	bool isnull;
	Datum value = heap_getattr(row, attnum, RelationGetDescr(catalog), &isnull);

	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("column \"%s\" of mysql_shard.%s must not be null",
					   get_attname(RelationGetRelid(catalog), attnum, false),
					   RelationGetRelationName(catalog)));
	return value;
}

static char *
text_value(Relation catalog, HeapTuple row, AttrNumber attnum)
{
	return TextDatumGetCString(ms_catalog_value(catalog, row, attnum));
}

/* Takes "host", "host:port", "[ipv6]:port" or a bare IPv6 address. */
char *
ms_parse_replica(const ShardDb *db, const char *replica, int *port)
{
	char *name = pstrdup(replica);
	char *colon = strrchr(name, ':');
	char *host;

	*port = db->port;
	if (colon && name[0] != '/' &&
		(name[0] == '[' ? colon[-1] == ']' : colon == strchr(name, ':')))
	{
		char *end;
		long number = strtol(colon + 1, &end, 10);

		*port = *end == '\0' && number >= 0 && number <= INT_MAX ? (int) number : -1;
		*colon = '\0';
	}
	if (name[0] == '[')
		name[strcspn(name, "]")] = '\0';
	host = ms_trim(name + (name[0] == '['));
	pfree(name);
	return host;
}

ShardDb *
ms_database_from_row(Relation catalog, HeapTuple row, Oid server)
{
	ShardDb *db = palloc0(sizeof(ShardDb));
	Datum replicas = ms_catalog_value(catalog, row, Anum_shard_db_replicas);
	ArrayIterator iterator =
		array_create_iterator(DatumGetArrayTypeP(replicas), 0, NULL);
	Datum replica;
	bool isnull;

	db->server = server;
	db->db_index =
		DatumGetInt32(ms_catalog_value(catalog, row, Anum_shard_db_db_index));
	db->host = text_value(catalog, row, Anum_shard_db_host);
	db->port = DatumGetInt32(ms_catalog_value(catalog, row, Anum_shard_db_port));
	db->dbname = text_value(catalog, row, Anum_shard_db_dbname);
	while (array_iterate(iterator, &replica, &isnull))
		db->replicas =
			lappend(db->replicas, ms_trim(isnull ? "" : TextDatumGetCString(replica)));
	array_free_iterator(iterator);
	return db;
}

static int128
period_value(Relation catalog, HeapTuple row, AttrNumber attnum)
{
	Datum period = ms_catalog_value(catalog, row, attnum);
	Span span = ms_wide_from_numeric(period);

	if (span.low != span.high || !ms_wide_is_finite(span.low))
	{
		const char *text = DatumGetCString(DirectFunctionCall1(numeric_out, period));

		if (strstr(text, "Infinity") == NULL)
			ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("invalid period %.60s", text),
					errhint("Use a whole number of at most 37 digits, -Infinity or "
							"Infinity."));
	}
	return span.low;
}

Rule *
ms_rule_from_row(Relation catalog, HeapTuple row)
{
	Rule *rule = palloc0(sizeof(Rule));
	bool isnull;
	Datum db_count = heap_getattr(row, Anum_routing_rule_db_count,
								  RelationGetDescr(catalog), &isnull);

	if (!isnull && DatumGetInt32(db_count) < 1)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("a rule's db_count must be at least 1"),
				errhint("Leave it null to use the table's."));
	rule->db_count = isnull ? 0 : DatumGetInt32(db_count);
	rule->db_index =
		DatumGetInt32(ms_catalog_value(catalog, row, Anum_routing_rule_db_index));
	rule->periods.low = period_value(catalog, row, Anum_routing_rule_period_start);
	rule->periods.high = period_value(catalog, row, Anum_routing_rule_period_end);
	rule->table_name = text_value(catalog, row, Anum_routing_rule_table_name);
	return rule;
}

List *
ms_read_databases(Oid server)
{
	CatalogScan scan;
	HeapTuple row;
	List *databases = NIL;

	open_database_scan(&scan, server);
	while ((row = next_row(&scan, ForwardScanDirection)) != NULL)
		databases = lappend(databases, ms_database_from_row(scan.catalog, row, server));
	close_scan(&scan);
	return databases;
}

bool
ms_database_exists(Oid server, int32 db_index)
{
	CatalogScan scan;
	bool exists;

	open_database_scan(&scan, server);
	add_key(&scan, Anum_shard_db_db_index, BTEqualStrategyNumber, F_INT4EQ,
			Int32GetDatum(db_index));
	exists = next_row(&scan, ForwardScanDirection) != NULL;
	close_scan(&scan);
	return exists;
}

List *
ms_read_rules(Oid relid)
{
	CatalogScan scan;
	HeapTuple row;
	List *rules = NIL;

	open_rule_scan(&scan, "routing_rule_by_period", relid);
	while ((row = next_row(&scan, ForwardScanDirection)) != NULL)
		rules = lappend(rules, ms_rule_from_row(scan.catalog, row));
	close_scan(&scan);
	return rules;
}

Oid
ms_table_in_database(const char *server_name, int32 db_index)
{
	Relation catalog = table_open(ms_catalog_relid("routing_rule"), AccessShareLock);
	Oid relid = InvalidOid;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_routing_rule_db_index, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(db_index));
	ScanKeyInit(&keys[1], Anum_routing_rule_server, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(server_name));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, lengthof(keys), keys);
	if ((row = systable_getnext(scan)) != NULL)
		relid = DatumGetObjectId(
			ms_catalog_value(catalog, row, Anum_routing_rule_logical_table));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relid;
}

/* Goes around the triggers, since the rules may belong to other roles. */
static void
rename_server_in(const char *table, int attnum, const char *old_name, Name new_name)
{
	Relation catalog = table_open(ms_catalog_relid(table), RowExclusiveLock);
	Datum value = NameGetDatum(new_name);
	bool isnull = false;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, (AttrNumber) attnum, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(old_name));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
		CatalogTupleUpdate(catalog, &row->t_self,
						   heap_modify_tuple_by_cols(row, RelationGetDescr(catalog), 1,
													 &attnum, &value, &isnull));
	systable_endscan(scan);
	table_close(catalog, NoLock);
}

void
ms_catalog_rename_server(const char *old_name, const char *new_name)
{
	NameData name;

	namestrcpy(&name, new_name);
	rename_server_in("shard_db", Anum_shard_db_server, old_name, &name);
	rename_server_in("routing_rule", Anum_routing_rule_server, old_name, &name);
}

/*
 * The rules that the scan finds do not overlap each other, so only the last one
 * that starts before this rule ends can reach it.
 */
static void
check_predecessor(CatalogScan *scan, const Routing *scheme, const Rule *rule,
				  ItemPointer own_row)
{
	HeapTuple row;

	add_key(scan, Anum_routing_rule_period_start, BTLessEqualStrategyNumber,
			F_NUMERIC_LE, ms_wide_to_numeric(rule->periods.high));
	row = next_row(scan, BackwardScanDirection);
	if (row != NULL && ItemPointerEquals(&row->t_self, own_row))
		row = next_row(scan, BackwardScanDirection);
	if (row != NULL)
		ms_rules_check_apart(scheme, rule, ms_rule_from_row(scan->catalog, row));
	close_scan(scan);
}

/* Scans the rules that have this db_count of their own, or none for 0. */
static void
open_count_scan(CatalogScan *scan, Oid relid, int32 db_count)
{
	open_rule_scan(scan, "routing_rule_by_database", relid);
	if (db_count > 0)
		add_key(scan, Anum_routing_rule_db_count, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(db_count));
	else
		ScanKeyEntryInitialize(&scan->keys[scan->nkeys++], SK_ISNULL | SK_SEARCHNULL,
							   Anum_routing_rule_db_count, InvalidStrategy, InvalidOid,
							   InvalidOid, InvalidOid, (Datum) 0);
}

/* The least value above previous that a column has in the scan, or -1. */
static int32
skip_to_next(CatalogScan *scan, AttrNumber attnum, int32 previous)
{
	HeapTuple row;
	int32 next = -1;

	add_key(scan, attnum, BTGreaterStrategyNumber, F_INT4GT, Int32GetDatum(previous));
	if ((row = next_row(scan, ForwardScanDirection)) != NULL)
		next = DatumGetInt32(ms_catalog_value(scan->catalog, row, attnum));
	close_scan(scan);
	return next;
}

/* Probes each database whose rules of this db_count can share keys with the rule. */
static void
check_overlap_under_count(const Routing *scheme, const Rule *rule, ItemPointer row,
						  int32 db_count)
{
	Rule other = {.db_count = db_count, .db_index = -1};
	CatalogScan scan;

	for (;;)
	{
		int32 wanted = ms_next_shared_database(scheme, rule, db_count, other.db_index);

		if (wanted < 0)
			return;
		open_count_scan(&scan, scheme->relid, db_count);
		other.db_index = skip_to_next(&scan, Anum_routing_rule_db_index, wanted - 1);
		if (other.db_index < 0)
			return;

		open_count_scan(&scan, scheme->relid, db_count);
		add_key(&scan, Anum_routing_rule_db_index, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(other.db_index));
		check_predecessor(&scan, scheme, rule, row);
	}
}

void
ms_check_overlap(const Routing *scheme, const Rule *rule, ItemPointer row)
{
	CatalogScan scan;

	if (!scheme->verified)
		return;
	if (!ms_has_key(&scheme->db_key) && !scheme->broadcast)
	{
		open_rule_scan(&scan, "routing_rule_by_period", scheme->relid);
		check_predecessor(&scan, scheme, rule, row);
		return;
	}
	for (int32 db_count = 0; db_count >= 0;)
	{
		check_overlap_under_count(scheme, rule, row, db_count);
		open_rule_scan(&scan, "routing_rule_by_database", scheme->relid);
		db_count = skip_to_next(&scan, Anum_routing_rule_db_count, db_count);
	}
}

void
ms_check_stored_rules(const Routing *scheme)
{
	CatalogScan scan;
	HeapTuple row;

	open_rule_scan(&scan, "routing_rule_by_period", scheme->relid);
	while ((row = next_row(&scan, ForwardScanDirection)) != NULL)
	{
		Rule *rule = ms_rule_from_row(scan.catalog, row);

		ms_rule_check(scheme, rule);
		ms_check_overlap(scheme, rule, &row->t_self);
	}
	close_scan(&scan);
}
