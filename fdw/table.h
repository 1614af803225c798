/*
 * table.h
 *		A logical table's columns, and what each shard has for them.
 *
 * Remote types are learnt from the header of a probe, a SELECT that returns
 * no rows.  The same probe travels with every query and shows whether what was
 * learnt still holds, so a change on MySQL is noticed at no extra round trip.
 */
#ifndef MS_TABLE_H
#define MS_TABLE_H

#include "fdw/remote/remote.h"

/* Interned for the life of the backend: equal types are the same pointer. */
typedef struct ColumnType
{
	RemoteType remote;
	RemoteFlavor flavor;
	bool indexed;
	const char *collation; /* these two are NULL unless the column holds text */
	const char *charset;

	/* MariaDB's headers give its UCA 14 collations the numbers of older ones. */
	bool collation_unsure;
} ColumnType;

typedef struct LogicalColumn
{
	const char *name;
	const char *quoted; /* the remote name, ready for a statement */
	Oid type;			/* with domains resolved */
	int32 typmod;
	int16 length;
	List *variants; /* the ColumnTypes that shards are known to have, narrow first */
} LogicalColumn;

typedef struct LogicalTable
{
	const Routing *routing;
	int ncolumns;
	LogicalColumn *columns;	   /* by attnum - 1 */
	const ColumnType ***types; /* by shard, then attnum - 1; NULL where unknown */
	struct Measurements *measurements; /* see statistics/measure.h */
	struct HTAB *date_spans;		   /* see date_span.h */
	struct Layouts *layouts;		   /* see modify/layout.h */
	struct LogicalTable *moving;	   /* see ms_moving_table() */
	MemoryContext memory;
} LogicalTable;

/* The result lasts as long as routing does. */
extern LogicalTable *ms_logical_table(const Routing *routing);

/* One for other rules of the same foreign table, in the current memory context. */
extern LogicalTable *ms_private_table(const Routing *routing);

/* For a table that is being resharded, one with its old and its new shards. */
extern LogicalTable *ms_moving_table(LogicalTable *table);

/* What the shard is known to have, or else what it most likely has. */
extern const ColumnType *ms_column_type(LogicalTable *table, int shard,
										AttrNumber attnum);

extern bool ms_same_types(LogicalTable *table, int a, int b, const Bitmapset *attnums);

/* The nth of a column's variants, or its last. */
extern const ColumnType *ms_column_variant(LogicalTable *table, AttrNumber attnum,
										   int n);

/* Those of the shards for which the type of one of the columns is unknown. */
extern Bitmapset *ms_unknown_shards(LogicalTable *table, const Bitmapset *shards,
									const Bitmapset *attnums);

/* Asks the shards for their types.  flags may be BATCH_MAY_FAIL. */
extern void ms_learn_types(RemoteSession *session, LogicalTable *table,
						   const Bitmapset *shards, const Bitmapset *attnums,
						   int flags);

/* Asks only those whose types are unknown. */
extern void ms_require_types(RemoteSession *session, LogicalTable *table,
							 const Bitmapset *shards, const Bitmapset *attnums);

/*
 * Adds probes to a batch, to be passed to ms_probes_confirm() once it is sent.
 * Types that a probe contradicts are forgotten.
 */
extern List *ms_add_probes(RemoteBatch *batch, LogicalTable *table,
						   const Bitmapset *shards, const Bitmapset *attnums);
extern bool ms_probes_confirm(List *probes);

/* Is this what the shard is known to have? */
extern bool ms_header_confirms(LogicalTable *table, int shard, AttrNumber attnum,
							   const RemoteColumn *column);

#endif
