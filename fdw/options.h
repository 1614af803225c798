/*
 * options.h
 *		The options of servers, user mappings, foreign tables and columns.
 */
#ifndef MS_OPTIONS_H
#define MS_OPTIONS_H

#include "nodes/parsenodes.h"

/* Each module lists its own options in an array that ends with a NULL name. */
typedef struct OptionSpec
{
	const char *name;
	Oid catalog;					/* ForeignServerRelationId and the like */
	void (*check)(DefElem *option); /* raises on a bad value; NULL takes any */
} OptionSpec;

/* The value of an option as it was typed, or NULL. */
extern const char *ms_option(List *options, const char *name);

/* These ignore letter case and surrounding spaces, and raise on a bad value. */
extern bool ms_option_bool(List *options, const char *name, bool fallback);
extern int ms_option_choice(DefElem *option, const char *const *choices);
extern int64 ms_option_integer(DefElem *option, int64 min, int64 max);

/* A column's name in MySQL: its column_name option, or its own name. */
extern const char *ms_remote_column_name(Oid relid, AttrNumber attnum);

/* Does zero_dates 'error', on the table or else its server, apply? */
extern bool ms_zero_dates_raise(Oid relid);

#endif
