/*
 * select.h
 *		Writes a ShardQuery as a SELECT, or tells the planner why it cannot be.
 */
#ifndef MS_SELECT_H
#define MS_SELECT_H

#include "pushdown/write/writer.h"

/*
 * In a Select, this byte, which UTF-8 never uses, and then 'A' + n stand for
 * the name of the query's nth table.
 */
#define TABLE_MARK '\xff'

/* A statement without its LIMIT, for any shards that have the same types. */
typedef struct Select
{
	const char *sql;
	const char *each_table; /* if set, the first table is the UNION ALL of this for each
							   shard */
	OutputForm *forms;		/* one for each output */
} Select;

/* The part that an expression is to play in a statement. */
typedef enum Usage
{
	USE_FILTER,
	USE_SIEVE,
	USE_OUTPUT,
	USE_GROUP_KEY,
	USE_BUCKET,
	USE_ORDER,
	USE_CUT /* a comparison with a sort key, by which a deep page is found */
} Usage;

/* NULL if the shards can do that with the expression; otherwise why not. */
extern const char *ms_refusal(const ShardQuery *query, Usage usage, Expr *expr);

/* A column as an output of one branch of a UNION over several tables. */
extern char *ms_union_column(const WriterTable *table, AttrNumber attnum);

/* Leaves the shard of each table to be set. */
extern void ms_writer_init(Writer *writer, const ShardQuery *query);

/*
 * Returns one Select, or two whose rows together are the answer, each in the
 * query's order.  Check writer->refusal afterwards.
 */
extern List *ms_write_selects(Writer *writer, const ShardQuery *query);

#endif
