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

#endif
