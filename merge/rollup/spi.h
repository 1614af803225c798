/*
 * spi.h
 *		Runs the SQL of rollups and feeds.  The caller is connected to SPI.
 */
#ifndef MS_ROLLUP_SPI_H
#define MS_ROLLUP_SPI_H

#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

/* Both return the number of rows.  The second runs as the extension's owner. */
extern uint64 ms_spi(const char *format, ...) pg_attribute_printf(1, 2);
extern uint64 ms_catalog_spi(const char *format, ...) pg_attribute_printf(1, 2);

/* Values of the last result, by row from 0 and column from 1.  NULL is also 0. */
extern char *ms_spi_text(uint64 row, int column);
extern int64 ms_spi_integer(uint64 row, int column);

/* Lets statements read these rows as a table, in place of any of that name. */
extern void ms_spi_name_rows(char *name, TupleDesc descriptor, Tuplestorestate *rows);

/* Until the caller's GUC nest level ends. */
extern void ms_spi_set(const char *name, const char *value);

/* Sets all that the meaning of SQL text depends on; returns a new GUC nest level. */
extern int ms_spi_standardize(void);

extern char *ms_spi_relation(Oid relid);
extern char *ms_spi_literal(const char *string_or_null);

/* An argument of type interval, as a literal. */
extern char *ms_spi_interval(FunctionCallInfo fcinfo, int argument);

#endif
