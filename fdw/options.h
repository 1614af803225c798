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

/* Stands in for a catalog in the options of IMPORT FOREIGN SCHEMA. */
#define IMPORT_OPTIONS ((Oid) 1)

extern void ms_validate_options(List *options, Oid catalog);

/* Ready-made values of OptionSpec.check, and the error for all others to raise. */
extern void ms_check_bool(DefElem *option);
extern void ms_check_not_empty(DefElem *option);
[[noreturn]] extern void ms_bad_option_value(DefElem *option, const char *hint);

/* An option, or its value as it was typed; NULL if it is not set. */
extern DefElem *ms_find_option(List *options, const char *name);
extern const char *ms_option(List *options, const char *name);

/* These ignore letter case and surrounding spaces, and raise on a bad value. */
extern bool ms_option_bool(List *options, const char *name, bool fallback);
extern int ms_option_choice(DefElem *option, const char *const *choices);
extern int64 ms_option_integer(DefElem *option, int64 min, int64 max);

/* A column's name in MySQL: its column_name option, or its own name. */
extern const char *ms_remote_column_name(Oid relid, AttrNumber attnum);

/* Does zero_dates 'error', on the table or else its server, apply? */
extern bool ms_zero_dates_raise(Oid relid);

/* A copy without the surrounding spaces. */
extern char *ms_trim(const char *string);

/* Is it that word, in any case, with a space, - or _ between its parts? */
extern bool ms_spells(const char *typed, const char *word);

/* For hints: the C string that word may be a slip for, or NULL; "a, b, c". */
extern const char *ms_closest_word(const char *word, List *candidates);
extern char *ms_join_words(List *words);

#endif
