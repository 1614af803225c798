/*
 * quote.h
 *		Writes names and values into MySQL statements.
 */
#ifndef MS_QUOTE_H
#define MS_QUOTE_H

#include "lib/stringinfo.h"

#include "routing/routing.h"

/* Names and text come in the database's encoding, and are written as UTF-8. */
extern void ms_append_name(StringInfo sql, const char *name);
extern void ms_append_table(StringInfo sql, const ShardDb *db, const char *table_name);
extern void ms_append_text(StringInfo sql, const char *text, int length);
extern void ms_append_bytes(StringInfo sql, const char *bytes, int length);

/*
 * A query has no way to raise an error but to commit one.  These do so when they
 * are evaluated, and errors.c knows what they stand for.
 */
#define RAISE_DIVISION_BY_ZERO "(SELECT 1 UNION ALL SELECT 2)"
#define INVALID_DATE_MARK "is not a valid date"
#define RAISE_INVALID_DATE(column)                                                     \
	"EXP(999 + LENGTH(CONCAT(" column ", '" INVALID_DATE_MARK "')))"

#endif
