/*
 * import.h
 *		IMPORT FOREIGN SCHEMA.
 */
#ifndef MS_IMPORT_H
#define MS_IMPORT_H

#include "fdw/options.h"

extern const OptionSpec ms_import_options[];

extern List *ms_import_schema(ImportForeignSchemaStmt *statement, Oid server);

#endif
