/*
 * clause.h
 *		Reads the pieces of SQL that a job is given.
 */
#ifndef MS_CLAUSE_H
#define MS_CLAUSE_H

#include "pushdown/write/select.h"

#define JOB_VARNO 1

/* What the shards can apply of a filter, with the values that it has now. */
typedef struct Filter
{
	ShardQuery *query;
	Writer writer;
	bool whole;		   /* no part of it was left out */
	Bitmapset *shards; /* that survive pruning */
} Filter;

/* text may be NULL. */
extern Filter *ms_read_filter(LogicalTable *table, const char *text);

/* These two need the shard's types to be known. */
extern const char *ms_filter_sql(Filter *filter, int shard);
extern const char *ms_column_sql(Filter *filter, int shard, AttrNumber attnum,
								 OutputForm *form);

/* Opens a session for the current user, who must be allowed to read the table. */
extern LogicalTable *ms_open_table(Oid relid, RemoteSession **session);

/* Raises if there is no such column. */
extern AttrNumber ms_column_number(Oid relid, const char *name);

extern Datum ms_column_names(Oid relid, List *attnums);
extern List *ms_column_numbers(Oid relid, Datum names);

#endif
