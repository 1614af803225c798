/*
 * definition.h
 *		A rollup's query, taken apart into pieces of SQL.
 *
 * The pieces are valid under ms_spi_standardize().  They name columns without
 * their table, so they work on the foreign table and on its changed rows alike.
 */
#ifndef MS_ROLLUP_DEFINITION_H
#define MS_ROLLUP_DEFINITION_H

#include "nodes/parsenodes.h"

typedef enum MeasureKind
{
	MEASURE_COUNT,
	MEASURE_SUM,
	MEASURE_AVG,
	MEASURE_MIN,
	MEASURE_MAX
} MeasureKind;

/* An aggregate. */
typedef struct Measure
{
	MeasureKind kind;
	const Aggref *aggref;
	char *argument; /* NULL in rows that its FILTER leaves out */
} Measure;

typedef struct GroupKey
{
	const Node *expr; /* NULL for a key that only splits a group's parts */
	char *sql;
} GroupKey;

typedef struct Definition
{
	Oid relid; /* of the logical table */
	Bitmapset *attnums;
	char *filter;
	List *keys; /* the query's own come first */
	int ngroup_keys;
	List *measures;
	bool uses_time_zone;

	List *outputs; /* TargetEntries */
	Node *having;
} Definition;

/* Raises, with the reason, if the view's query cannot be maintained. */
extern Definition *ms_read_definition(Oid view);

/* An output or HAVING, over columns k1... and c1... that hold keys and aggregates. */
extern char *ms_finishing_sql(const Definition *definition, Oid parts, Node *expr);

static inline bool
ms_is_extreme(const Measure *measure)
{
	return measure->kind == MEASURE_MIN || measure->kind == MEASURE_MAX;
}

#endif
