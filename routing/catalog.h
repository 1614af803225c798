/*
 * catalog.h
 *		Reads the tables mysql_shard.shard_db and mysql_shard.routing_rule.
 *
 * They are read like system catalogs: by anyone, and as last committed.
 */
#ifndef MS_CATALOG_H
#define MS_CATALOG_H

#include "access/htup.h"
#include "utils/relcache.h"

#include "routing/rules.h"

enum
{
	Anum_shard_db_server = 1,
	Anum_shard_db_db_index,
	Anum_shard_db_host,
	Anum_shard_db_port,
	Anum_shard_db_dbname,
	Anum_shard_db_replicas
};

enum
{
	Anum_routing_rule_logical_table = 1,
	Anum_routing_rule_db_index,
	Anum_routing_rule_period_start,
	Anum_routing_rule_period_end,
	Anum_routing_rule_table_name,
	Anum_routing_rule_db_count,
	Anum_routing_rule_server
};

/* A table or index in the schema mysql_shard. */
extern Oid ms_catalog_relid(const char *name);

/* A column that must not be NULL. */
extern Datum ms_catalog_value(Relation catalog, HeapTuple row, AttrNumber attnum);

extern ShardDb *ms_database_from_row(Relation catalog, HeapTuple row, Oid server);
extern Rule *ms_rule_from_row(Relation catalog, HeapTuple row);

/* A server's ShardDbs in order of db_index, and a table's Rules in no order. */
extern List *ms_read_databases(Oid server);
extern List *ms_read_rules(Oid relid);

extern bool ms_database_exists(Oid server, int32 db_index);

/* A table that has a rule for this database, or InvalidOid. */
extern Oid ms_table_in_database(const char *server_name, int32 db_index);

/* Changes the name of a server in both tables. */
extern void ms_catalog_rename_server(const char *old_name, const char *new_name);

/* Raises if a stored rule overlaps this one, which is stored at row. */
extern void ms_check_overlap(const Routing *scheme, const Rule *rule, ItemPointer row);

/* Checks all of a table's stored rules against its options. */
extern void ms_check_stored_rules(const Routing *scheme);

#endif
