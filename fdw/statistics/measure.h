/*
 * measure.h
 *		What MySQL's own statistics say of a table that has not been analyzed.
 *
 * Each backend measures a few of the shards that its queries read, and takes
 * the others to be like them.
 */
#ifndef MS_MEASURE_H
#define MS_MEASURE_H

#include "fdw/table.h"

/* How far the figures may be brought up to date. */
typedef enum Urgency
{
	MEASURE_IF_NONE, /* the plan hardly depends on them */
	MEASURE_IF_FEW	 /* or old */
} Urgency;

/* Those of the shards that are worth measuring now; most often none. */
extern Bitmapset *ms_unmeasured_shards(LogicalTable *table, const Bitmapset *shards,
									   Urgency urgency);

/* One round trip.  A shard that fails stays unknown. */
extern void ms_measure_shards(RemoteSession *session, LogicalTable *table,
							  const Bitmapset *shards);

/* These always give an estimate, and contact nothing. */
extern double ms_table_rows(LogicalTable *table);
extern double ms_shard_rows(LogicalTable *table, const Bitmapset *shards);

/* The databases that hold shards of the table. */
extern int ms_count_databases(LogicalTable *table);

/* A column's distinct values over all shards, or 0 if no index tells. */
extern double ms_distinct_values(LogicalTable *table, AttrNumber attnum);

#endif
