/*
 * routing.h
 *		Where the rows of a logical table live.
 */
#ifndef MS_ROUTING_H
#define MS_ROUTING_H

#include "access/attnum.h"
#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* One row of mysql_shard.shard_db. */
typedef struct ShardDb
{
	Oid server;
	int32 db_index;
	const char *host;
	int port;
	const char *dbname;
	List *replicas; /* "host" or "host:port", as C strings */
} ShardDb;

/* Returns a copy of a replica's host; *port is -1 if that is no number. */
extern char *ms_parse_replica(const ShardDb *db, const char *replica, int *port);

/* One physical table, however many rules name it. */
typedef struct Shard
{
	const ShardDb *db;
	const char *table_name;
} Shard;

/* A sharding key; attnum is InvalidAttrNumber where the table has none. */
typedef struct RoutingKey
{
	AttrNumber attnum;
	Oid type; /* with domains resolved */
	const struct Algorithm *algorithm;
} RoutingKey;

/* A logical table's options and rules.  Shards are known by their position. */
typedef struct Routing
{
	Oid relid;
	Oid server;
	uint64 version; /* differs whenever the table or its rules might */
	bool broadcast; /* every shard is a copy of the whole table */
	bool verified;	/* if not, it shows no keys, and every shard is read */
	bool live;		/* MySQL has the last word on which shards there are */
	RoutingKey db_key;
	RoutingKey table_key;
	int nshards;
	Shard *shards; /* by db_index, then by first period */
	struct RuleIndex *rules;
	const struct RuleSource *source; /* set if live */

	/* See move.h. */
	bool draft;
	const struct Move *move; /* set while it is being resharded */
	TimestampTz moved_at;	 /* older snapshots do not suit the rules */
} Routing;

/* How far equal values of some columns keep rows together. */
typedef enum Locality
{
	LOCALITY_NONE,
	LOCALITY_DATABASE,
	LOCALITY_SHARD
} Locality;

extern void ms_routing_init(void);

/* Valid until the transaction ends.  A table without rules is an error. */
extern const Routing *ms_routing_get(Oid relid);

/*
 * Makes the table seem to have this shard alone, and no keys, until it is called
 * with NULLs; the caller must see to that after an error too.
 */
extern void ms_routing_confine(const Routing *routing, Shard *shard);

/*
 * The shards that may hold rows for which all clauses are true; every copy of
 * a broadcast table.  The clauses are bare expressions in which the table is
 * range table entry varno.  Only comparisons with a Const narrow the result:
 * callers put in the values of parameters first.
 */
extern Bitmapset *ms_prune(const Routing *routing, Index varno, List *clauses);

/*
 * Deals the values of "key = ANY (values)" out to the shards.  Returns, per
 * shard, an integer List of the positions of the values that it may hold;
 * shards may share a List.  Returns NULL if attnum is no key, or if equality
 * of this type and collation says nothing about placement.
 */
extern List **ms_split_values(const Routing *routing, AttrNumber attnum, Oid type,
							  Oid collation, const Datum *values, int nvalues);

/*
 * The shard that a row belongs in, given all its attributes.  A NULL key, a
 * key without a rule and unverified routing are errors.  Not for broadcast tables.
 */
extern int ms_route_row(const Routing *routing, const Datum *values,
						const bool *isnull);

/*
 * Where rows that agree on these attribute numbers are sure to meet.  A key
 * counts only if it is NOT NULL, since no rule says where NULLs are.
 */
extern Locality ms_group_locality(const Routing *routing, const Bitmapset *attnums);

/*
 * Where rows of two tables are sure to meet when a_attnums equal b_attnums,
 * two integer Lists, pair by pair.  For LOCALITY_SHARD, (*partners)[i] is the
 * one shard of b that can match shard i of a, in the same database; several
 * may have the same partner.  A broadcast table counts only as b.
 */
extern Locality ms_join_locality(const Routing *a, List *a_attnums, const Routing *b,
								 List *b_attnums, int **partners);

#endif
