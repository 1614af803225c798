/*
 * pattern.h
 *		Patterns of names, such as order_${0..63} and order_${yyyyMM}.
 */
#ifndef MS_PATTERN_H
#define MS_PATTERN_H

#include "routing/algorithm.h"

/* What a pattern's placeholders stood for in one name; -1 where it has none. */
typedef struct NameFields
{
	int128 number; /* the last one */
	int year;
	int month;
	int day;
} NameFields;

/* A pattern for recognising names, some of which may not exist yet. */
typedef struct Pattern Pattern;

extern Pattern *ms_pattern_parse(const char *source);
extern bool ms_pattern_match(const Pattern *pattern, const char *name,
							 NameFields *fields);

/* A name without the digits and underscores at its end. */
extern char *ms_name_stem(const char *name);

/* The periods of year, month or day that a name stands for; false if not whole ones. */
extern bool ms_date_periods(const Method *method, const NameFields *fields,
							Span *periods);

/* The first period above this one that a key can have. */
extern int128 ms_next_period(const Method *method, int128 period);

#endif
